"""Summarize a plan for the operator, and refuse a conversion that the readings contradict."""

from collections.abc import Collection
from typing import Any

import polars as pl

from ...pipeline.errors import HeadlandError
from ...pipeline.influx.queries import format_epoch_ms
from ...pipeline.text import format_count
from .conversion import describe_encoding
from .findings import OPEN_AT_END_KEY
from .plan import ReprocessPlan

MAX_LISTED_FINDINGS = 20


def summarize_plan(plan: ReprocessPlan) -> dict[str, Any]:
    """Return the result of `--json`."""
    rows = plan.scan_readings()
    count, changed_count = rows.select(pl.len(), pl.col("is_changed").sum()).collect().row(0)
    qualities = {
        name: dict(rows.group_by(column).len().sort(column).collect().iter_rows())
        for name, column in (("before", "old_quality"), ("after", "quality"))
    }
    findings = {"added": plan.findings.added, "updated": plan.findings.updated, "removed": plan.findings.removed}
    return {
        "farm": plan.catalog.farm,
        "first": format_epoch_ms(plan.span.start_ms),
        "last": format_epoch_ms(plan.span.end_ms - 1),
        "readings": count,
        "changed_readings": changed_count,
        "conversions": _list_conversions(plan),
        "qualities": qualities,
        "findings": {name: [finding.to_dict() for finding in listed] for name, listed in findings.items()},
        "unconfirmed": [finding.to_dict() for finding in plan.findings.unconfirmed],
    }


def _list_conversions(plan: ReprocessPlan) -> list[dict[str, Any]]:
    means = {"old_mean": pl.col("old_value").mean(), "new_mean": pl.col("value").mean()}
    table = _scan_converted(plan).group_by("sensor", "old_encoding").agg(readings=pl.len(), **means)
    encodings = {sensor.name: describe_encoding(sensor) for sensor in plan.catalog.sensors}
    rows = table.sort("sensor", "old_encoding").collect().iter_rows(named=True)
    return [row | {"new_encoding": encodings[row["sensor"]]} for row in rows]


def _scan_converted(plan: ReprocessPlan) -> pl.LazyFrame:
    return plan.scan_readings().filter(pl.col("value") != pl.col("old_value"))


def validate_conversions(plan: ReprocessPlan, confirmed_sensors: Collection[str]) -> None:
    """Raise if a sensor's stored values look right, as when its device changed unit or its messages state their own."""
    was_possible = pl.col("old_reason").ne_missing("range") & (pl.col("old_quality") != "unassessed")
    fraction = (was_possible & pl.col("reason").eq_missing("range")).mean()
    groups = _scan_converted(plan).group_by("sensor", "old_encoding").agg(fraction=fraction)
    for sensor, _, out_of_range_fraction in groups.sort("sensor").collect().iter_rows():
        if sensor not in confirmed_sensors and (out_of_range_fraction > 0.5 or sensor in plan.continuous_sensors):
            effect = "put most of them out of range" if out_of_range_fraction > 0.5 else "create a step in the series"
            raise HeadlandError(
                f"the stored values of {sensor!r} may be right, since converting them would {effect}; "
                "name the sensor with --keep-values or with --convert"
            )


def format_summary(summary: dict[str, Any]) -> str:
    lines = [
        "{farm}, {first} to {last}. Readings: {readings:,}, of which {changed_readings:,} change.".format(**summary)
    ]
    for conversion in summary["conversions"]:
        lines.append(
            f"  {conversion['sensor']}: {format_count(conversion['readings'], 'value')} read again as "
            f"{conversion['new_encoding']}, and not as {conversion['old_encoding'] or 'uncataloged'}; "
            f"mean {conversion['old_mean']:.4g} -> {conversion['new_mean']:.4g}"
        )
    before, after = summary["qualities"].values()
    counts = (f"{name} {before.get(name, 0):,} -> {after.get(name, 0):,}" for name in sorted(before | after))
    lines.append(f"Qualities: {', '.join(counts)}")
    findings = summary["findings"]
    lines.append(f"Findings: {', '.join(f'{len(listed):,} {name}' for name, listed in findings.items())}")
    for sign, name in (("-", "removed"), ("+", "added")):
        for finding in findings[name][:MAX_LISTED_FINDINGS]:
            note = " (it persists, and the live farm has no such finding)" * (OPEN_AT_END_KEY in finding["evidence"])
            lines.append("  {sign} {opened}  {sensor}  {check}{note}".format(sign=sign, note=note, **finding))
        if (omitted_count := len(findings[name]) - MAX_LISTED_FINDINGS) > 0:
            lines.append(f"  {sign} and {omitted_count:,} more, which --json lists")
    if summary["unconfirmed"]:
        lines.append("These stay open on the live farm, but were not found now; see `headland sensor false-alarm`:")
        lines += ("  {opened}  {sensor}  {check}".format(**finding) for finding in summary["unconfirmed"])
    return "\n".join(lines)
