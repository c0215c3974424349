"""Dictionary encoding, so that a repeated name, time or value is formatted once and then copied as bytes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from .kernels import kernel

WORD_BYTES = 8  # strings are read and copied in words of this size, so buffers need that much padding
SPAN = np.dtype([("start", "i4"), ("end", "i4")])  # a byte range in a buffer
ABSENT = -1  # both ends of the span of a missing string
_HASH_MULTIPLIER = 0x2545F4914F6CDD1D  # odd, with well-distributed bits


class DictionaryColumn(NamedTuple):
    """A column as its distinct strings, and each row's index into them."""

    strings: pl.Series
    codes: np.ndarray


class PackedStrings(NamedTuple):
    """Concatenated strings that a kernel can read."""

    word_view: Any  # see `make_word_view`
    bounds: np.ndarray  # byte offsets, one more than there are strings


def encode_dictionary(column: pl.Series) -> DictionaryColumn:
    """Encode by 64-bit hash: four times as fast as by value, with one collision in billions of batches."""
    first_indices, codes = factorize_hashes(column.hash().to_numpy(writable=True))
    return DictionaryColumn(column[first_indices], codes)


def factorize_rows(table: pl.DataFrame) -> tuple[list[Any], np.ndarray]:
    """Return the distinct rows as tuples, and each row's code."""
    first_indices, codes = factorize_hashes(table.hash_rows().to_numpy(writable=True))
    return table[first_indices].rows(), codes


def factorize_hashes(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of each distinct hash's first occurrence, and each row's code."""
    return _factorize_keys(hashes, _NO_WORDS, _NO_SPANS)


def factorize_spans(data: np.ndarray, spans: np.ndarray) -> tuple[list[bytes | None], np.ndarray]:
    """Return the distinct strings in `data` at `spans`, compared by bytes, and each span's code."""
    word_view, hashes = make_word_view(data), np.empty(len(spans), np.uint64)
    _hash_spans(word_view, spans, hashes)
    first_indices, codes = _factorize_keys(hashes, word_view, spans)
    buffer, first_spans = data.data, spans[first_indices].tolist()
    return [None if start == ABSENT else bytes(buffer[start:end]) for start, end in first_spans], codes


def _factorize_keys(hashes: np.ndarray, word_view: Any, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    first_indices, codes = np.empty(len(hashes), np.uint32), np.empty(len(hashes), np.uint32)
    table = np.zeros(1 << (2 * len(hashes)).bit_length(), np.uint32)
    count = _assign_codes(hashes, word_view, spans, table, first_indices, codes)
    return first_indices[:count], codes


def make_word_view(buffer: np.ndarray) -> Any:
    """Return an unaligned uint64 view whose element `n` is the 8 bytes at offset `n`."""
    return np.ndarray(len(buffer) - WORD_BYTES + 1, np.uint64, buffer, strides=(1,))


_NO_WORDS, _NO_SPANS = make_word_view(np.frombuffer(bytes(2 * WORD_BYTES), np.uint8)), np.empty(0, SPAN)


def pack_strings(strings: pl.Series) -> PackedStrings:
    data = np.frombuffer(bytearray(strings.str.join().cast(pl.Binary).item() + bytes(2 * WORD_BYTES)), np.uint8)
    ends = strings.str.len_bytes().to_numpy().cumsum(dtype=np.int64)
    return PackedStrings(make_word_view(data), np.concatenate([[0], ends]))


def allocate_buffer(size: int) -> np.ndarray:
    """Allocate `size` bytes, plus the padding that `copy_string` needs."""
    return np.empty(size + 2 * WORD_BYTES, np.uint8)


@kernel
def copy_string(output_view: Any, offset: int, strings: PackedStrings, code: int) -> int:
    """Copy string `code` to `offset`, and return the offset after it. Up to 7 bytes past that are overwritten."""
    start, end = strings.bounds[code], strings.bounds[code + 1]
    for index in range(0, end - start, WORD_BYTES):
        output_view[np.uint64(offset + index)] = strings.word_view[np.uint64(start + index)]
    return offset + end - start


def join_rows(columns: Sequence[DictionaryColumn], rows_per_chunk: int) -> list[bytes]:
    """Concatenate the strings row by row, into chunks of `rows_per_chunk` rows."""
    strings = pack_strings(pl.concat(column.strings for column in columns))
    base_codes = np.cumsum([0, *(len(column.strings) for column in columns[:-1])])
    max_row_bytes = int(np.maximum.reduceat(np.diff(strings.bounds), base_codes).sum())
    codes = np.stack([column.codes for column in columns])
    row_count = codes.shape[1]
    output = allocate_buffer(max_row_bytes * min(rows_per_chunk, row_count))
    chunks = ((start, min(start + rows_per_chunk, row_count)) for start in range(0, row_count, rows_per_chunk))
    output_view = make_word_view(output)
    return [output[: _join_rows(output_view, strings, codes, base_codes, *chunk)].tobytes() for chunk in chunks]


@kernel
def _join_rows(output_view: Any, strings: PackedStrings, codes: Any, base_codes: Any, start: int, end: int) -> int:
    offset = 0
    for row in range(start, end):
        for column in range(len(base_codes)):
            offset = copy_string(output_view, offset, strings, base_codes[column] + codes[column, row])
    return offset


@kernel
def _assign_codes(hashes: Any, word_view: Any, spans: Any, table: Any, first_indices: Any, codes: Any) -> int:
    """Number the distinct keys with a linear-probing hash table, whose slots hold code + 1. Return their count.

    Two keys are equal if their hashes are and, unless `spans` is empty, their bytes too.
    """
    count, mask = 0, len(table) - 1
    for row in range(len(hashes)):
        slot = np.int64(hashes[row]) & mask
        while table[slot]:
            first = first_indices[table[slot] - 1]
            if hashes[first] == hashes[row] and (len(spans) == 0 or _are_equal(word_view, spans[first], spans[row])):
                break
            slot = (slot + 1) & mask
        if not table[slot]:
            first_indices[count] = row
            count += 1
            table[slot] = count
        codes[row] = table[slot] - 1
    return count


@kernel
def _hash_spans(word_view: Any, spans: Any, hashes: np.ndarray) -> None:
    for row in range(len(spans)):
        span, state = spans[row], 0
        for offset in range(span.start, span.end, WORD_BYTES):
            state = (state ^ _load_word(word_view, offset, span.end)) * _HASH_MULTIPLIER
            state ^= state >> 32
        hashes[row] = state * _HASH_MULTIPLIER >> 32


@kernel
def _are_equal(word_view: Any, left: Any, right: Any) -> bool:
    if left.end - left.start != right.end - right.start or (left.start == ABSENT) != (right.start == ABSENT):
        return False
    difference = 0
    for offset in range(0, left.end - left.start, WORD_BYTES):
        left_word = _load_word(word_view, left.start + offset, left.end)
        difference |= left_word ^ _load_word(word_view, right.start + offset, right.end)
    return difference == 0


@kernel
def _load_word(word_view: Any, offset: int, end: int) -> int:
    """Load the 8 bytes at `offset`, shifting out those from `end` on."""
    word: Any = np.int64(word_view[np.uint64(offset)])
    return word << 8 * max(offset + WORD_BYTES - end, 0)
