"""Run recorded readings through the detectors, in process or as a stream to publish to Kafka."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path

import polars as pl

from ..dashboards.report.page import ReportSummary, SourceInfo, write_report
from ..pipeline.assessment import Assessment
from ..pipeline.catalog import Catalog, Sensor, to_standard_unit, write_catalog
from ..pipeline.export.writer import is_open_during
from ..pipeline.model.records import FROST_CHECKS, LIVE, OBSERVATIONS, READING_OPTIONS, Finding
from ..pipeline.model.times import ALL_TIME, Span
from ..pipeline.notices import FalseAlarm, FarmCatalog, Forecast, Primed, Rule, SensorReplaced
from ..pipeline.refusals import describe_refusals
from ..pipeline.results.accounting import write_accounting
from ..pipeline.text import format_list
from ..producers.files.recording import Recording
from ..producers.files.text import get_stem
from .annotations.model import Annotation
from .assess import Advance, StreamItem, build_catalog_notices
from .excerpt import Excerpt, filter_stream
from .output import WrittenResults, stage_output, write_results

# Not `sensors.csv`: a file of that name in the output directory may be the user's catalog, in the logger's units.
STANDARD_CATALOG_FILE = "standard-sensors.csv"
DRAFT_CATALOG_FILE = "draft-sensors.csv"


@dataclass(frozen=True)
class ReplayResult(WrittenResults):
    summary: ReportSummary
    draft_path: Path | None  # the inferred catalog, if none was given
    notes: list[str]  # on what was assumed, skipped or refused


def replay_stream(
    recording: Recording,
    rules: Sequence[Rule] = (),
    run: str = LIVE,
    advance: Advance = lambda _: None,
    span: Span = ALL_TIME,
) -> Iterator[StreamItem]:
    """Yield each farm's catalog, then the batches and notices. Call `advance` with each consumed batch's row count."""
    if recording.is_daily:
        rules = [*(Rule(check=check, enabled=False) for check in FROST_CHECKS), *rules]
    yield from build_catalog_notices(recording.catalog, rules, run)
    for item in filter_stream(recording.iter_batches(run), span):
        if isinstance(item, FarmCatalog):
            farm_rules = (rule for rule in rules if rule.farm in (None, item.farm))
            item = item.model_copy(update={"rules": (*item.rules, *farm_rules)})
        yield item
        if isinstance(item, pl.DataFrame):
            advance(item.height)


def build_assessment_stream(
    recording: Recording, rules: Sequence[Rule] = (), advance: Advance = lambda _: None, span: Span = ALL_TIME
) -> Iterator[StreamItem | Assessment]:
    """Yield `replay_stream`, then what reading the files found, for the checks that `rules` leave on."""
    yield from replay_stream(recording, rules, advance=advance, span=span)
    findings = [
        finding for finding in recording.findings if _is_enabled(finding, rules) and is_open_during(finding, span)
    ]
    yield Assessment(findings=findings, revisions=recording.revisions)


def _is_enabled(finding: Finding, rules: Sequence[Rule]) -> bool:
    """Only a rule for a whole farm applies, and the last one wins."""
    scopes = (finding.check, None, None, None), (finding.check, finding.farm, None, None)
    matches = (rule for rule in reversed(rules) if (rule.check, rule.farm, rule.quantity, rule.sensor) in scopes)
    return next((rule.enabled for rule in matches if rule.enabled is not None), True)


def build_publish_stream(
    recording: Recording, rules: Sequence[Rule], run: str, is_paced: bool, prime: bool, span: Span = ALL_TIME
) -> Iterator[StreamItem]:
    """Yield the items to publish. With `prime`, `run` sends no alerts, and the live farms inherit its final state."""
    recording.interleave_farms = is_paced
    stream = replay_stream(recording, rules, run, span=span)
    yield from _merge_into_live_farms(stream, recording.final_catalog) if run == LIVE else stream
    if prime:
        yield from (Primed(farm=farm, from_run=run) for farm in recording.final_catalog)


def _merge_into_live_farms(stream: Iterable[StreamItem], final_catalog: Catalog) -> Iterator[StreamItem]:
    """Add to the live catalogs and rules, without changing the units that the farms' devices report in.

    Each reading has the recording's calibration and states its unit, so it is correct whatever the live catalog has.
    """
    sensors = {(farm, sensor.name): sensor for farm, listed in final_catalog.items() for sensor in listed}
    encodings = None
    for item in stream:
        if isinstance(item, FarmCatalog):
            sensors |= {(item.farm, sensor.name): sensor for sensor in item.sensors}
            encodings = None
            yield item.model_copy(update=dict.fromkeys(("keeps_rules", "keeps_other_sensors", "keeps_units"), True))
        elif isinstance(item, pl.DataFrame):
            encodings = _build_encoding_table(sensors) if encodings is None else encodings
            rows = pl.concat([item, READING_OPTIONS.to_frame()], how="diagonal")
            rows = rows.join(encodings, ["farm", "sensor"], "left", suffix="_listed", maintain_order="left")
            unit = pl.coalesce("unit", pl.when(pl.col("message_unit").is_null()).then("unit_listed"))
            is_raw = (pl.col("gain") != 1) | (pl.col("offset") != 0)
            # A raw value in another unit than the recording's catalog has is left to the live calibration.
            is_pending = is_raw & ~pl.col("calibrated").fill_null(False)
            is_listed_unit = unit.eq_missing(pl.col("unit_listed")) & pl.col("message_unit").is_null()
            value = (pl.col("gain") * pl.col("value") + pl.col("offset")).round(9)
            rows = rows.with_columns(
                unit,
                pl.coalesce("cumulative", "cumulative_listed"),
                value=pl.when(is_pending, is_listed_unit).then(value).otherwise("value"),
                calibrated=~is_pending | is_listed_unit,
            )
            yield rows.select(*OBSERVATIONS, *READING_OPTIONS)
        else:
            yield item


def _build_encoding_table(sensors: Mapping[tuple[str, str], Sensor]) -> pl.DataFrame:
    rows = [
        (*key, sensor.unit or None, sensor.cumulative if sensor.quantity.is_amount else None, *sensor.calibration)
        for key, sensor in sensors.items()
    ]
    schema = {"farm": str, "sensor": str, "unit": str, "cumulative": bool, "gain": float, "offset": float}
    return pl.DataFrame(rows, schema, orient="row")


def compute_day_shift(last: datetime, now: datetime) -> timedelta:
    """Return the whole days that move `last` into the 24 hours before `now`, which preserves the time of day."""
    return timedelta(days=(now - last).days)


def apply_time_shift(stream: Iterable[StreamItem], shift: timedelta) -> Iterator[StreamItem]:
    duration = pl.duration(seconds=int(shift.total_seconds()), time_unit="ms")
    for item in stream:
        match item:
            case pl.DataFrame():
                yield item.with_columns(pl.col("time") + duration)
            case SensorReplaced():
                yield item.model_copy(update={"time": item.time + shift})
            case FalseAlarm():
                yield item.model_copy(update={"opened": item.opened + shift})
            case Forecast():
                points = tuple(point.model_copy(update={"time": point.time + shift}) for point in item.points)
                yield item.model_copy(update={"issued": item.issued + shift, "points": points})
            case _:
                yield item


def replay(
    recording: Recording,
    out: Path,
    rules: Sequence[Rule] = (),
    advance: Advance = lambda _: None,
    annotations: Sequence[Annotation] = (),
    excerpt: Excerpt | None = None,
) -> ReplayResult:
    """Assess `recording`, or its `excerpt`, in process, and write the results and the report to the directory `out`."""
    excerpt = excerpt or Excerpt.from_recording(recording)
    with stage_output(out, inputs=[*recording.inputs, *{entry.path for entry in annotations}]) as directory:
        stream = build_assessment_stream(recording, rules, advance, excerpt.span)
        results = write_results(directory, stream, annotations)
        write_accounting(recording.accounting, directory)
        standard = {farm: list(map(to_standard_unit, sensors)) for farm, sensors in recording.final_catalog.items()}
        write_catalog(standard, directory / STANDARD_CATALOG_FILE)
        title = format_list([path.name or path.resolve().name for path in recording.paths], 3)
        notes = [*recording.notes, *excerpt.notes, *describe_refusals(results.refusals), *results.annotation_notes]
        source = SourceInfo(notes, _list_skipped_columns(recording), recording.is_daily)
        summary = write_report(directory, recording.final_catalog, title, source=source)
    draft = recording.build_draft_csv()
    draft_path = save_draft(draft, out / DRAFT_CATALOG_FILE) if draft else None
    refusals = recording.refusals + results.refusals
    return ReplayResult(results.findings, results.qualities, summary, draft_path, notes, refusals=refusals)


def _list_skipped_columns(recording: Recording) -> list[str]:
    stored = {sensor for _, sensor in recording.unknown_sensors}
    return [name for name in recording.draft.unknown_columns if name not in stored] if recording.draft else []


def choose_output_directory(first_file: Path) -> Path:
    """Return `STEM-results` in the working directory, with a numeric suffix if that path exists."""
    candidates = _iter_numbered_paths(f"{get_stem(first_file.resolve())}-results")
    return next(path for path in candidates if not os.path.lexists(path))


def save_draft(draft: bytes, requested_path: Path) -> Path:
    """Write `draft` and return its path. Number it rather than overwrite a file that the user may have edited."""
    paths = _iter_numbered_paths(str(requested_path.with_suffix("")), requested_path.suffix)
    path = next(path for path in paths if not os.path.lexists(path) or (path.is_file() and path.read_bytes() == draft))
    path.write_bytes(draft)
    return path


def _iter_numbered_paths(stem: str, suffix: str = "") -> Iterator[Path]:
    yield Path(stem + suffix)
    yield from (Path(f"{stem}-{number}{suffix}") for number in count(2))
