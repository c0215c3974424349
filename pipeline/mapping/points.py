"""Points of InfluxDB's data model, as line protocol and Telegraf's JSON carry them."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from ..codecs.values import parse_value
from .upload import DecodedUpload, Reading


class PointMerger:
    """Merges each farm's points of one instant into an observation."""

    def __init__(self, upload: DecodedUpload, default_farm: str | None) -> None:
        """`default_farm` is for a point with no `farm` tag."""
        self._upload, self._default_farm = upload, default_farm
        self._readings = defaultdict[tuple[int, str], dict[str, Reading]](dict)  # by time and farm, then by sensor

    @property
    def observation_count(self) -> int:
        return len(self._readings)

    def add_point(self, name: str, tags: Mapping[str, str], fields: Mapping[str, Any], time_ms: int | None) -> None:
        """Every tag but `farm` and `unit` is part of a sensor's name, so that two series never become one sensor."""
        if not (farm := tags.get("farm") or self._default_farm):
            raise ValueError("the point has no `farm` tag, and nothing else names its farm")
        series = ".".join([name, *(tags[key] for key in sorted(tags) if key not in ("farm", "unit"))])
        readings = self._readings[round(self._upload.received_s * 1000) if time_ms is None else time_ms, farm]
        self._upload.has_untimed_point |= time_ms is None
        for key, field_value in fields.items():
            value, unit = _parse_field_value(field_value)
            if not math.isfinite(value):
                self._upload.ignored_count += 1
                continue
            sensor = series if key == "value" else f"{series}.{key}"
            readings[sensor] = {"sensor": sensor, "value": value}
            if unit := unit or tags.get("unit"):
                readings[sensor]["unit"] = unit

    def flush_observations(self) -> None:
        for (time_ms, farm), readings in sorted(self._readings.items()):
            try:
                self._upload.add_observation(farm, time_ms, list(readings.values()))
            except ValueError as error:
                self._upload.errors.append(f"farm {farm!r:.60}: {error}")


def _parse_field_value(value: Any) -> tuple[float, str | None]:
    """Return the number and any unit in it. A boolean is 1 or 0, and a value that holds no number is NaN."""
    try:
        return parse_value(float(value) if isinstance(value, bool) else value)
    except ValueError:
        return math.nan, None
