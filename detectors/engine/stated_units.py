"""Resolves the `READING_OPTIONS` columns, by which a reading overrides its sensor's catalog row."""

import math
import zlib
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from ...pipeline.catalog import CUMULATIVE_QUANTITY_ERROR, NO_CALIBRATION, Calibration, compose_conversion
from ...pipeline.errors import HeadlandError
from ...pipeline.factorize import factorize_rows
from ...pipeline.model.quantities import Quantity
from ...pipeline.model.records import READING_OPTIONS
from ...pipeline.refusals import Refusals, format_refusal
from ...pipeline.structs import Int8, Records, UInt32, to_dtype
from .fleet import Fleet


class Override(Protocol):
    scale: float  # 0 for the catalog's unit. NaN refuses the reading
    zero: float
    cumulative: Int8  # -1 for the catalog's value
    counter_id: UInt32  # the CRC-32 of the counter's name, which is 0 if it has none


class StatedUnits(NamedTuple):
    overrides: Records[Override]
    codes: np.ndarray  # by row, into `overrides`; empty if no row has an option


OVERRIDE = to_dtype(Override)
_NO_OVERRIDE, _REFUSAL = (0.0, 0.0, -1, 0), (math.nan, 0.0, 0, 0)
_NO_STATED_UNITS = StatedUnits(np.array([_NO_OVERRIDE], OVERRIDE), np.empty(0, np.uint32))


def resolve_stated_units(observations: pl.DataFrame, slots: np.ndarray, fleet: Fleet) -> tuple[StatedUnits, Refusals]:
    """Resolve each distinct pair of catalog unit and options once. `slots` is -1 for gaps and unknown sensors."""
    names = [name for name in READING_OPTIONS if name in observations]
    if not names or not (is_known := slots >= 0).any():
        return _NO_STATED_UNITS, {}
    unit_codes = np.where(is_known, fleet.intakes.array["unit_code"][slots], -1)
    keys, codes = factorize_rows(observations.select(names).with_columns(unit_code=unit_codes))
    catalog_units, overrides, causes = list(fleet.unit_codes), [], {}
    for code, (*options, unit_code) in enumerate(keys):
        try:
            stated = dict(zip(names, options, strict=True))
            overrides.append(_build_override(*catalog_units[unit_code], **stated) if unit_code >= 0 else _NO_OVERRIDE)
        except HeadlandError as error:
            overrides.append(_REFUSAL)
            causes[code] = str(error)
    refusals: Refusals = {}
    if causes:
        refused = observations.select("message", "sensor", code=codes).filter(np.isin(codes, list(causes)))
        for message, sensor, code in refused.iter_rows():
            refusals.setdefault(message, []).append(format_refusal(sensor, causes[code]))
    return StatedUnits(np.array(overrides, OVERRIDE), codes), refusals


def _build_override(
    quantity: Quantity,
    catalog_unit: str,
    calibration: Calibration,
    unit: str | None = None,
    message_unit: str | None = None,
    cumulative: bool | None = None,
    counter: str | None = None,
    calibrated: bool | None = None,
) -> tuple[float, float, int, int]:
    if cumulative and not quantity.is_amount:
        raise HeadlandError(CUMULATIVE_QUANTITY_ERROR)
    scale = zero = 0.0
    if unit or message_unit or calibrated:
        calibration = NO_CALIBRATION if calibrated else calibration
        scale, zero = compose_conversion(quantity, catalog_unit, calibration, unit, message_unit)
    return scale, zero, -1 if cumulative is None else int(cumulative), zlib.crc32((counter or "").encode())
