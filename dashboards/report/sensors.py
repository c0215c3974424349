"""The report's summary of sensor faults."""

from collections.abc import Sequence

import polars as pl

from ...pipeline.model.records import UNCHECKED
from ...pipeline.results.reader import ResultsReader
from ...pipeline.text import format_count, format_list, format_sentence
from ..common.labels import format_check, format_unassessed_cause
from .faults import FaultRanking, FaultySensor
from .formatter import ReportFormatter, SectionSummary, SummaryItem

MAX_SUMMARY_ITEMS = 8


def summarize_sensors(
    results: ResultsReader, ranking: FaultRanking, reason_counts: pl.DataFrame, skipped_columns: Sequence[str]
) -> SectionSummary:
    """`reason_counts` has the number of readings, `len`, of each `quality` and `reason`."""
    flagged, closed, missed = map(ranking.sensors["state"].to_list().count, ("open", "closed", "missed"))
    unassessed = reason_counts.filter(quality="unassessed").group_by(pl.col("reason").fill_null(UNCHECKED))
    unassessed = unassessed.agg(pl.sum("len")).sort("len", "reason", descending=[True, False])
    frozen_count = reason_counts.filter(reason="frozen")["len"].sum()
    farm_counts = ranking.farm_findings["check"].value_counts().sort("check")
    if flagged:
        tone, headline = "bad", f"{format_count(flagged, 'sensor')} {'needs' if flagged == 1 else 'need'} attention"
    elif unassessed["len"].sum() == results.reading_count:
        tone, headline = "warning", "No reading was checked"
    else:
        tone = "warning" if missed or skipped_columns or farm_counts.height else "good"
        headline = f"No sensor {'is flagged now' if closed else 'was flagged'}"
        headline += f", but {len(skipped_columns):,} went unchecked" if skipped_columns else ""
    sentences = [
        closed and f"{format_count(closed, 'other' if flagged else 'sensor')} had trouble that has cleared.",
        missed and f"{format_count(missed, 'sensor')} had a true fault that went unflagged.",
        *(
            f"The record has {format_count(count, 'outage' if check == 'silent' else f'{check} fault')}."
            for check, count in farm_counts.iter_rows()
        ),
        *(
            f"{format_count(count, 'reading')} went unchecked{format_unassessed_cause(reason)}."
            for reason, count in unassessed.iter_rows()
        ),
        frozen_count and f"The soil was frozen, which leaves {format_count(int(frozen_count), 'reading')} suspect.",
        skipped_columns and f"Not checked, for want of a quantity or a unit: {format_list(skipped_columns)}.",
    ]
    formatter = ReportFormatter(results)
    top_sensors = ranking.get_top_sensors(MAX_SUMMARY_ITEMS)
    items = [make_fault_item(formatter, sensor, index) for index, sensor in enumerate(top_sensors)]
    omitted_count = ranking.sensors.height - len(items)
    omitted_note = f"And {omitted_count:,} more." if omitted_count else ""
    return SectionSummary(tone, headline, " ".join(filter(None, sentences)), items, omitted_note)


def make_fault_item(formatter: ReportFormatter, sensor: FaultySensor, rank: int) -> SummaryItem:
    name, anchor = formatter.format_name(sensor.farm, sensor.name), f"sensor-{rank}"
    if sensor.state == "missed":
        description = format_sentence(sensor.faults["description"][0])
        return SummaryItem(name, "warning", "Fault not flagged", description, anchor)
    finding = sensor.findings.row(0, named=True)
    label, since = format_check(finding["check"]), formatter.format_date(sensor.farm, finding["since_s"])
    if sensor.state == "open":
        sentences = format_sentence(formatter.format_message(finding)), finding["likely_cause"], finding["action"]
        return SummaryItem(name, "bad", f"{label} since {since}", " ".join(filter(None, sentences)), anchor)
    until = formatter.format_date(sensor.farm, finding["closed_s"])
    label += f" on {since}" if since == until else f" from {since} to {until}"
    return SummaryItem(name, "muted", label, anchor=anchor)
