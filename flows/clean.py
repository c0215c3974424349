"""Return the user's own table with its faulty readings blank, and a flag and a reason for every reading."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from ..pipeline.catalog import Sensor
from ..pipeline.errors import HeadlandError
from ..pipeline.model.records import Finding
from ..pipeline.model.times import parse_duration_s
from ..pipeline.notices import Rule
from ..pipeline.refusals import describe_refusals
from ..pipeline.results.series_store import SeriesStore
from ..pipeline.results.writer import ResultsWriter
from ..pipeline.text import align_columns, format_list
from ..producers.files.options import ReadOptions
from ..producers.files.recording import Recording
from ..producers.files.text import open_bytes
from .annotations.model import Annotation
from .annotations.reader import read_annotations
from .assess import Advance
from .cleaning.estimates import compute_estimates
from .cleaning.flags import Flagger
from .cleaning.methods import build_finding_table, build_methods_text, build_sensor_table, describe_unformatted_files
from .cleaning.options import CleanOptions
from .cleaning.table import CleanedTable
from .cleaning.workbook import write_sheet_rows, write_workbook
from .cleaning.writers import check_flat_columns, convert_enums, write_delimited, write_parquet
from .output import assess_annotated, stage_output
from .replay import build_assessment_stream

OUTPUT_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
METHODS_SUFFIX = ".methods.txt"


@dataclass(frozen=True)
class CleanSummary:
    row_count: int
    sensors: pl.DataFrame  # farm, sensor, column, quantity, unit, and the count of each flag
    findings: list[Finding]
    methods: str  # a paragraph on what was done to the data
    notes: list[str]  # on annotations, and on what was refused or not done


@dataclass(frozen=True)
class CleanedFrame(CleanSummary):
    table: pl.DataFrame = field(repr=False)


@dataclass(frozen=True)
class _Job:
    """An assessed recording. Call `summarize` after the table's chunks have been consumed."""

    table: CleanedTable
    flagger: Flagger
    findings: list[Finding]
    notes: list[str]
    options: CleanOptions
    directory: Path  # for temporary files

    def summarize(self, source: str) -> CleanSummary:
        sensors = build_sensor_table(self.table, self.flagger.sensors)
        methods = build_methods_text(self.table, source, sensors.n_unique(["farm", "sensor"]), self.options)
        notes = [*self.notes, *describe_unformatted_files(self.table)]
        return CleanSummary(self.table.row_counts["written"], sensors, self.findings, methods, notes)


def clean(
    frame: pl.DataFrame,
    sensors: Sequence[Sensor] | Path | str | None = None,
    *,
    annotations: Path | str | None = None,
    fill_gaps: str | None = None,
    correct: bool = False,
    keep_suspect: bool = False,
    qartod: bool = False,
    rules: Sequence[Rule] = (),
    **read_options: Any,
) -> CleanedFrame:
    """Clean a wide or long table. The arguments are the options of `headland clean`, such as `timezone="UTC"`.

    Without `sensors`, they are inferred from the headings. Raise `HeadlandError` if the input is invalid or ambiguous.
    """
    if not isinstance(frame, pl.DataFrame):
        raise TypeError(f"frame is a {type(frame).__module__}.{type(frame).__name__}; expected a polars DataFrame")
    sensors = Path(sensors) if isinstance(sensors, str) else sensors
    annotations = Path(annotations) if annotations else None
    max_gap_s = parse_duration_s(fill_gaps) if fill_gaps else 0
    options = CleanOptions(max_gap_s=max_gap_s, correct=correct, keep_suspect=keep_suspect, qartod=qartod)
    with (
        Recording([frame], sensors, ReadOptions(**read_options)) as recording,
        _run_job(recording, rules, read_annotations(annotations, recording), options) as job,
    ):
        table = pl.concat(map(convert_enums, job.table.iter_chunks()))
        summary = job.summarize("the table")
        summary.notes[:0] = *recording.accounting.describe(), *recording.notes
        return CleanedFrame(**vars(summary), table=table)


