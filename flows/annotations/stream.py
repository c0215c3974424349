"""Apply annotations to a stream before the detectors read it: exclusions, calibrations and sensor resets."""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from ...pipeline.assessment import Assessment
from ...pipeline.catalog import Sensor, get_sensor_conversion
from ...pipeline.errors import HeadlandError
from ...pipeline.model.records import READING_OPTIONS
from ...pipeline.model.times import to_datetime
from ...pipeline.model.units import get_conversion
from ...pipeline.notices import SensorReplaced
from ..assess import StreamItem
from .model import Annotation

_TIME_MS = pl.col("time").to_physical()


def annotate_stream(
    stream: Iterable[StreamItem | Assessment], annotations: Sequence[Annotation]
) -> Iterator[StreamItem | Assessment]:
    resets = [(time_ms, annotation) for annotation in annotations for time_ms in annotation.reset_times_ms]
    resets.sort(key=lambda reset: reset[0])
    for item in stream:
        if not (annotations and isinstance(item, pl.DataFrame) and item.height):
            yield item
            continue
        # Renumbered, so that two messages with one number do not merge when a reset splits the batch.
        batch = _calibrate_readings(item, annotations).with_columns(pl.col("message").rle_id())
        batch = _mark_exclusions(batch, annotations)
        latest_ms = dict(batch.group_by("farm").agg(_TIME_MS.max()).iter_rows())
        pending = []
        for time_ms, annotation in resets:
            if latest_ms.get(annotation.farm, time_ms - 1) < time_ms:
                pending.append((time_ms, annotation))
                continue
            is_later = ((pl.col("farm") == annotation.farm) & (time_ms <= _TIME_MS)).cum_max()
            is_before = batch.select((pl.col("farm") == annotation.farm) & ~is_later).to_series()
            yield batch.filter(is_before)
            batch, time = batch.filter(~is_before), to_datetime(time_ms / 1000)
            for sensor in annotation.sensors:
                yield SensorReplaced(run=item["run"][0], farm=annotation.farm, sensor=sensor.name, time=time)
        resets = pending
        yield batch


def _calibrate_readings(readings: pl.DataFrame, annotations: Sequence[Annotation]) -> pl.DataFrame:
    """Apply the calibrations to `farm, sensor, time, value` rows, in file order. Each value keeps its row's unit."""
    for annotation, indices in _iter_matches(readings, [entry for entry in annotations if entry.calibration]):
        for sensor in annotation.sensors:
            rows = readings[indices].with_columns(index=indices).filter(sensor=sensor.name)
            rows = add_unit_conversions(rows, sensor)
            scale, zero = get_conversion(sensor.quantity, sensor.unit)
            in_sensor_unit = (pl.col("value") - pl.col("zero")) * pl.col("scale") / scale + zero
            standard = (annotation.calibrate_values(in_sensor_unit, pl.col("time")) - zero) * scale
            values = rows.select((standard / pl.col("scale") + pl.col("zero")).round(9).fill_null(pl.col("value")))
            readings = readings.with_columns(readings["value"].clone().scatter(rows["index"], values.to_series()))
    return readings


def add_unit_conversions(rows: pl.DataFrame, sensor: Sensor) -> pl.DataFrame:
    """Add the `scale` and `zero` of each row's unit. They are null if the stated unit does not suit `sensor`."""
    keys = ["unit", "message_unit"]
    rows = pl.concat([rows, READING_OPTIONS.to_frame().select(keys)], how="diagonal")
    conversions = []
    for units in rows.select(keys).unique().iter_rows():
        try:
            conversions.append((*units, *get_sensor_conversion(sensor, *units)))
        except HeadlandError:
            continue  # the engine refuses and counts these readings
    schema = dict.fromkeys(keys, pl.String) | dict.fromkeys(("scale", "zero"), pl.Float64)
    table = pl.DataFrame(conversions, schema, orient="row")
    return rows.join(table, keys, "left", nulls_equal=True, maintain_order="left")


def _mark_exclusions(batch: pl.DataFrame, annotations: Sequence[Annotation]) -> pl.DataFrame:
    is_excluded = pl.repeat(False, batch.height, eager=True)
    exclusions = [annotation for annotation in annotations if annotation.excludes_readings]
    if matches := [indices for _, indices in _iter_matches(batch, exclusions)]:
        is_excluded.scatter(pl.concat(matches).unique().sort(), True)
    return batch.with_columns(is_excluded=is_excluded)


def _iter_matches(readings: pl.DataFrame, annotations: Sequence[Annotation]) -> Iterator[tuple[Annotation, pl.Series]]:
    """Yield each annotation that applies to any of `readings`, with the indices of those rows."""
    if not annotations:
        return
    first_ms, last_ms = readings.select(first=_TIME_MS.min(), last=_TIME_MS.max()).fill_null(0).row(0)
    for annotation in annotations:
        if annotation.span.start_ms <= last_ms and first_ms < annotation.span.end_ms:
            names = [sensor.name for sensor in annotation.sensors]
            rows = readings.with_row_index().filter(annotation.contains_time(pl.col("time")))
            if len(indices := rows.filter(pl.col("sensor").is_in(names), farm=annotation.farm)["index"]):
                yield annotation, indices
