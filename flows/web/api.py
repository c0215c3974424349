"""The JSON API. Names are query parameters or body fields, since a name may contain a slash."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import AwareDatetime, BaseModel, ConfigDict

from ...pipeline.access.tokens import Grant
from ...pipeline.model.records import LIVE
from ...pipeline.status import models
from .auth import CurrentLinkSession, CurrentSession

MAX_PAGE_SIZE = 1_000

router = APIRouter(prefix="/api/v1")

FindingId = Annotated[str, Query(alias="id")]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class FindingRequest(_Body):
    farm: str
    id: str
    run: str = LIVE


class UnmuteRequest(_Body):
    farm: str
    id: str


class MuteRequest(UnmuteRequest):
    duration: str = "7d"


class ReplacementRequest(_Body):
    farm: str
    sensor: str
    run: str = LIVE


class SensorRequest(_Body):
    farm: str
    sensor: str
    quantity: str
    unit: str
    feature: str | None = None
    depth_m: float | None = None
    cumulative: bool = False
    latitude: float | None = None
    longitude: float | None = None
    timezone: str | None = None


class RouteRequest(_Body):
    route: str


class ActionResult(BaseModel):
    """Kafka has stored the action. `is_applied` is false if no worker has applied it yet."""

    is_applied: bool = True


class RouteTestResult(BaseModel):
    is_sent: bool
    problem: str | None


@router.get("/token", summary="The token's name, scopes and farms")
async def get_token(session: CurrentSession) -> Grant:
    return session.grant


@router.get("/health", summary="The state of Kafka, InfluxDB and the workers")
async def get_health(session: CurrentSession) -> models.Health:
    return session.get_health()


@router.get("/farms", summary="The farms, worst first")
async def list_farms(
    session: CurrentSession,
    run: str | None = None,
    search: str = "",
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE_SIZE)] = 50,
) -> models.FarmList:
    return await session.list_farms(run, search, offset, limit)


@router.get("/farm", summary="A farm's air, frost outlook, sensors and findings")
async def get_farm(session: CurrentSession, farm: str, run: str = LIVE) -> models.FarmDetail:
    return await session.get_farm(farm, run)


@router.get("/sensor", summary="A sensor's readings and findings in a range of time")
async def get_history(
    session: CurrentSession,
    farm: str,
    sensor: str,
    run: str = LIVE,
    start: AwareDatetime | None = None,
    end: AwareDatetime | None = None,
) -> models.SensorHistory:
    return await session.get_history(farm, sensor, run, start, end)


@router.get("/finding", summary="A finding, its readings, and the actions that apply")
async def get_finding(
    session: CurrentSession, farm: str, finding_id: FindingId, run: str = LIVE
) -> models.FindingDetail:
    return await session.get_finding(farm, finding_id, run)


@router.get("/setup", summary="The uncataloged sensors, and the alert routes")
async def get_setup(session: CurrentSession, farm: str | None = None) -> models.Setup:
    return await session.get_setup(farm)


@router.get("/drills", summary="The nightly drills of the last 90 days")
async def get_drills(session: CurrentSession) -> models.DrillHistory:
    return await session.get_drills()


@router.post("/finding/acknowledge", summary="As `headland alerts acknowledge`")
async def acknowledge_finding(session: CurrentSession, body: FindingRequest) -> ActionResult:
    await session.acknowledge_finding(body.farm, body.id, body.run)
    return ActionResult()


@router.post("/finding/mute", summary="As `headland sensor mute --check`")
async def mute_finding(session: CurrentSession, body: MuteRequest) -> ActionResult:
    await session.mute_finding(body.farm, body.id, body.duration)
    return ActionResult()


@router.post("/finding/unmute", summary="As `headland sensor unmute`")
async def unmute_finding(session: CurrentSession, body: UnmuteRequest) -> ActionResult:
    await session.unmute_finding(body.farm, body.id)
    return ActionResult()


@router.post("/finding/false-alarm", summary="As `headland sensor false-alarm`")
async def mark_false_alarm(session: CurrentSession, body: FindingRequest) -> ActionResult:
    return ActionResult(is_applied=await session.mark_false_alarm(body.farm, body.id, body.run))


@router.post("/sensor/replaced", summary="As `headland sensor replaced`")
async def record_replacement(session: CurrentSession, body: ReplacementRequest) -> ActionResult:
    return ActionResult(is_applied=await session.record_replacement(body.farm, body.sensor, body.run))


@router.post("/sensor/confirm", summary="As `headland catalog add`")
async def confirm_sensor(session: CurrentSession, body: SensorRequest) -> ActionResult:
    row = body.model_dump(exclude={"farm", "sensor"}) | {"name": body.sensor}
    return ActionResult(is_applied=await session.confirm_sensor(body.farm, row))


@router.post("/route/test", summary="As `headland alerts test`")
async def test_route(session: CurrentSession, body: RouteRequest) -> RouteTestResult:
    problem = await session.test_route(body.route)
    return RouteTestResult(is_sent=not problem, problem=problem)


@router.get("/alert/{code}", summary="The finding of an alert's link, whose code is the credential")
async def get_linked_finding(link: CurrentLinkSession) -> models.FindingDetail:
    return await link.get_finding()


@router.post("/alert/{code}", summary="Acknowledge the finding of an alert's link")
async def acknowledge_linked_finding(link: CurrentLinkSession) -> ActionResult:
    await link.acknowledge_finding()
    return ActionResult()
