import numpy as np
import polars as pl
import pytest

from headland.pipeline.model.times import DAY_S, HOUR_S
from headland.pipeline.notices import Forecast
from headland.producers.simulation.farm.fleet import Fleet
from headland.producers.simulation.farm.forecasts import Forecaster
from headland.producers.simulation.farm.settings import FarmSettings, ForecastSettings
from headland.producers.simulation.farm.world import WeatherGenerator
from headland.producers.simulation.prng import derive_keys

JUNE_S = 1_780_272_000.0


def make_forecaster(**settings):
    return Forecaster(ForecastSettings(**settings), WeatherGenerator(FarmSettings(), derive_keys(1, "abcdefgh")))


def compute_errors_c(**settings):
    issues_s = JUNE_S + DAY_S * np.arange(150)
    true_c = make_forecaster(error_c=0, error_growth_c_per_day=0).predict_air_c(issues_s)
    return make_forecaster(**settings).predict_air_c(issues_s) - true_c


def test_error_matches_the_configured_value_at_each_lead_time():
    errors = compute_errors_c(error_c=1, error_growth_c_per_day=1, bias_c=2)
    assert errors.mean() == pytest.approx(2, abs=0.15)
    by_day = [errors[..., 24 * day : 24 * day + 24].std() for day in range(2)]
    assert by_day == pytest.approx([1.5, 2.5], rel=0.1)


def test_members_share_the_run_error_and_spread_around_it():
    single, ensemble = compute_errors_c(), compute_errors_c(members=20)
    assert ensemble.mean(axis=2) == pytest.approx(single[:, :, 0])
    assert ensemble.std(axis=2).mean() == pytest.approx(single.std(), rel=0.1)


def test_rain_forecasts_are_unbiased_and_lose_skill_with_lead_time():
    true_mm = np.random.default_rng(1).exponential(8, (2000, 8)) * (np.random.default_rng(2).random((2000, 8)) < 0.3)
    today, later = (make_forecaster().predict_rain_mm(true_mm, np.arange(2000)[:, np.newaxis], lead) for lead in (0, 4))
    assert (today.mean(), later.mean()) == pytest.approx([true_mm.mean()] * 2, rel=0.06)
    skill = [np.corrcoef(true_mm.ravel(), forecast_mm.ravel())[0, 1] for forecast_mm in (today, later)]
    assert 0.8 > skill[0] > skill[1] + 0.15 > 0.3


@pytest.mark.parametrize("readings_per_batch", [700, 250_000])
def test_notice_directly_precedes_the_observations_at_its_issue_time(readings_per_batch):
    fleet = Fleet(FarmSettings(count=2), 1, JUNE_S, HOUR_S)
    batches = [chunk.to_observations("a") for chunk in fleet.iter_chunks(48, (), readings_per_batch)]
    forecaster = Forecaster(ForecastSettings(every_h=12), fleet.weather_generator)
    stream = list(forecaster.merge_into(batches, JUNE_S, list(fleet.catalog), "a"))
    assert pl.concat(item for item in stream if isinstance(item, pl.DataFrame)).equals(pl.concat(batches))
    notices = [(index, item) for index, item in enumerate(stream) if isinstance(item, Forecast)]
    assert len(notices) == 2 * 4
    assert all(stream[index + 1]["time"][0] == item.issued for index, item in notices[1::2])
