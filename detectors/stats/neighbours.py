"""Selects reference sensors from a farm's catalog. A sensor is identified by its position in the farm."""

import heapq

from ...pipeline.catalog import Sensor
from ...pipeline.kernels import kernel
from ...pipeline.model.quantities import Quantity
from ..api import Batch, Message
from ..sensor_index import SensorIndex

NO_SENSOR = -1
DEPTH_TOLERANCE = 0.3  # as a fraction of the greater depth
DEFAULT_DEPTH_M = 0.15


def get_depth_m(sensor: Sensor) -> float:
    return DEFAULT_DEPTH_M if sensor.depth_m is None else sensor.depth_m


def is_same_depth(sensor: Sensor, other: Sensor) -> bool:
    depth_m, other_depth_m = get_depth_m(sensor), get_depth_m(other)
    return abs(depth_m - other_depth_m) <= DEPTH_TOLERANCE * max(depth_m, other_depth_m)


def pad_positions(positions: list[int], count: int) -> list[int]:
    return positions + [NO_SENSOR] * (count - len(positions))


def find_nearest(sensor: Sensor, farm_sensors: SensorIndex, quantity: Quantity, count: int) -> list[int]:
    """Return `count` padded positions of other `quantity` sensors at the same or an unknown depth, by feature first."""
    ranked = (
        (other.feature != sensor.feature, abs((other.depth_m or 0) - (sensor.depth_m or 0)), position)
        for position, other in farm_sensors.list_candidates(sensor, quantity)
        if other.name != sensor.name and (None in (sensor.depth_m, other.depth_m) or is_same_depth(sensor, other))
    )
    return pad_positions([position for *_, position in heapq.nsmallest(count, ranked)], count)


def find_colocated(sensor: Sensor, farm_sensors: SensorIndex, quantity: Quantity) -> int:
    """Return the position of a `quantity` sensor on the same feature, or NO_SENSOR."""
    (position,) = find_nearest(sensor, farm_sensors, quantity, 1)
    return position if position != NO_SENSOR and farm_sensors[position].feature == sensor.feature else NO_SENSOR


def find_by_depth(sensor: Sensor, farm_sensors: SensorIndex, quantity: Quantity) -> int:
    """Return the position of the `quantity` sensor that best matches in depth, then in feature, or NO_SENSOR."""
    depth_m = get_depth_m(sensor)
    ranked = (
        (not is_same_depth(sensor, other), other.feature != sensor.feature, abs(get_depth_m(other) - depth_m), position)
        for position, other in farm_sensors.list_candidates(sensor, quantity)
    )
    return min(ranked, default=(NO_SENSOR,))[-1]


@kernel
def get_state_index(batch: Batch, message: Message, position: int) -> int:
    """Return the index in `batch.states` of the sensor at `position`, or -1 for NO_SENSOR or an unwatched sensor."""
    return batch.watches[batch.farms[message.farm].first_slot + position].place if position >= 0 else -1
