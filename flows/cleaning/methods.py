"""Describe what cleaning did: a methods paragraph, and tables of the sensors and the findings."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from importlib.metadata import version

import polars as pl

from ...pipeline.catalog import NO_CALIBRATION, Catalog, Sensor
from ...pipeline.model.records import CONDITION_CHECKS, Finding
from ...pipeline.model.times import format_duration, load_timezone
from ...pipeline.model.units import Conversion
from ...pipeline.text import format_count, format_list
from ..annotations.model import REASON_PREFIX
from .flags import METHODS
from .options import CleanOptions, Flag
from .table import CleanedTable

_FLAG_ORDER = (Flag.GOOD, Flag.SUSPECT, Flag.BAD, Flag.MISSING, Flag.ESTIMATED, Flag.UNASSESSED)
_, CALIBRATION, CORRECTION, FILLING = METHODS


def build_sensor_table(table: CleanedTable, sensors: Mapping[tuple[str, str], Sensor]) -> pl.DataFrame:
    """Return each sensor's column, quantity and unit, and its count of each flag."""
    rows = []
    for (farm, name, column), counts in table.counts.items():
        sensor, by_flag = sensors.get((farm, name)), Counter[Flag]()
        for (flag, _), count in counts.items():
            by_flag[flag] += count
        if sensor or by_flag.total() > by_flag[Flag.MISSING]:
            row = {"farm": farm, "sensor": name, "column": table.headings[column.key]}
            is_as_listed = sensor and sensor.calibration == NO_CALIBRATION and table.conversions[column] == Conversion()
            unit = sensor.unit if sensor and is_as_listed else "as in the input"
            row |= {"quantity": sensor.quantity.label if sensor else "", "unit": unit}
            rows.append(row | {flag.label: by_flag[flag] for flag in _FLAG_ORDER})
    return pl.DataFrame(rows)


def build_finding_table(findings: Sequence[Finding], catalog: Catalog) -> pl.DataFrame:
    """Return the faults in local time, with columns that can be copied into an annotations file."""
    zones = {farm: next(filter(None, (sensor.timezone for sensor in catalog[farm])), "UTC") for farm in catalog}

    def to_local(time: datetime | None, farm: str) -> datetime | None:
        return time and time.astimezone(load_timezone(zones.get(farm, "UTC"))).replace(tzinfo=None)

    rows = []
    for finding in findings:
        if finding.check not in CONDITION_CHECKS:
            since = datetime.fromisoformat(finding.evidence.get("since") or finding.opened.isoformat())
            times = to_local(since, finding.farm), to_local(finding.closed, finding.farm)
            rows.append((finding.farm, finding.sensor, finding.check, *times, finding.message))
    schema = dict.fromkeys(("farm", "sensor", "check"), pl.String) | dict.fromkeys(("start", "end"), pl.Datetime("ms"))
    return pl.DataFrame(rows, schema | {"message": pl.String}, orient="row")


def build_methods_text(table: CleanedTable, source: str, sensor_count: int, options: CleanOptions) -> str:
    """Return one paragraph for a data description or a paper. It reports only what was applied."""
    by_flag, causes, by_method = Counter[Flag](), {flag: Counter[str]() for flag in Flag}, Counter[str | None]()
    for counts in table.counts.values():
        for (flag, reason), count in counts.items():
            by_flag[flag] += count
            causes[flag]["annotation" if (reason or "").startswith(REASON_PREFIX) else reason or ""] += count
            if flag is Flag.ESTIMATED:
                by_method[(reason or "").rpartition(" ")[2]] += count
    total = max(by_flag.total(), 1)

    def describe_flag(flag: Flag, has_causes: bool = True) -> str:
        fraction = by_flag[flag] / total
        percent = f"{fraction:.1%}" if round(fraction, 3) not in (0, 1) or fraction in (0, 1) else f"{fraction:.3%}"
        details = [f"{cause} {count:,}" for cause, count in causes[flag].most_common() if has_causes]
        return f"{by_flag[flag]:,} ({'; '.join(filter(None, [percent, ', '.join(details)]))})"

    sentences = [
        f"The readings in {source} were screened with the automatic checks of Headland {version('headland')}.",
        f"Of {format_count(by_flag.total(), 'value')} from {format_count(sensor_count, 'sensor')}, "
        f"{describe_flag(Flag.GOOD, False)} are good.",
    ]
    templates = {
        Flag.BAD: "{} are bad and were removed.",
        Flag.SUSPECT: "{} are suspect and were " + ("kept." if options.keep_suspect else "removed."),
        Flag.UNASSESSED: "{} could not be assessed and were kept.",
    }
    sentences += [template.format(describe_flag(flag)) for flag, template in templates.items() if by_flag[flag]]
    if by_flag[Flag.MISSING]:
        sentences.append(f"{describe_flag(Flag.MISSING, False)} are missing.")
    method_descriptions = {
        CALIBRATION: "adjusted with the calibrations in the annotations file",
        CORRECTION: "corrected for a detected offset or drift, whose size was estimated from the sensor's own record "
        "and from other sensors of the same quantity",
        FILLING: f"filled in gaps of up to {format_duration(options.max_gap_s)}, by linear interpolation plus a "
        "regression on the other sensors and on the adjacent days",
    }
    for method, description in method_descriptions.items():
        if count := by_method[method]:
            sentences.append(f"{format_count(count, 'value')} {'was' if count == 1 else 'were'} {description}.")
    if by_flag[Flag.ESTIMATED]:
        sentences.append("Each of these is marked as estimated. No other value was changed.")
    else:
        sentences.append("No value was changed or estimated.")
    if count := table.row_counts["merged"]:
        sentences.append(f"Rows for the same time were merged ({count:,} fewer).")
    if count := table.row_counts["inserted"]:
        sentences.append(f"{format_count(count, 'row')} {'was' if count == 1 else 'were'} inserted for filled values.")
    if options.qartod:
        sentences.append("Flags are QARTOD codes: 1 pass, 2 not evaluated, 3 suspect or estimated, 4 fail, 9 missing.")
    return " ".join(sentences)


def describe_unformatted_files(table: CleanedTable) -> list[str]:
    names = format_list(table.unformatted_files)
    return [f"No rows were inserted in {names}, whose time format could not be reproduced."] if names else []
