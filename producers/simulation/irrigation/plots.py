"""One bed, replicated for each irrigation schedule and summer, so that only irrigation and weather differ."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....pipeline.model.times import DAY_S
from ..farm.beds import IRRIGATION_MM_PER_H, advance_soil, make_beds
from ..farm.sensors import fill_readings, iter_mounts, make_instruments
from ..farm.settings import Bed, FarmSettings
from ..farm.soil import SoilHistory
from ..farm.world import Conditions
from ..prng import derive_keys


class IrrigationSchedule(NamedTuple):
    doses_mm: np.ndarray  # indexed by [day, summer]
    probe_threshold: float = np.inf  # a dose is applied only if the probe reads below this
    mm_per_h: float = IRRIGATION_MM_PER_H
    duty: float = 1.0  # duty cycle: the fraction of each hour in which water flows


class Plots:
    """`weather` is indexed by [day, tick, summer], and the per-plot arrays by [schedule, summer]."""

    def __init__(self, bed: Bed, schedules: Sequence[IrrigationSchedule], weather: np.ndarray, seed: int) -> None:
        self._weather, self._tick_s = weather, DAY_S / weather.shape[1]
        self.shape = len(schedules), weather.shape[2]
        self._doses_mm = np.stack([schedule.doses_mm for schedule in schedules], axis=1)
        self._thresholds = np.array([[schedule.probe_threshold] for schedule in schedules])
        keys = derive_keys(seed, ["plot"]).repeat(self.shape[0] * self.shape[1])
        self._beds, self._columns = make_beds([bed], keys)
        self._columns["catch_ratio"], self._columns["temperature_c"] = 1, weather["air_c"][:7].mean()
        for name in ("mm_per_h", "duty"):
            self._beds[name] = np.repeat([[getattr(schedule, name)] for schedule in schedules], self.shape[1], axis=0)
        metered = bed.model_copy(update={"irrigation_mm": 1.0})
        self.mounts = list(iter_mounts(FarmSettings(station=("air_temperature", "rain"), beds=(metered,))))
        self.probe_index = next(index for index, mount in enumerate(self.mounts) if mount.depth_m)
        self._instruments = make_instruments(self.mounts, keys)
        self.column = self._columns[:, 0].reshape(self.shape)  # the column that contains the probe
        self.applied_mm = np.zeros(self.shape)
        self.last_probe_reading = np.full(self.shape, np.inf)  # the last reading; the bed starts at field capacity

    def get_probe_reading(self, available: float, layer: int) -> float:
        """Return the probe's reading at the fraction `available` of available water, as in an in-situ calibration."""
        column, instrument = self.column[0, 0], self._instruments[0, self.probe_index]
        moisture = column["wilting_point"][layer] + available / column["per_available"][layer]
        return float(instrument["gain"] * moisture + instrument["offset"])

    def compute_due_mm(self, day: int) -> np.ndarray:
        return self._doses_mm[day] * ((self.last_probe_reading < self._thresholds) | np.isinf(self._thresholds))

    def simulate_day(self, day: int, doses_mm: np.ndarray) -> tuple[SoilHistory, np.ndarray]:
        """Irrigate from dawn and simulate `day`. Return the soil history and the readings by [tick, plot, mount]."""
        weather = np.tile(self._weather[day], (1, self.shape[0]))
        self._beds["pending_mm"] = doses_mm.reshape(-1, 1)
        soil = advance_soil(self._beds, self._columns, weather, self._tick_s)
        self.applied_mm += soil.irrigation_mm.sum(axis=0).reshape(self.shape)
        exposures = [mount.get_exposure(Conditions(weather, soil, {})) for mount in self.mounts]
        true_values, sensor_c = (np.stack(arrays, axis=2) for arrays in zip(*exposures, strict=True))
        readings = np.empty_like(true_values)
        fill_readings(self._instruments, day * len(weather) + np.arange(len(weather)), true_values, sensor_c, readings)
        self.last_probe_reading = readings[-1, :, self.probe_index].reshape(self.shape).copy()
        return soil, readings

    def compute_totals(self) -> dict[str, np.ndarray]:
        """Return each schedule's totals, averaged over summers. `stress` is the unmet fraction of crop demand."""
        column = self.column
        totals = {name: column[name] for name in ("drained_mm", "run_off_mm", "transpired_mm")}
        totals["off_leaves_mm"] = column["evaporated_mm"] - column["transpired_mm"]
        totals["stress"] = column["unmet_mm"] / np.maximum(column["unmet_mm"] + column["evaporated_mm"], 1e-9)
        means = {name: total.mean(axis=1) for name, total in {"applied_mm": self.applied_mm, **totals}.items()}
        return means | {"worst_stress": totals["stress"].max(axis=1)}
