"""`headland sensor replaced`, `sensor false-alarm` and `latest`: the sensors and status of live farms."""

from typing import Annotated, Any
lazy import getpass

import typer

from ...pipeline.errors import HeadlandError
from .options import AsJson, print_json, print_result
from .services import InfluxUrl, KafkaAddress, find_services
lazy from ...pipeline.influx.client import Influx, InfluxUnavailableError
lazy from ...pipeline.kafka.publisher import publish_stream
lazy from ...pipeline.model.records import LIVE
lazy from ...pipeline.status.findings import query_open_findings
lazy from ...pipeline.text import align_columns
lazy from ..live.actions import build_false_alarm, build_replacement
lazy from ..live.farms import require_sensor
lazy from ..live.latest import query_farm_status, query_run_status

FarmName = Annotated[str, typer.Argument(metavar="FARM")]
SensorName = Annotated[str, typer.Argument(metavar="SENSOR")]
Person = Annotated[str | None, typer.Option("--by", metavar="NAME", help="Who.  [default: your login name]")]
Latitude = Annotated[float | None, typer.Option(metavar="DEGREES", help="North is positive.")]
Longitude = Annotated[float | None, typer.Option(metavar="DEGREES", help="East is positive.")]
Timezone = Annotated[str | None, typer.Option(metavar="ZONE", help="Such as America/Chicago.")]


def get_person(person: str | None) -> str:
    try:
        return getpass.getuser() if person is None else person
    except OSError:
        raise HeadlandError("this user has no login name; give one with --by") from None


def mark_false_alarm(
    farm: FarmName,
    sensor: SensorName,
    check: Annotated[str, typer.Argument(metavar="CHECK")],
    person: Person = None,
    kafka_address: KafkaAddress = None,
    influx_url: InfluxUrl = None,
    as_json: AsJson = False,
) -> None:
    """Close an open finding as a false alarm, and make the readings that it flagged good again.

    The check starts afresh on that sensor, so it opens a new finding if the fault is real and persists.

    Example: headland sensor false-alarm alder-brook bed1.vwc.a drift
    """
    services = find_services(kafka_address, influx_url)
    findings = query_open_findings(Influx(services), LIVE, farm)
    if not (matches := [finding for finding in findings if (finding.sensor, finding.check) == (sensor, check)]):
        raise HeadlandError(f"{farm}/{sensor} has no open {check!r} finding; `headland latest FARM` lists them")
    notice = build_false_alarm(matches[0], get_person(person))
    publish_stream([notice], services)
    print_result(notice.model_dump(mode="json"), f"The {check} finding of {farm}/{sensor} will be closed.", as_json)


def record_replacement(
    farm: FarmName, sensor: SensorName, kafka_address: KafkaAddress = None, as_json: AsJson = False
) -> None:
    """Record that a sensor has just been replaced or recalibrated. This closes its findings and resets its baselines.

    Example: headland sensor replaced alder-brook bed1.vwc.a
    """
    notice, services = build_replacement(LIVE, farm, sensor), find_services(kafka_address)
    require_sensor(services, farm, sensor)
    publish_stream([notice], services)
    print_result(notice.model_dump(mode="json"), f"The baselines of {farm}/{sensor} will be reset.", as_json)


def show_latest(
    farm: Annotated[str | None, typer.Argument(help="If omitted, show one line for each farm.")] = None,
    run: Annotated[str, typer.Option(metavar="NAME", help="A simulation or replay, instead of live farms.")] = "live",
    influx_url: InfluxUrl = None,
    as_json: AsJson = False,
) -> None:
    """Show the newest readings and the open findings that the workers have stored.

    Example: headland latest alder-brook
    """
    influx = Influx(find_services(influx_url=influx_url))
    try:
        status = query_farm_status(influx, run, farm) if farm else query_run_status(influx, run)
    except InfluxUnavailableError as error:
        raise HeadlandError(f"{error}; start one with `headland stack up`, or set HEADLAND_INFLUX_URL") from None
    if as_json:
        return print_json(status)
    print(_format_table(status["readings" if farm else "farms"]) or "It has no readings yet.")
    print(f"\nOpen findings: {len(status['findings']) or 'none'}")
    if status["findings"]:
        keys = ["sensor", "check", "opened", "message"] if farm else ["farm", "sensor", "check", "opened", "message"]
        print(_format_table([{key: finding[key] for key in keys} for finding in status["findings"]]))


def _format_table(records: list[dict[str, Any]]) -> str:
    def format_cell(value: object) -> str:
        return "-" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)

    header = [[key.replace("_", " ") for key in record] for record in records[:1]]
    return "\n".join(align_columns(header + [list(map(format_cell, record.values())) for record in records]))
