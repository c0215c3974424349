import importlib
import os

import psutil

from headland.flows.compiling import compile_in_parallel


def test_compiler_processes_start_only_on_a_cache_miss_and_never_outlive_the_run(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "cpu_count", lambda: 16)
    (tmp_path / "uncompiled.py").write_text(
        "from headland.detectors import kernel\ndouble = kernel(lambda value: 2 * value)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    before, misses, double = set(psutil.Process().children()), [], importlib.import_module("uncompiled").double
    with compile_in_parallel(lambda: misses.append(True)):
        assert set(psutil.Process().children()) == before
        assert (double(1), double(1.5), double(2)) == (2, 3.0, 4)
        processes = set(psutil.Process().children()) - before
    assert len(misses) == len(processes) == 2
    assert not any(process.is_running() for process in processes)
