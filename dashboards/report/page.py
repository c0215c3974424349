"""Writes `report.html`, a self-contained page."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from markupsafe import Markup

from ...pipeline.catalog import Catalog
from ...pipeline.model.records import WHOLE_FARM
from ...pipeline.model.times import to_datetime
from ...pipeline.model.truth import TrueFault
from ...pipeline.results.accounting import read_accounting
from ...pipeline.results.reader import ResultsReader
from ...pipeline.results.writer import select_readings
from ...pipeline.text import format_count
from ..common.labels import format_check
from ..common.templating import render_template
from . import timeline
from .farms import render_farms
from .faults import FaultRanking
from .formatter import ReportFormatter, SectionSummary
from .frost import FrostSection
from .limits import summarize_limits
from .sensor_table import MAX_CARDS, SensorTable
from .sensors import summarize_sensors
from .store import TraceStore


@dataclass(frozen=True)
class SourceInfo:
    """How a recorded file was parsed."""

    notes: Sequence[str] = ()
    skipped_columns: Sequence[str] = ()  # those that may be sensors
    is_daily: bool = False


@dataclass(frozen=True)
class ReportSummary:
    subtitle: str  # farms, sensors, readings and dates
    sensors: SectionSummary
    frost: SectionSummary
    limits: SectionSummary | None  # None unless a user's limit was exceeded

    @property
    def sections(self) -> list[SectionSummary]:
        return list(filter(None, (self.sensors, self.frost, self.limits)))


def write_report(
    directory: Path,
    catalog: Catalog,
    title: str,
    faults: Sequence[TrueFault] = (),
    sections: Sequence[Markup] = (),
    source: SourceInfo | None = None,
) -> ReportSummary:
    """Render the results in `directory` to `report.html` there. Extra `sections` follow the summary."""
    results, source = ResultsReader(directory, catalog), source or SourceInfo()
    ranking, frost = FaultRanking(results.findings, faults), FrostSection(results, source.is_daily)
    counts = _count_readings(results)
    subtitle = _format_subtitle(results, title)
    sensor_summary = summarize_sensors(results, ranking, counts, source.skipped_columns)
    summary = ReportSummary(subtitle, sensor_summary, frost.summarize(), summarize_limits(results))
    table, reasons = SensorTable(results, ranking, counts), counts["reason"].drop_nulls().unique().sort().to_list()
    with tempfile.TemporaryDirectory(prefix=".headland-", dir=directory) as spool_directory:
        readings = TraceStore(Path(spool_directory, "readings"), results.readings, table.keys + frost.keys, reasons)
        truth = TraceStore(Path(spool_directory, "truth"), results.truth, table.truth_keys + frost.keys)
        rows, frost_html = table.build_rows(readings, truth, reasons), frost.render(readings, truth)
    html = render_template(
        "report/page.html",
        title=title,
        subtitle=subtitle,
        summaries=summary.sections,
        sections=[*sections, render_farms(table.farms, ranking, counts)],
        source_notes=source.notes,
        accounting=read_accounting(directory),
        sensor_table=table,
        rows=sorted(rows, key=lambda row: row.name != WHOLE_FARM),
        faulty_rows=rows[: min(MAX_CARDS, ranking.sensors.height)],
        faulty_count=ranking.sensors.height,
        frost=frost_html,
        has_truth=bool(faults) or results.truth is not None,
        formatter=ReportFormatter(results),
        format_check=format_check,
        timeline_width=timeline.WIDTH,
    )
    (directory / "report.html").write_text(html, encoding="utf-8")
    return summary


def _count_readings(results: ResultsReader) -> pl.DataFrame:
    """Return the number of readings, `len`, by farm, sensor, quality and reason."""
    keys = "farm", "sensor", "quality", "reason"
    return select_readings(results.readings).group_by(keys).len().collect(engine="streaming").sort(keys)


def _format_subtitle(results: ResultsReader, title: str) -> str:
    farm = next(iter(results.catalog), "")
    parts = [
        farm if len(results.catalog) == 1 else format_count(len(results.catalog), "farm"),
        format_count(sum(map(len, results.catalog.values())), "sensor"),
        format_count(results.reading_count, "reading"),
    ]
    if results.reading_count:
        timezone = ReportFormatter(results).get_timezone(farm)
        times = (to_datetime(time_s).astimezone(timezone) for time_s in (results.first_s, results.last_s))
        parts.append(" to ".join(dict.fromkeys(f"{time.day} {time:%b %Y}" for time in times)))
    is_farm_in_title = title.startswith(f"{farm}.") and len(results.catalog) == 1
    return " · ".join(parts[1:] if is_farm_in_title else parts)
