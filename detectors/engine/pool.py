"""A growable record array."""

import mmap
import sys
from typing import Any

import numpy as np


class Pool:
    """Backed by anonymous mmap: on the heap, a fleet's fifty growing pools waste a third of their size."""

    def __init__(self, dtype: Any) -> None:
        self._dtype, self._pages, self._count = np.dtype(dtype), _allocate_pages(mmap.PAGESIZE), 0

    @property
    def array(self) -> Any:
        """A view that is valid until the next `extend`."""
        return np.frombuffer(self._pages, self._dtype, self._count)

    def extend(self, records: Any) -> None:
        if not len(records):
            return
        added = np.asarray(records, self._dtype).tobytes()
        start = self._count * self._dtype.itemsize
        if start + len(added) > len(self._pages):
            self._resize(2 * (start + len(added)), start)  # untouched pages cost no memory
        self._pages[start : start + len(added)] = added
        self._count += len(records)

    def _resize(self, size: int, used_bytes: int) -> None:
        try:
            self._pages.resize(size)
        except BufferError, SystemError, AttributeError:  # a view is still referenced, or this is macOS
            self._pages, old_pages = _allocate_pages(size), self._pages
            self._pages[:used_bytes] = old_pages[:used_bytes]


def _allocate_pages(size: int) -> mmap.mmap:
    return mmap.mmap(-1, size) if sys.platform == "win32" else mmap.mmap(-1, size, mmap.MAP_PRIVATE)
