"""The pages with buttons: a finding, an alert's link, and set-up. Each form posts to its own page, which redirects."""

from typing import Annotated

from fastapi import Form, Query, Request, Response

from ....dashboards.web.charts import build_history_chart
from ....dashboards.web.formatter import build_url
from ....dashboards.web.status import Status
from ....pipeline.access.links import LINK_PATH
from ....pipeline.access.tokens import Grant
from ....pipeline.errors import HeadlandError
from ....pipeline.model.quantities import BY_LABEL, Quantity
from ....pipeline.model.records import LIVE
from ....pipeline.status.models import Action, FindingDetail
from ..auth import CurrentLinkSession, CurrentSession
from .farms import build_chart_url
from .responses import build_page_response, build_redirect, create_formatter, create_router

MAX_SETUP_SENSORS = 40
# By the `result` in a URL. A URL never supplies the text, since anyone can write a link.
_NOTICES = {
    "queued": Status("warning", "Saved. It takes effect when a worker reads it."),
    "replaced": Status("good", "The replacement is recorded."),
    "confirmed": Status("good", "The sensor is in the catalog, and its next readings will be checked."),
    "sent": Status("good", "The test message was sent. Check that it arrived."),
}

router = create_router()

FindingId = Annotated[str, Query(alias="id")]
FormText = Annotated[str, Form()]


@router.get("/finding")
async def show_finding(
    request: Request, session: CurrentSession, farm: str, finding_id: FindingId, run: str = LIVE, result: str = ""
) -> Response:
    detail = await session.get_finding(farm, finding_id, run)
    return _build_finding_response(request, detail, session.grant, _NOTICES.get(result))


@router.post("/finding")
async def apply_action(
    session: CurrentSession,
    farm: str,
    finding_id: FindingId,
    action: Annotated[Action, Form()],
    duration: FormText = "7d",
    run: str = LIVE,
) -> Response:
    result = None
    match action:
        case "acknowledge":
            await session.acknowledge_finding(farm, finding_id, run)
        case "mute":
            await session.mute_finding(farm, finding_id, duration)
        case "unmute":
            await session.unmute_finding(farm, finding_id)
        case "false_alarm":
            result = None if await session.mark_false_alarm(farm, finding_id, run) else "queued"
        case "replaced":
            sensor = (await session.get_finding(farm, finding_id, run)).finding.sensor
            result = "replaced" if await session.record_replacement(farm, sensor, run) else "queued"
    return build_redirect(build_url("/finding", farm=farm, id=finding_id, run=run, result=result))


@router.get(LINK_PATH + "{code}")
async def show_linked_finding(request: Request, link: CurrentLinkSession) -> Response:
    return _build_finding_response(request, await link.get_finding())


@router.post(LINK_PATH + "{code}")
async def acknowledge_linked_finding(request: Request, link: CurrentLinkSession) -> Response:
    await link.acknowledge_finding()
    return build_redirect(request.url.path)


def _build_finding_response(
    request: Request, detail: FindingDetail, grant: Grant | None = None, notice: Status | None = None
) -> Response:
    """Without a `grant`, the chart cannot load other ranges."""
    formatter, history = create_formatter(request, detail.timezone), detail.history
    chart = history and build_history_chart(history, formatter, grant and build_chart_url(history))
    context = {"detail": detail, "chart": chart, "notice": notice}
    return build_page_response(request, "finding", formatter, health=detail.health, grant=grant, **context)


@router.get("/setup")
async def show_setup(request: Request, session: CurrentSession, farm: str | None = None, result: str = "") -> Response:
    setup = await session.get_setup(farm)
    context = {"setup": setup, "max_sensors": MAX_SETUP_SENSORS, "notice": _NOTICES.get(result)}
    formatter = create_formatter(request, await session.get_timezone())
    return build_page_response(request, "setup", formatter, health=setup.health, grant=session.grant, **context)


@router.post("/setup")
async def apply_setup(
    request: Request,
    session: CurrentSession,
    route: FormText = "",
    farm: FormText = "",
    sensor: FormText = "",
    measures: FormText = "",
    depth_cm: Annotated[float | None, Form()] = None,
    cumulative: Annotated[bool, Form()] = False,
) -> Response:
    """Test `route`, or else confirm `sensor`. `measures` is a quantity, a space and a unit."""
    if route:
        if problem := await session.test_route(route):
            raise HeadlandError(f"the test message to {route} failed: {problem}")
        result = "sent"
    else:
        label, _, unit = measures.partition(" ")
        row: dict[str, object] = {"name": sensor, "quantity": label, "unit": unit}
        # The form hides the fields that do not apply to the quantity, but still sends them.
        if depth_cm is not None and label.startswith("soil_"):
            row["depth_m"] = depth_cm / 100
        row["cumulative"] = cumulative and BY_LABEL.get(label, Quantity.OTHER).is_amount
        result = "confirmed" if await session.confirm_sensor(farm, row) else "queued"
    return build_redirect(build_url("/setup", farm=request.query_params.get("farm"), result=result))