def write_cleaned(
    recording: Recording,
    out: Path,
    options: CleanOptions = CleanOptions(),  # noqa: B008 (it is immutable)
    rules: Sequence[Rule] = (),
    annotations: Sequence[Annotation] = (),
    advance: Advance = lambda _: None,
) -> CleanSummary:
    """Write the cleaned table to `out`, in the format of its suffix, and the methods to `out` plus METHODS_SUFFIX."""
    inputs, suffix = [*recording.inputs, *{annotation.path for annotation in annotations}], out.suffix.lower()
    check_output_path(out, [*recording.paths, *inputs])
    is_text = suffix in (".csv", ".tsv")
    with (
        stage_output(out.parent, inputs) as staging_directory,
        _run_job(recording, rules, annotations, options, is_text, staging_directory, advance) as job,
    ):
        table, path, sheets = job.table, staging_directory / out.name, []
        if suffix != ".parquet":
            check_flat_columns(table)
        if is_text:
            write_delimited(table, path, "\t" if suffix == ".tsv" else table.separator, _needs_bom(recording))
        elif suffix == ".parquet":
            write_parquet(table, path)
        else:
            sheets = write_sheet_rows(table.iter_chunks(), job.directory)
        summary = job.summarize(format_list(list(dict.fromkeys(t.grid.path.name for t in recording.tables)), 3))
        if len(sheets) > 1:
            summary.notes.append(
                f"The rows exceed Excel's limit for a sheet, so they continue on {len(sheets)} sheets."
            )
        notes = "".join(f"\n- {note}" for note in (*recording.accounting.describe(), *recording.notes, *summary.notes))
        text = f"{summary.methods}\n{notes}"
        if suffix == ".xlsx":
            findings = build_finding_table(job.findings, recording.final_catalog)
            write_workbook(path, table.schema.names(), sheets, text, {"Sensors": summary.sensors, "Findings": findings})
        text = "\n".join([text, "", *format_sensor_table(summary.sensors), ""])
        path.with_name(path.name + METHODS_SUFFIX).write_text(text, encoding="utf-8")
    return summary


def check_output_path(out: Path, inputs: Sequence[Path]) -> None:
    """Raise HeadlandError unless `out` has a supported suffix and is not one of `inputs`, by any link or spelling."""
    if out.suffix.lower() not in OUTPUT_SUFFIXES:
        raise HeadlandError(f"cannot write {out}; --out must end in one of {', '.join(OUTPUT_SUFFIXES)}")
    for path in (out, out.with_name(out.name + METHODS_SUFFIX)):
        target = Path(os.path.realpath(path))  # unlike `exists`, this sees through `missing/../data.csv`
        if target.is_dir():
            raise HeadlandError(f"{path} is a directory; give --out a file name")
        if target.exists() and any(source.exists() and target.samefile(source) for source in inputs):
            raise HeadlandError(f"{path} is an input and would be overwritten; choose another --out")
    target = Path(os.path.realpath(out))
    is_original = target.exists() and not target.with_name(target.name + METHODS_SUFFIX).exists()
    if is_original and any(
        source.is_dir() and parent.samefile(source) for source in inputs for parent in target.parents
    ):
        raise HeadlandError(f"{out} is in an input directory and would be overwritten; choose another --out")


def format_sensor_table(sensors: pl.DataFrame) -> list[str]:
    """Return aligned lines, without the farm if there is only one."""
    sensors = sensors.drop("column", *(["farm"] if sensors["farm"].n_unique() == 1 else []))
    rows = [[f"{cell:,}" if isinstance(cell, int) else cell for cell in row] for row in sensors.iter_rows()]
    return align_columns([sensors.columns, *rows])


@contextmanager
def _run_job(
    recording: Recording,
    rules: Sequence[Rule],
    annotations: Sequence[Annotation],
    options: CleanOptions,
    is_text: bool = False,
    spool_parent: Path | None = None,
    advance: Advance = lambda _: None,
) -> Iterator[_Job]:
    if not recording.tables:
        hint = "`headland replay` writes their qualities and reasons to readings.parquet"
        raise HeadlandError(f"{recording.paths[0]} holds observations and not a table, so it cannot be cleaned; {hint}")
    with tempfile.TemporaryDirectory(prefix=".headland-", dir=spool_parent) as name:
        directory, catalog = Path(name), recording.final_catalog
        with ResultsWriter(directory) as results:
            notes = assess_annotated(build_assessment_stream(recording, rules, advance), results, annotations)
            store, findings = SeriesStore(results, directory / "series.rows"), results.list_findings()
        flagger = Flagger(store, catalog, annotations, compute_estimates(store, catalog, findings, options), options)
        table = CleanedTable(recording, flagger, options, directory, is_text)
        yield _Job(table, flagger, findings, [*describe_refusals(results.refusals), *notes], options, directory)


def _needs_bom(recording: Recording) -> bool:
    """Return whether the first input is text from Excel or Windows. Excel reads UTF-8 only after a byte-order mark."""
    if (grid := recording.tables[0].grid).separator is None:
        return False
    with open_bytes(grid.path) as stream:
        head = stream.read(10_000).decode(errors="replace")[:-1]
    return head.startswith("\ufeff") or ("\ufffd" in head and not "".join(grid.headings).isascii())
