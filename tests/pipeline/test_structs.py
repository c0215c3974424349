from typing import Annotated, Protocol

import numpy as np
import pytest

from headland.pipeline.structs import Float32, UInt8, to_dtype


class Timer(Protocol):
    last_s: float
    is_armed: bool


class State(Protocol):
    count: UInt8
    mean: Float32
    timer: Timer
    hourly: Annotated[np.ndarray, ("f4", 24)]
    total: int


def test_annotations_give_the_dtype_in_order():
    timer = np.dtype([("last_s", "f8"), ("is_armed", "?")], align=True)
    fields = [("count", "u1"), ("mean", "f4"), ("timer", timer), ("hourly", "f4", 24), ("total", "i8")]
    assert to_dtype(State) == np.dtype(fields, align=True)


def test_a_field_that_is_no_number_is_refused():
    class Named:
        name: str

    with pytest.raises(TypeError, match="str"):
        to_dtype(Named)
