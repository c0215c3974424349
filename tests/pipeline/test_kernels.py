import subprocess
import sys

import numpy as np
import pytest
from numba.core.errors import TypingError

from headland.pipeline.kernels import formula, kernel


@pytest.mark.parametrize(
    "line",
    [
        "from mine.inner import (\n    inner,\n)",
        "from . import inner as module\ninner = module.inner",
    ],
)
def test_a_cached_kernel_is_rebuilt_when_its_callee_changes_in_another_file(tmp_path, line):
    (package := tmp_path / "mine").mkdir()
    head = "from headland.pipeline.kernels import kernel\n"
    (package / "outer.py").write_text(f"{head}{line}\n@kernel\ndef outer():\n    return inner()\n")
    script = "from mine.outer import outer; print(outer(), sum(outer.compiled.stats.cache_hits.values()))"
    outputs = []
    for number in (1, 1, 22):
        (package / "inner.py").write_text(f"{head}@kernel\ndef inner():\n    return {number}\n")
        outputs.append(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split())
    assert outputs == [["1", "0"], ["1", "1"], ["22", "0"]]
    assert len(list(package.glob("__pycache__/*.nbi"))) == 1  # the stale entry is deleted


def test_a_cached_kernel_is_rebuilt_when_a_sibling_top_level_module_changes(tmp_path):
    head = "from headland.pipeline.kernels import kernel\n"
    (tmp_path / "outer.py").write_text(f"{head}from limits import LIMIT\n@kernel\ndef outer():\n    return LIMIT\n")
    for limit in ("1", "22"):
        (tmp_path / "limits.py").write_text(f"LIMIT = {limit}\n")
        command = [sys.executable, "-c", "from outer import outer; print(outer())"]
        assert subprocess.check_output(command, cwd=tmp_path, text=True).strip() == limit


@kernel
def _compute_half(value, minimum=0.0):
    if value < minimum:
        raise OverflowError("too small")
    return value / 2


@kernel
def _compute_quarter(value):
    return _compute_half(_compute_half(value), minimum=1.0)


@kernel
def _sum_parts(values):
    return _compute_quarter(values[0]) + _compute_half(values[1]) + _compute_half(3)


@kernel
def _read_missing_field(values):
    return _compute_half(values.nothing)


def test_a_kernel_can_be_called_from_a_kernel_and_from_python():
    assert (_sum_parts(np.array([8.0, 6.0])), _compute_quarter(8.0), _compute_half(8.0)) == (6.5, 2.0, 4.0)


@formula
def _compute_double(value):
    return 2 * value


@kernel
def _sum_doubled(values):
    return _compute_double(values[0]) + _compute_double(values[1])


def test_a_formula_serves_kernels_on_numbers_and_python_on_arrays():
    values = np.array([1.0, 2.0])
    assert _sum_doubled(values) == _compute_double(values).sum() == 6


def test_numba_is_not_imported_until_a_kernel_runs():
    script = "import sys, headland.flows.replay, headland.flows.evaluation.run; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-P", "-c", script], text=True).strip() == "False"


def test_an_error_in_a_callee_reaches_python():
    with pytest.raises(OverflowError, match="too small"):
        _sum_parts(np.array([1.0, 6.0]))


def test_a_kernel_that_does_not_compile_says_why():
    with pytest.raises(TypingError, match="nothing"):
        _read_missing_field(np.zeros(1))
