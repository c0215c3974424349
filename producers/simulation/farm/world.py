"""The ground truth of a fleet: weather, soil, tunnels, troughs and wells, advanced together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....pipeline.model.times import DAY_S, HOUR_S
from ..prng import sample_symmetric, split_keys
from .beds import MAX_STEP_S, advance_soil, make_beds
from .climate import SITE, compute_normal_c, generate_days
from .record import WeatherRecord
from .settings import FarmSettings
from .soil import SoilHistory
from .station import STATION_SIGNALS, compute_station_signal
from .stock_water import BED_AREA_M2, NOT_STUCK, TROUGH, VALVE_CLOSED_LEVEL_M, WELL, advance_troughs, advance_wells
from .tunnel import FILMS, TUNNEL, advance_tunnels
from .weather import generate_weather, get_day_range

SPIN_UP_DAYS = 14
TROUGH_SENSOR, WELL_SENSOR, TUNNEL_SENSOR = "trough.level", "well.level", "tunnel.air"


class Conditions(NamedTuple):
    weather: np.ndarray  # `WEATHER` records indexed by [tick, farm]
    soil: SoilHistory
    facilities: dict[
        str, np.ndarray
    ]  # name of a trough, well, tunnel or STATION_SIGNALS sensor -> true values by [tick, farm]


class StuckFloat(NamedTuple):
    """A period in which a trough's float valve is stuck."""

    farm: int
    start_s: float
    end_s: float
    opening: float  # of the valve, from 0 to 1


class DryLine(NamedTuple):
    """A period in which a bed's irrigation is logged but delivers no water."""

    farm: int
    bed: int
    start_s: float
    end_s: float


def make_sites(settings: FarmSettings, keys: np.ndarray) -> np.ndarray:
    """Return one `SITE` record per key. In a fleet, locations and climates vary randomly around `settings`."""
    sites = np.empty(len(keys), SITE)
    is_varied = settings.count > 1
    sites["key"] = split_keys(keys, "weather")
    max_offset = np.copysign(min(abs(settings.latitude), 3), settings.latitude)
    sites["latitude"] = np.round(settings.latitude + is_varied * (max_offset * sample_symmetric(keys, "latitude")), 4)
    longitude = settings.longitude + is_varied * 5 * sample_symmetric(keys, "longitude")
    sites["longitude"] = np.round(np.clip(longitude, -180, 180), 4)
    for name, value in settings.climate:
        half_range = 2.0 if name == "mean_c" else 0.2 * value
        sites[name] = value + is_varied * half_range * sample_symmetric(keys, name)
    return sites


class WeatherGenerator:
    """Random access to each farm's weather: generated from its climate, or from a `record` that all farms share."""

    def __init__(self, settings: FarmSettings, keys: np.ndarray, record: WeatherRecord | None = None) -> None:
        self.sites, self._record = make_sites(settings, keys), record
        self._span, self._days = range(0), np.empty(0)
        if record:
            self.sites["latitude"], self.sites["longitude"] = record.latitude, record.longitude

    def sample(self, times_s: np.ndarray, tick_s: float) -> np.ndarray:
        """Return `WEATHER` records indexed by [tick, farm]."""
        if self._record:
            return self._record.sample(times_s, tick_s)[:, np.newaxis].repeat(len(self.sites), axis=1)
        span = get_day_range(times_s)
        if span.start < self._span.start or span.stop > self._span.stop:
            self._span = range(span.start, span.stop + SPIN_UP_DAYS)
            self._days = generate_days(self.sites, self._span)
        days = self._days[:, span.start - self._span.start : span.stop - self._span.start]
        return generate_weather(self.sites, np.ascontiguousarray(days), times_s, tick_s)


class World:
    """One farm per key. `advance` takes consecutive ticks from `start_s`, in batches of any size."""

    def __init__(
        self,
        settings: FarmSettings,
        keys: np.ndarray,
        start_s: float,
        tick_s: float,
        record: WeatherRecord | None = None,
        stuck_floats: Sequence[StuckFloat] = (),
        dry_lines: Sequence[DryLine] = (),
    ) -> None:
        self._settings, self._tick_s, self._stuck_floats = settings, tick_s, stuck_floats
        self._keys, self._dry_lines = keys, dry_lines
        self._generator = WeatherGenerator(settings, keys, record)
        self.beds, self.columns = make_beds(settings.beds, keys)
        self.troughs, self.wells, self.tunnels = (np.zeros(len(keys), dtype) for dtype in (TROUGH, WELL, TUNNEL))
        if settings.trough:
            self.troughs["key"], self.troughs["head"] = split_keys(keys, "stock"), settings.trough.head
            self.troughs["level_m"] = VALVE_CLOSED_LEVEL_M
        if settings.tunnel:
            self.tunnels["transmittance"], self.tunnels["emissivity"] = FILMS[settings.tunnel.film]
        self.wells["water_table_m"] = 1 + 0.5 * sample_symmetric(keys, "water table")
        self._run_spin_up(start_s - tick_s, record)

    def advance(self, times_s: np.ndarray) -> Conditions:
        return self._advance(times_s, self._tick_s, MAX_STEP_S)

    def _advance(self, times_s: np.ndarray, tick_s: float, max_step_s: float) -> Conditions:
        weather, settings = self._generator.sample(times_s, tick_s), self._settings
        is_dry = np.zeros((len(times_s), *self.beds.shape), bool)
        for line in self._dry_lines:
            is_dry[(line.start_s <= times_s) & (times_s < line.end_s), line.farm, line.bed] = True
        soil = advance_soil(self.beds, self.columns, weather, tick_s, max_step_s, is_dry)
        signals = (name for label, name in STATION_SIGNALS.items() if label in settings.station)
        facilities = {name: compute_station_signal(name, self._keys, times_s, weather) for name in signals}
        supplied_m3 = np.zeros(weather.shape)
        if settings.tunnel:
            facilities[TUNNEL_SENSOR] = np.empty(weather.shape)
            advance_tunnels(self.tunnels, weather, tick_s, facilities[TUNNEL_SENSOR])
        if settings.trough:
            facilities[TROUGH_SENSOR] = level_m = np.empty(weather.shape)
            stuck_opening = np.full(weather.shape, NOT_STUCK)
            for stuck in self._stuck_floats:
                stuck_opening[(stuck.start_s <= times_s) & (times_s < stuck.end_s), stuck.farm] = stuck.opening
            advance_troughs(self.troughs, weather, times_s, tick_s, stuck_opening, level_m, supplied_m3)
        if settings.well:
            facilities[WELL_SENSOR] = np.empty(weather.shape)
            pumped_m3 = supplied_m3 + soil.irrigation_mm.sum(axis=2) * BED_AREA_M2 / 1000
            advance_wells(self.wells, soil.drainage_mm, pumped_m3, tick_s, facilities[WELL_SENSOR])
        return Conditions(weather, soil, facilities)

    def _run_spin_up(self, end_s: float, record: WeatherRecord | None) -> None:
        """Simulate the `SPIN_UP_DAYS` before `end_s`, so that a run does not start from uniform soil layers."""
        start_s = end_s - SPIN_UP_DAYS * DAY_S
        mean_c = record.get_seasonal_mean_c(start_s) if record else compute_normal_c(self._generator.sites, start_s)
        self.columns["temperature_c"] = np.reshape(mean_c, (-1, 1, 1))
        self.tunnels["air_c"] = self.tunnels["soil_c"] = mean_c
        for day in range(SPIN_UP_DAYS):
            self._advance(start_s + day * DAY_S + HOUR_S * np.arange(1, 25), HOUR_S, HOUR_S)
