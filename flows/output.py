"""Write the output directory through a staging directory, so that a failure leaves no partial output."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ..pipeline.assessment import Assessment
from ..pipeline.errors import HeadlandError
from ..pipeline.model.records import Finding
from ..pipeline.results.writer import ResultsWriter, write_findings
from .annotations.model import Annotation
from .annotations.results import update_results
from .annotations.stream import annotate_stream
from .assess import StreamItem, assess_stream


@dataclass(frozen=True)
class WrittenResults:
    findings: list[Finding]
    qualities: dict[str, int]  # reading count by final quality
    refusals: Counter[str] = field(default_factory=Counter, kw_only=True)  # refused reading count by reason
    annotation_notes: list[str] = field(default_factory=list, kw_only=True)


@contextmanager
def stage_output(output_directory: Path, inputs: Sequence[Path] = ()) -> Iterator[Path]:
    """Yield a staging directory, and on success move its files to `output_directory`. Never overwrite `inputs`."""
    nearest = next(path for path in (output_directory, *output_directory.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise HeadlandError(f"{nearest} is a file, not a directory; choose another --out")
    with tempfile.TemporaryDirectory(prefix=".headland-", dir=nearest) as staging_directory:
        yield Path(staging_directory)
        targets = {file: output_directory / file.name for file in Path(staging_directory).iterdir()}
        for target in targets.values():
            if target.exists() and any(target.samefile(source) for source in inputs):
                raise HeadlandError(f"{target} is an input and would be overwritten; choose another --out")
        output_directory.mkdir(parents=True, exist_ok=True)
        for file, target in targets.items():
            file.replace(target)


def assess_annotated(
    stream: Iterable[StreamItem | Assessment], results: ResultsWriter, annotations: Sequence[Annotation]
) -> list[str]:
    """Assess `stream` into `results` with `annotations` applied. Return notes on their effect."""
    assess_stream(annotate_stream(stream, annotations), results)
    return update_results(results, annotations)


def write_results(
    directory: Path, stream: Iterable[StreamItem | Assessment], annotations: Sequence[Annotation] = ()
) -> WrittenResults:
    """Assess `stream`, and write the readings, findings, output tables and notices to `directory`."""
    with ResultsWriter(spool_parent=directory) as results:
        notes = assess_annotated(stream, results, annotations)
        results.notices_file.replace(directory / "notices.jsonl")
        findings, tables = results.list_findings(), results.scan_tables()
        with ThreadPoolExecutor(1) as executor:  # polars releases the GIL, which serializing the findings needs
            qualities = executor.submit(results.write_readings, directory / "readings.parquet")
            write_findings(findings, directory / "findings.jsonl")
            for name, table in tables.items():
                table.sink_parquet(directory / f"{name}.parquet")
            return WrittenResults(findings, qualities.result(), refusals=results.refusals, annotation_notes=notes)
