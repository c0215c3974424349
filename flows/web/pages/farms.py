"""The pages of the fleet, a farm, a sensor and the nightly drills."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, get_args

from fastapi import Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import AwareDatetime

from ....dashboards.web.charts import build_history_chart, build_night_chart
from ....dashboards.web.formatter import build_url
from ....pipeline.model.records import LIVE
from ....pipeline.model.times import EPOCH
from ....pipeline.status.models import SensorHistory
from ..auth import CurrentSession
from .responses import build_page_response, create_formatter, create_router

PAGE_SIZE = 50
Period = Literal["6 h", "day", "week", "month", "year", "all"]
_PERIOD_DAYS = {"6 h": 0.25, "day": 1, "week": 7, "month": 31, "year": 366}

router = create_router()


@router.get("/")
async def show_farms(
    request: Request,
    session: CurrentSession,
    run: str | None = None,
    search: str = "",
    offset: Annotated[int, Query(ge=0)] = 0,
) -> Response:
    fleet = await session.list_farms(run, search, offset, PAGE_SIZE)
    formatter = create_formatter(request, await session.get_timezone(fleet.run))
    context = {"fleet": fleet, "search": search, "offset": offset, "page_size": PAGE_SIZE}
    return build_page_response(request, "farms", formatter, health=fleet.health, grant=session.grant, **context)


@router.get("/farm")
async def show_farm(request: Request, session: CurrentSession, farm: str, run: str = LIVE) -> Response:
    detail = await session.get_farm(farm, run)
    formatter = create_formatter(request, detail.timezone)
    context = {"farm": detail, "chart": build_night_chart(detail, formatter)}
    return build_page_response(request, "farm", formatter, health=detail.health, grant=session.grant, **context)


@router.get("/sensor")
async def show_sensor(
    request: Request, session: CurrentSession, farm: str, sensor: str, run: str = LIVE, period: Period = "week"
) -> Response:
    start = EPOCH if period == "all" else datetime.now(UTC) - timedelta(_PERIOD_DAYS[period])
    history = await session.get_history(farm, sensor, run, start)
    if period == "all":
        history = replace(history, start=history.first_reading_at or history.end - timedelta(1))
    formatter = create_formatter(request, history.timezone)
    chart = build_history_chart(history, formatter, build_chart_url(history))
    context = {"history": history, "chart": chart, "period": period, "periods": get_args(Period)}
    return build_page_response(
        request, "sensor", formatter, health=session.get_health(), grant=session.grant, **context
    )


@router.get("/sensor/chart")
async def get_sensor_chart(
    request: Request,
    session: CurrentSession,
    farm: str,
    sensor: str,
    start: AwareDatetime,
    end: AwareDatetime,
    run: str = LIVE,
) -> Response:
    history = await session.get_history(farm, sensor, run, start, end)
    return JSONResponse(build_history_chart(history, create_formatter(request, history.timezone)).to_dict())


@router.get("/drills")
async def show_drills(request: Request, session: CurrentSession) -> Response:
    context = {"drills": await session.get_drills(), "health": session.get_health(), "grant": session.grant}
    return build_page_response(request, "drills", create_formatter(request, await session.get_timezone()), **context)


def build_chart_url(history: SensorHistory) -> str:
    return build_url("/sensor/chart", farm=history.farm, sensor=history.sensor.sensor, run=history.run)
