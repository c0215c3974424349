"""The springs or summers used by the forecast, irrigation and lawn drills, from synthetic or recorded weather."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from ...pipeline.errors import HeadlandError
from ...pipeline.model.times import DAY_S, HOUR_S, to_datetime
from ...pipeline.text import format_count
from ...producers.simulation.farm.beds import IRRIGATION_HOUR
from ...producers.simulation.farm.record import WeatherRecord
from ...producers.simulation.farm.settings import FarmSettings
from ...producers.simulation.farm.world import WeatherGenerator
from ...producers.simulation.prng import derive_keys

DEFAULT_YEAR_COUNT, LAST_SYNTHETIC_YEAR = 10, 2025


class Season(NamedTuple):
    name: str
    start_month: int  # in the northern hemisphere; six months later in the southern
    start_day: int
    day_count: int


SPRING, SUMMER = Season("spring", 3, 15, 77), Season("summer", 5, 15, 120)


class WeatherSource(NamedTuple):
    path: Path | None = None  # None selects the synthetic climate
    latitude: float = 41.0  # coordinates in the file take precedence
    longitude: float = -90.0
    timezone: str | None = None
    seed: int = 1


@dataclass(frozen=True)
class Seasons:
    season: Season
    starts_s: np.ndarray  # one per year, rounded to the hour nearest dawn
    settings: FarmSettings
    record: WeatherRecord | None
    seed: int

    @classmethod
    def from_source(
        cls, source: WeatherSource, season: Season, year_count: int | None = None, last_year: int | None = None
    ) -> Self:
        """Select the latest `year_count` complete seasons up to `last_year`, by default at most ten."""
        settings = FarmSettings(latitude=source.latitude, longitude=source.longitude, beds=())
        record = source.path and WeatherRecord(source.path, source.latitude, source.longitude, source.timezone)
        site = record or settings
        max_year = to_datetime(record.days.recorded_days[-1] * DAY_S).year if record else LAST_SYNTHETIC_YEAR
        last_year = last_year or max_year
        month = season.start_month + 6 * (site.latitude < 0)
        dawn_s = round(IRRIGATION_HOUR - site.longitude / 15) * HOUR_S
        dates = (datetime(year, month, season.start_day, tzinfo=UTC) for year in range(1800, last_year + 1))
        starts_s = [date.timestamp() + dawn_s for date in dates]
        if record:
            span_s = season.day_count * DAY_S
            starts_s = [start_s for start_s in starts_s if not record.find_coverage_error(start_s, start_s + span_s)]
            if len(starts_s) < (year_count or 1):
                available = f"{format_count(len(starts_s), f'complete {season.name}')} up to {last_year}"
                raise HeadlandError(f"{source.path}: the file has {available}, but the drill needs {year_count or 1}")
        return cls(season, np.array(starts_s[-(year_count or DEFAULT_YEAR_COUNT) :]), settings, record, source.seed)

    def __getitem__(self, indices: slice) -> Self:
        return replace(self, starts_s=self.starts_s[indices])

    @property
    def years(self) -> list[int]:
        return [to_datetime(start_s).year for start_s in self.starts_s]

    def make_generator(self) -> WeatherGenerator:
        return WeatherGenerator(self.settings, derive_keys(self.seed, self.settings.list_farm_names()), self.record)

    def sample_weather(self, tick_s: float) -> np.ndarray:
        """Return `WEATHER` records with shape (day, tick, season)."""
        generator, offsets_s = self.make_generator(), tick_s * np.arange(1, self.season.day_count * DAY_S / tick_s + 1)
        weather = np.concatenate([generator.sample(start_s + offsets_s, tick_s) for start_s in self.starts_s], axis=1)
        return weather.reshape(self.season.day_count, -1, len(self.starts_s))

    def format_summary(self) -> str:
        years, source = self.years, self.record.path.name if self.record else f"the climate of seed {self.seed}"
        if len(years) == 1:
            return f"The {self.season.name} of {years[0]}, from {source}"
        return f"{len(years)} {self.season.name}s from {years[0]} to {years[-1]}, from {source}"

    def to_dict(self) -> dict[str, Any]:
        path, notes = (str(self.record.path), self.record.notes) if self.record else (None, [])
        return {"weather": path, "notes": notes, "seed": self.seed, "years": self.years}
