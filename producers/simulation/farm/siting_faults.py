"""Siting faults: a sensor that is moved, pulled out, swapped or unshaded measures the wrong thing accurately."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ....pipeline.catalog import Sensor
from ....pipeline.model.quantities import Quantity
from ..faults import SITING_KINDS, Fault
from .sensors import Mount
from .world import Conditions

CHANNELS = ("vwc", "temp")
PROBE_GAIN_C_PER_W_M2 = 0.012
MOISTURE_IN_AIR = 0.02
FULL_SUN_W_M2 = 1000.0


def expand_fault(fault: Fault, sensors: Sequence[Sensor]) -> Iterator[Fault]:
    """Yield one fault per affected sensor: a stale feature's sensors, or both channels of each displaced probe."""
    if fault.kind == "stale":
        channels = (
            sensor for sensor in sensors if sensor.quantity is not Quantity.BATTERY_VOLTAGE
        )  # the console's own
        yield from (replace(fault, sensor=sensor) for sensor in channels if sensor.feature == fault.sensor.feature)
        return
    if fault.kind not in SITING_KINDS:
        yield fault
        return
    by_name = {sensor.name: sensor for sensor in sensors}
    for channel in CHANNELS:
        name = _get_channel_name(fault.sensor.name, channel)
        partner = fault.partner and _get_channel_name(fault.partner, channel)
        yield replace(fault, sensor=by_name[name], partner=partner)
        if partner:
            yield replace(fault, sensor=by_name[partner], partner=name)


def is_same_probe(sensor: str, other: str) -> bool:
    return _get_channel_name(sensor, "vwc") == _get_channel_name(other, "vwc")


def get_faulty_exposure(fault: Fault, mounts: Sequence[Mount], conditions: Conditions) -> tuple[np.ndarray, np.ndarray]:
    """Return `Mount.get_exposure` for the sensor's location under `fault`."""
    mount = next(mount for mount in mounts if mount.name == (fault.partner or fault.sensor.name))
    if fault.kind == "sun_heated":
        sensor_c = (
            mount.get_exposure(conditions)[0] + fault.effective_size * conditions.weather["solar_w_m2"] / FULL_SUN_W_M2
        )
        return sensor_c, sensor_c
    if fault.kind == "pulled":
        sensor_c = conditions.weather["air_c"] + PROBE_GAIN_C_PER_W_M2 * conditions.weather["solar_w_m2"]
        is_thermometer = mount.name == _get_channel_name(mount.name, "temp")
        return sensor_c if is_thermometer else np.full_like(sensor_c, MOISTURE_IN_AIR), sensor_c
    return mount._replace(depth_m=round((mount.depth_m or 0) + (fault.size or 0), 6)).get_exposure(conditions)


def _get_channel_name(name: str, channel: str) -> str:
    bed, _, letter = name.rsplit(".", 2)
    return f"{bed}.{channel}.{letter}"
