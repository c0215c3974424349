"""Typed numpy records. One annotated class declares a layout to pyright and, through `to_dtype`, to numba."""

from collections.abc import Iterator
from typing import Annotated, Any, Protocol, TypeAliasType, get_origin, get_type_hints, overload

import numpy as np

type Complex64 = Annotated[complex, "c8"]
type Float32 = Annotated[float, "f4"]
type Int8 = Annotated[int, "i1"]
type Int16 = Annotated[int, "i2"]
type Int32 = Annotated[int, "i4"]
type UInt8 = Annotated[int, "u1"]
type UInt16 = Annotated[int, "u2"]
type UInt32 = Annotated[int, "u4"]
type UInt64 = Annotated[int, "u8"]

_SCALAR_FORMATS = {float: "f8", int: "i8", bool: "?"}


class Record(Protocol):
    """A record whose layout is only known at run time. In a kernel its fields are attributes, and in Python items."""

    def __getattr__(self, name: str, /) -> Any: ...
    def __setattr__(self, name: str, value: Any, /) -> None: ...
    def __getitem__(self, name: str, /) -> Any: ...
    def __setitem__(self, name: str, value: Any, /) -> None: ...


class _RecordArray[Layout](Protocol):
    """A structured array. An integer index gives one record, and a field name gives a column."""

    @overload
    def __getitem__(self, index: int | np.integer, /) -> Layout: ...
    @overload
    def __getitem__(self, index: str | slice | np.ndarray, /) -> Any: ...
    def __iter__(self) -> Iterator[Layout]: ...
    def __len__(self) -> int: ...


type Records[Layout] = _RecordArray[Layout] | Any  # Any admits an ndarray, and pyright still checks the fields


def to_dtype(layout: type) -> np.dtype:
    """Return the aligned dtype of a class's annotated fields, in order.

    A field is `float`, `int` or `bool` (64-bit numbers), a sized alias such as `Float32`, another layout class, or
    `Annotated` with any numpy format, such as `Annotated[np.ndarray, ("f4", 24)]`.
    """
    hints = get_type_hints(layout, include_extras=True)
    if not hints:
        raise TypeError(f"{layout!r} is not float, int, bool or a class with annotated fields")
    return np.dtype([(name, _get_format(hint)) for name, hint in hints.items()], align=True)


def _get_format(hint: Any) -> Any:
    if isinstance(hint, TypeAliasType):
        return _get_format(hint.__value__)
    if get_origin(hint) is Annotated:
        return hint.__metadata__[0]
    return _SCALAR_FORMATS.get(hint) or to_dtype(hint)
