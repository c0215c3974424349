"""`headland catalog`: the sensors and settings of live farms."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ...pipeline.errors import HeadlandError
from .farm import FarmName, Latitude, Longitude, SensorName, Timezone
from .options import AsJson, AssumeYes, DryRun, Encoding, SettingsFile, print_json, print_result, require_confirmation
from .services import KafkaAddress, find_services
lazy from ...pipeline.kafka.publisher import publish_stream
lazy from ...pipeline.model.names import find_name_error
lazy from ...pipeline.notices import FarmCatalog
lazy from ...pipeline.text import format_list
lazy from ...producers.files.options import ReadOptions
lazy from ...producers.files.parse.catalog import read_sensors
lazy from ..assess import build_catalog_notices
lazy from ..config.rules import load_rules, validate_catalog_rules
lazy from ..live.actions import build_sensor_addition
lazy from ..live.catalogs import (
    CatalogDiff,
    compare_catalogs,
    format_diff,
    format_sensors_csv,
    format_settings_yaml,
    read_catalogs,
    require_catalog,
)

CatalogFile = Annotated[Path, typer.Argument(metavar="CSV", help="The sensor catalog.")]
FarmOption = Annotated[str | None, typer.Option(metavar="NAME", help="The farm to select or to name.")]


def show_catalog(
    farm: Annotated[str | None, typer.Argument(metavar="[FARM]", help="If omitted, show every live farm.")] = None,
    settings: Annotated[bool, typer.Option("--settings", help="Print the settings as YAML instead.")] = False,
    kafka_address: KafkaAddress = None,
    as_json: AsJson = False,
) -> None:
    """Print the current catalog as CSV, which you can edit and push.

    With --json, each farm is one line, with its sensors and its rules.

    \b
    Examples:
      headland catalog show alder-brook > sensors.csv
      headland catalog show alder-brook --settings > checks.yaml
    """
    services = find_services(kafka_address)
    catalogs = list(read_catalogs(services).values()) if farm is None else [require_catalog(services, farm)]
    if not catalogs:
        raise HeadlandError("no live farm has a catalog; push one with `headland catalog push`")
    if not as_json:
        return print((format_settings_yaml if settings else format_sensors_csv)(catalogs), end="")
    for catalog in catalogs:
        print_json(catalog.model_dump(mode="json", include={"farm", "sensors", "rules"}, exclude_none=True))


def show_catalog_diff(
    path: CatalogFile,
    farm: FarmOption = None,
    settings: SettingsFile = None,
    encoding: Encoding = "utf-8-sig",
    kafka_address: KafkaAddress = None,
    as_json: AsJson = False,
) -> None:
    """Show what pushing a file would change.

    Example: headland catalog diff sensors.csv --settings checks.yaml
    """
    push_catalog(path, farm, settings, encoding, dry_run=True, kafka_address=kafka_address, as_json=as_json)


def push_catalog(
    path: CatalogFile,
    farm: FarmOption = None,
    settings: SettingsFile = None,
    encoding: Encoding = "utf-8-sig",
    dry_run: DryRun = False,
    assume_yes: AssumeYes = False,
    kafka_address: KafkaAddress = None,
    as_json: AsJson = False,
) -> None:
    """Set the sensors and settings of each farm in the file, without a restart.

    This replaces those farms' sensors, and with --settings their settings. It prints the changes, and asks before it
    drops a sensor or changes a unit or calibration. Any other sensor keeps its baselines and its open findings.

    Example: headland catalog push sensors.csv --settings checks.yaml
    """
    notices, services = _build_notices(path, farm, settings, encoding), find_services(kafka_address)
    current = read_catalogs(services, {notice.farm for notice in notices})
    diffs = [diff for notice in notices if not (diff := compare_catalogs(current.get(notice.farm), notice)).is_empty]
    if not as_json:
        print("\n".join(map(format_diff, diffs)) or "No changes.", flush=True)
    result = {"farms": len(notices), "sensors": sum(len(notice.sensors) for notice in notices)}
    if not dry_run:
        # A script may change a unit, as in 0.2.0. A drop discards a sensor's state, so it always needs confirmation.
        if sys.stdin.isatty() or any(diff.dropped for diff in diffs):
            _confirm_changes(diffs, assume_yes)
        publish_stream(notices, services)
    if as_json:
        print_json(result | {"pushed": not dry_run, "changes": list(map(asdict, diffs))})
    elif not dry_run:
        print("Pushed. Farms: {farms:,}. Sensors: {sensors:,}.".format(**result))
        if any(diff.reset for diff in diffs):
            print("Stored readings are unchanged. If the old catalog was wrong, `headland reprocess` corrects them.")


def _build_notices(path: Path, farm: str | None, settings: Path | None, encoding: str | None) -> list[FarmCatalog]:
    sensor_list = read_sensors(path, ReadOptions(encoding=encoding))
    if not farm and not sensor_list.farms:
        raise HeadlandError(f"{path} has no `farm` column; name the farm with --farm")
    if farm and (error := find_name_error(farm)):
        raise HeadlandError(error)
    if farm and not sensor_list.get_sensors(farm):
        raise HeadlandError(f"{path} has no farm {farm!r}")
    all_farms = {name: sensor_list.get_sensors(name) for name in sensor_list.farms}
    farms = {farm: sensor_list.get_sensors(farm)} if farm else all_farms
    rules = load_rules(settings, all_farms | farms)  # a rule may name a farm that --farm excludes
    validate_catalog_rules(farms, rules)
    return [notice.model_copy(update={"keeps_rules": not settings}) for notice in build_catalog_notices(farms, rules)]


def _confirm_changes(diffs: list[CatalogDiff], assume_yes: bool) -> None:
    dropped = [f"{diff.farm}/{name}" for diff in diffs for name in diff.dropped]
    reset = [f"{diff.farm}/{name}" for diff in diffs for name in diff.reset]
    actions = {"drop": dropped, "change the quantity, unit or calibration of": reset}
    if consequences := [f"{verb} {format_list(names)}" for verb, names in actions.items() if names]:
        require_confirmation(", and ".join(consequences), assume_yes)


def add_sensor(
    farm: FarmName,
    sensor: SensorName,
    quantity: Annotated[str, typer.Argument(metavar="QUANTITY")],
    unit: Annotated[str, typer.Argument(metavar="UNIT")],
    feature: Annotated[str | None, typer.Option(metavar="NAME", help="The bed or station that it belongs to.")] = None,
    depth_m: Annotated[float | None, typer.Option(metavar="METRES", help="Of a soil probe.")] = None,
    cumulative: Annotated[bool, typer.Option("--cumulative", help="It reports a running total.")] = False,
    gain: Annotated[float | None, typer.Option(help="The value in UNIT is gain * reported value + offset.")] = None,
    offset: Annotated[float | None, typer.Option(help="See --gain.")] = None,
    latitude: Latitude = None,
    longitude: Longitude = None,
    timezone: Timezone = None,
    assume_yes: AssumeYes = False,
    kafka_address: KafkaAddress = None,
    as_json: AsJson = False,
) -> None:
    """Add one sensor to a farm's catalog, or replace its row. The other sensors and the settings stay.

    Example: headland catalog add alder-brook shed.air air_temperature degF
    """
    row = {"name": sensor, "quantity": quantity, "unit": unit, "feature": feature, "depth_m": depth_m}
    row |= {"cumulative": cumulative, "latitude": latitude, "longitude": longitude, "timezone": timezone}
    row |= {"gain": gain, "offset": offset}
    notice, services = build_sensor_addition(farm, row), find_services(kafka_address)
    _confirm_changes([compare_catalogs(read_catalogs(services, {farm}).get(farm), notice)], assume_yes)
    publish_stream([notice], services)
    print_result({"farm": farm, "sensor": sensor}, f"Added: {farm}/{sensor}", as_json)
