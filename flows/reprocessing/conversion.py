"""Recover the values that a farm's devices reported, so that the engine converts them with the current catalog."""

from collections.abc import Collection, Sequence

import polars as pl

from ...pipeline.catalog import Sensor, get_sensor_conversion, have_same_encoding
from ...pipeline.export.raw_readings import RawReadingConverter
from ...pipeline.model.records import TIME
from ...pipeline.model.times import ALL_TIME, Span, to_epoch_ms
from ...pipeline.notices import AppliedNotice, FarmCatalog, SensorReplaced

# The time in which a sensor's readings were stored with one encoding. The `old` columns are null if it is unknown.
_PERIODS = pl.Schema(
    {"sensor": pl.String, "start": TIME, "overlaps_span": pl.Boolean, "is_different": pl.Boolean}
    | {"old_encoding": pl.String, "old_scale": pl.Float64, "old_zero": pl.Float64, "old_cumulative": pl.Boolean}
)
_SENSORS = pl.Schema(
    {"sensor": pl.String, "scale": pl.Float64, "zero": pl.Float64, "is_counter": pl.Boolean, "kept_until": TIME}
)


def describe_encoding(sensor: Sensor) -> str:
    gain, offset = sensor.calibration
    calibration = f" with gain {gain:g} and offset {offset:g}" if (gain, offset) != (1, 0) else ""
    return f"{'cumulative ' * sensor.cumulative}{sensor.quantity.label} in {sensor.unit or 'no unit'}{calibration}"


class ReadingConverter:
    """A sensor's values stay as stored if it is in `kept_sensors`, and otherwise up to its last replacement."""

    def __init__(
        self, current: FarmCatalog, notices: Sequence[AppliedNotice], span: Span, kept_sensors: Collection[str]
    ) -> None:
        """`notices` are the farm's stored ones, in order."""
        self._is_raw = RawReadingConverter(notices, None).is_raw
        kept_until_ms = {
            applied.notice.sensor: to_epoch_ms(applied.notice.time)
            for applied in notices
            if isinstance(applied.notice, SensorReplaced)
        } | dict.fromkeys(kept_sensors, ALL_TIME.end_ms)
        rows = [
            (sensor.name, *get_sensor_conversion(sensor), sensor.cumulative, kept_until_ms.get(sensor.name))
            for sensor in current.sensors
        ]
        self._sensors = pl.DataFrame(rows, _SENSORS, orient="row")
        self._periods = _build_periods(current, notices, span)
        self._level_sensors = [sensor.name for sensor in current.sensors if not sensor.quantity.is_amount]
        self._boundary_rows: list[pl.DataFrame] = []  # where a conversion, or a window, starts or ends

    def convert_window(self, stored: pl.DataFrame) -> pl.DataFrame:
        """Return the rows of `stored` that can be assessed, with the engine's `input` and `cumulative` for each.

        `is_converted` marks those whose stored value the engine's will replace. They have `reported` and `differenced`.
        """
        rows = stored.join(self._sensors, "sensor", maintain_order="left")
        rows = rows.join_asof(self._periods, left_on="time", right_on="start", by="sensor", check_sortedness=False)
        value, reported, differenced = pl.col("value"), pl.col("reported"), pl.col("differenced")
        is_raw, is_converted = pl.col("is_raw"), pl.col("is_converted")
        rows = rows.with_columns(is_raw=self._is_raw).with_columns(
            differenced=pl.coalesce(differenced, ~is_raw & pl.col("old_cumulative").fill_null(False))
        )
        is_kept = (pl.col("time") <= pl.col("kept_until")).fill_null(False)
        is_outdated = pl.col("overlaps_span") & (pl.col("is_different") | reported.is_not_null())
        # Differences cannot give back the values of a sensor that was wrongly marked cumulative.
        is_recoverable = ~differenced | pl.col("is_counter")
        rows = rows.with_columns(is_converted=~is_kept & is_recoverable & (is_raw | is_outdated))
        inverse = value / pl.col("old_scale") + pl.when(differenced).then(0.0).otherwise("old_zero")
        recovered = pl.coalesce(reported, pl.when(is_raw).then(value), inverse)
        rows = rows.filter(is_converted | ~is_raw).with_columns(
            reported=pl.when(is_converted).then(recovered), differenced=pl.when(is_converted).then(differenced)
        )
        amount = pl.when(is_converted).then(reported).otherwise(value / pl.col("scale")) + pl.col("zero")
        is_as_reported = is_converted & ~differenced
        rows = rows.with_columns(
            input=pl.when(is_as_reported).then(reported).otherwise(amount),
            cumulative=is_as_reported & pl.col("is_counter"),
        )
        is_boundary = pl.any_horizontal(is_converted.ne_missing(is_converted.shift(n)).over("sensor") for n in (1, -1))
        self._boundary_rows.append(rows.filter(is_boundary & ~is_raw))
        return rows

    def list_continuous_sensors(self) -> list[str]:
        """Return the sensors in whose series the conversion would create a step, where a correction removes one."""
        rows = pl.concat(self._boundary_rows).filter(pl.col("sensor").is_in(self._level_sensors))
        is_last = pl.col("is_converted") & ~pl.col("is_converted").shift(-1).over("sensor")
        following = pl.col("value").shift(-1).over("sensor")
        old_step = (pl.col("value") - following).abs()
        new_step = ((pl.col("input") - pl.col("zero")) * pl.col("scale") - following).abs()
        return rows.filter(is_last & (new_step > old_step + 1e-6))["sensor"].unique().sort().to_list()


def _build_periods(current: FarmCatalog, notices: Sequence[AppliedNotice], span: Span) -> pl.DataFrame:
    starts: dict[str, dict[int, Sensor | None]] = {sensor.name: {ALL_TIME.start_ms: None} for sensor in current.sensors}
    for applied in notices:
        start_ms = to_epoch_ms(applied.after) + 1 if applied.after else ALL_TIME.start_ms
        for sensor in applied.notice.sensors if isinstance(applied.notice, FarmCatalog) else ():
            if periods := starts.get(sensor.name):
                previous = next(reversed(periods.values()))
                if not (previous and have_same_encoding(previous, sensor)):
                    periods[start_ms] = sensor
    rows = []
    for sensor in current.sensors:
        periods = starts[sensor.name]
        for (start_ms, old), end_ms in zip(periods.items(), [*list(periods)[1:], ALL_TIME.end_ms], strict=True):
            flags = start_ms < span.end_ms and end_ms > span.start_ms, bool(old and not have_same_encoding(old, sensor))
            encoding = (describe_encoding(old), *get_sensor_conversion(old), old.cumulative) if old else [None] * 4
            rows.append((sensor.name, start_ms, *flags, *encoding))
    return pl.DataFrame(rows, _PERIODS, orient="row").sort("start")
