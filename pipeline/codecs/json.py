"""Observations as JSON: a Kafka message, or a line of a `.jsonl` log."""

import math
from array import array
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from operator import attrgetter

import numpy as np
import polars as pl

from ..model.records import LIVE, READING_OPTIONS
from ..model.times import ISO_TIME
from ..refusals import Refusals
from .columns import MessageColumns
from .json_message import Reading, decode_strict, decode_tolerant
from .timestamps import parse_time_ms


def parse_json(payloads: Sequence[bytes]) -> MessageColumns:
    """Parse each payload with its own msgspec call, so that an invalid one fails alone."""
    name_codes = defaultdict[str | None, int](count().__next__)
    codes_by_names: dict[str, array[int]] = {}  # a farm repeats its list of sensors, which is then looked up once
    headers, sensor_codes, values, errors = [], array("I"), [], {}
    refusals: Refusals = {}
    tolerant_readings: dict[int, list[Reading]] = {}  # by first row
    for index, payload in enumerate(payloads):
        try:
            try:
                message = decode_strict(payload)
                time_ms = parse_time_ms(message.time)
            except ValueError, RecursionError:
                message = decode_tolerant(payload)
                time_ms = parse_time_ms(message.time)
                tolerant_readings[len(values)] = message.readings
                refusals |= {index: message.refusals} if message.refusals else {}
        except ValueError as error:
            errors[index] = str(error)
            headers += name_codes[None], name_codes[None], 0, 0
            continue
        readings = message.readings
        names = "\n".join([reading.sensor for reading in readings])
        if (codes := codes_by_names.get(names)) is None or len(codes) != len(readings):
            codes = array("I", [name_codes[reading.sensor] for reading in readings])
            if names.count("\n") == len(readings) - 1:  # no name contains the separator
                codes_by_names[names] = codes
        headers += name_codes[message.run], name_codes[message.farm], time_ms, len(readings)
        sensor_codes += codes
        values += [reading.value for reading in readings]
    run_codes, farm_codes, times_ms, row_counts = np.asarray(array("q", headers)).reshape(-1, 4).T
    all_codes = run_codes, farm_codes, np.asarray(sensor_codes)
    columns = [pl.Series("value", values, pl.Float64).fill_null(math.nan)]
    columns += _build_option_columns(tolerant_readings, len(values))
    return MessageColumns(list(name_codes), *all_codes, times_ms, row_counts, columns, errors, refusals)


def _build_option_columns(readings_by_first_row: dict[int, list[Reading]], row_count: int) -> list[pl.Series]:
    """Return those columns of `READING_OPTIONS` in which any reading has a value."""
    columns = []
    for name, dtype in READING_OPTIONS.items() if readings_by_first_row else ():
        cells, get_option = [None] * row_count, attrgetter(name)
        for first_row, readings in readings_by_first_row.items():
            cells[first_row : first_row + len(readings)] = map(get_option, readings)
        if cells.count(None) < row_count:
            columns.append(pl.Series(name, cells, dtype))
    return columns


def encode_json(observations: pl.DataFrame) -> pl.Series:
    """Encode each observation as one line of JSON, with null for a gap."""
    options = [name for name in READING_OPTIONS if name in observations and observations[name].count()]
    shared_unit = ["message_unit"] if "message_unit" in options else []
    reading = pl.struct("sensor", "value", *(name for name in options if name not in shared_unit))
    messages = observations.group_by(pl.col("message").rle_id(), maintain_order=True).agg(
        pl.col("farm", "time", "run", *shared_unit).first(), readings=reading
    )
    fields = "farm", pl.col("time").dt.strftime(ISO_TIME), "readings"
    fields += tuple(pl.col(name).alias("unit") for name in shared_unit)
    lines = pl.struct(*fields, "run").struct.json_encode().str.replace(f',"run":"{LIVE}"}}$', "}")
    return messages.select(line=lines).to_series()
