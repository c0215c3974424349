"""Query one farm's current status."""

from collections.abc import Sequence
from datetime import timedelta

import polars as pl

from ..formulas import compute_dew_point_c, compute_pressure_kpa, compute_wet_bulb_c
from ..influx.client import Influx, build_farm_filter
from ..influx.lines import FINDINGS, FROST, NOTICES
from ..model.quantities import Quantity
from ..model.times import DAY_S, HOUR_S, Span, to_datetime, to_epoch_ms
from ..notices import AppliedNotice, FarmCatalog
from .common import MAX_OUTLOOK_AGE_S, NotFoundError, iter_rows, parse_float, parse_time
from .findings import build_open_statements, parse_finding, parse_open_findings
from .models import AirStatus, FarmDetail, FrostOutlook, Health, Point, SensorStatus
from .sensors import FarmSensors, query_points, query_sensors

MAX_CLOSED_FINDINGS = 20
MIN_TREND_SPAN, MAX_TREND_SPAN = timedelta(minutes=30), timedelta(hours=4)
MAX_HUMIDITY_AGE = timedelta(hours=3)


def query_farm(influx: Influx, run: str, farm: str, health: Health, now_s: float) -> FarmDetail:
    sensors, where = query_sensors(influx, run, farm, now_s), build_farm_filter(run, farm)
    statuses, details, closed, outlooks, catalogs = influx.query(
        [
            *build_open_statements(where),
            f'SELECT * FROM {FINDINGS} {where} AND "open" = false ORDER BY time DESC LIMIT {MAX_CLOSED_FINDINGS}',
            build_outlook_statement(where, now_s),
            f"""SELECT last("json") FROM {NOTICES} {where} AND kind = 'catalog'""",
        ]
    )
    if not sensors.statuses and statuses.is_empty():
        raise NotFoundError(f"there is no farm {farm!r}")
    air = None
    if thermometer := _select_thermometer(sensors):
        air = _query_air(influx, run, farm, thermometer, sensors, _find_elevation_m(catalogs, thermometer.sensor))
    reporting = {status.sensor for status in sensors.statuses if not status.is_stale}
    return FarmDetail(
        *(run, farm, sensors.timezone),
        last_reading_at=max((status.latest.time for status in sensors.statuses if status.latest), default=None),
        is_stale=sensors.is_stale,
        air=air,
        frost=_select_outlook(outlooks, reporting),
        sensors=sensors.statuses,
        open_findings=parse_open_findings(statuses, details),
        closed_findings=list(map(parse_finding, iter_rows(closed))),
        health=health,
    )


def build_outlook_statement(where: str, now_s: float) -> str:
    fields = "last(chance) AS chance, predicted_minimum_c, threshold_c, expected_at_ms"
    since_ms = round((now_s - MAX_OUTLOOK_AGE_S) * 1000)
    return f"SELECT {fields} FROM {FROST} {where} AND time > {since_ms}ms GROUP BY farm, sensor"


def _select_outlook(outlooks: pl.DataFrame, reporting: set[str]) -> FrostOutlook | None:
    rows = [row for row in iter_rows(outlooks) if row["sensor"] in reporting]
    if not (row := max(rows, key=lambda row: row["chance"], default=None)):
        return None
    figures = float(row["chance"]), parse_float(row["predicted_minimum_c"]), parse_float(row["threshold_c"])
    return FrostOutlook(row["sensor"], to_datetime(row["time"] / 1000), *figures, parse_time(row["expected_at_ms"]))


def _select_thermometer(sensors: FarmSensors) -> SensorStatus | None:
    def get_sort_key(status: SensorStatus) -> tuple[object, ...]:
        assert status.latest
        quality, is_regulated = status.latest.quality, bool(sensors.catalog[status.sensor]["regulated"])
        return is_regulated, status.is_stale, quality == "bad", quality == "suspect", status.latest.value

    label = Quantity.AIR_TEMPERATURE.label
    thermometers = [status for status in sensors.statuses if status.quantity == label and status.latest]
    return min(thermometers, key=get_sort_key, default=None)


def _query_air(
    influx: Influx, run: str, farm: str, thermometer: SensorStatus, sensors: FarmSensors, elevation_m: float
) -> AirStatus:
    latest = thermometer.latest
    assert latest
    end_ms = to_epoch_ms(latest.time) + 1
    _, history = query_points(influx, run, farm, thermometer, Span(end_ms - round(DAY_S * 1000), end_ms))
    if latest.quality == "bad":
        return AirStatus(thermometer.sensor, latest, thermometer.is_stale, None, None, history)
    peers = [status for status in sensors.statuses if status.feature == thermometer.feature]
    derived = _compute_trend_c_per_h(latest, history), _compute_wet_bulb_c(latest, peers, elevation_m)
    return AirStatus(thermometer.sensor, latest, thermometer.is_stale, *derived, history)


def _compute_trend_c_per_h(latest: Point, history: Sequence[Point]) -> float | None:
    for point in reversed(history):
        if point.quality != "bad" and MIN_TREND_SPAN <= (span := latest.time - point.time) <= MAX_TREND_SPAN:
            return round((latest.value - point.value) / span.total_seconds() * HOUR_S, 2)
    return None


def _compute_wet_bulb_c(air: Point, peers: Sequence[SensorStatus], elevation_m: float) -> float | None:
    """Use a good, recent dew point among `peers`, or else a relative humidity."""
    values = {
        peer.quantity: peer.latest.value
        for peer in peers
        if peer.latest and peer.latest.quality == "good" and abs(peer.latest.time - air.time) <= MAX_HUMIDITY_AGE
    }
    if (dew_point_c := values.get(Quantity.DEW_POINT.label)) is None:
        if not (humidity_pct := values.get(Quantity.RELATIVE_HUMIDITY.label)):
            return None
        dew_point_c = compute_dew_point_c(air.value, humidity_pct)
    wet_bulb_c = compute_wet_bulb_c(air.value, min(dew_point_c, air.value), compute_pressure_kpa(elevation_m))
    return round(float(wet_bulb_c), 2)


def _find_elevation_m(catalogs: pl.DataFrame, sensor_name: str) -> float:
    """Return the frost check's `elevation_m` setting for the sensor, from the farm's last catalog notice."""
    if catalogs.is_empty() or "elevation_m" not in (text := catalogs["last"][0]):
        return 0.0
    catalog = AppliedNotice.model_validate_json(text).notice
    assert isinstance(catalog, FarmCatalog)
    sensors = [sensor for sensor in catalog.sensors if sensor.name == sensor_name]
    rules = [rule for rule in catalog.rules for sensor in sensors if rule.covers(catalog.farm, sensor)]
    return float({key: value for rule in rules for key, value in rule}.get("elevation_m") or 0)
