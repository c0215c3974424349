"""The rules of docs/reference/architecture.md that a tool can check."""

import ast
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "pipeline": set(),
    "producers": {"pipeline"},
    "detectors": {"pipeline"},
    "dashboards": {"pipeline"},
    "deploy": {"pipeline", "dashboards"},
    "flows": {"pipeline", "producers", "detectors", "dashboards", "deploy"},
}
CLOSED_TO_DETECTORS = {"kafka", "influx", "worker", "alerts", "truth", "results", "config", "http_client"}


def list_imports(directory):
    """Yield each file with the absolute path of each Headland name that it imports."""
    for file in (ROOT / directory).rglob("*.py"):
        package = file.relative_to(ROOT).parts[:-1]
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module, level = getattr(node, "module", None), getattr(node, "level", 0)
                for alias in node.names:
                    names = f"{module or ''}.{alias.name}".strip(".").split(".")
                    assert level or names[0] != "headland", f"{file} must import relatively"
                    if level:
                        yield file, (*package[: len(package) - level + 1], *names)


@pytest.mark.parametrize("directory", MAY_IMPORT)
def test_imports_run_one_way(directory):
    imported = list(list_imports(directory))
    assert imported
    assert [(file, path) for file, path in imported if path[0] not in {directory, *MAY_IMPORT[directory]}] == []


def test_the_value_types_import_only_each_other_and_errors():
    assert {path[:2] for _, path in list_imports("pipeline/model")} == {("pipeline", "model"), ("pipeline", "errors")}


def test_no_module_is_in_an_import_cycle():
    """Lazy imports count too. A name that is no module belongs to the module or package before it."""
    graph = defaultdict(set)
    for directory in MAY_IMPORT:
        for file, path in list_imports(directory):
            candidates = (ROOT.joinpath(*path[:length]) for length in (len(path), len(path) - 1))
            files = (name for stem in candidates for name in (stem.with_suffix(".py"), stem / "__init__.py"))
            graph[file].add(next(name for name in files if name.exists()))
    assert len(list(TopologicalSorter(graph).static_order())) > 200


def test_detectors_reach_neither_servers_nor_ground_truth():
    assert [
        entry
        for entry in list_imports("detectors")
        if entry[1][0] == "pipeline" and CLOSED_TO_DETECTORS & set(entry[1])
    ] == []


def test_help_loads_no_heavy_library_and_ignores_the_working_directory(tmp_path):
    (tmp_path / "typer.py").write_text("raise SystemExit('the wrong typer was imported')")
    command = [sys.executable, "-X", "importtime", Path(sys.executable).with_name("headland"), "--help"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numba", "numpy", "polars", "pydantic", "prefect", "aiokafka", "influxdb_client"}
