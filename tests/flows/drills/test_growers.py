import json

import numpy as np
import pytest
from typer.testing import CliRunner

from headland.flows.cli import app
from headland.flows.drills.forecast import score_watch
from headland.flows.drills.seasons import SPRING, SUMMER, Seasons, WeatherSource
from headland.pipeline.errors import HeadlandError


@pytest.fixture
def run_drill(tmp_path, shared):
    def run_command(name, *options):
        weather = shared / "data/weather/champion_climate.txt.gz"
        arguments = ["drill", name, "--weather", str(weather), "--out", str(tmp_path), "--json", *options]
        invocation = CliRunner().invoke(app, arguments, catch_exceptions=False)
        result = json.loads(invocation.stdout)
        assert invocation.exit_code == (0 if result["holds"] else 3)
        assert (tmp_path / "report.html").read_text().count("<headland-chart") >= 3
        for key, value in result.items():
            if isinstance(value, list) and value and isinstance(value[0], dict):  # index each table by its first column
                result[key] = {next(iter(row.values())): row for row in value}
        return result

    return run_command


def test_score_watch_counts_misses_at_12_h_lead_and_false_episodes():
    true_c, is_active = np.full(300, 5.0), np.zeros(250, bool)
    true_c[[30, 31, 33, 102]] = -1  # two nights
    is_active[18:20] = is_active[91:105] = is_active[200:210] = True  # on time, 1 h late, and a false episode
    assert score_watch(is_active, true_c, 12) == (2, 1, 1, 26, 250)


def test_forecast_error_grows_with_lead_and_margin_reduces_misses(run_drill):
    result = run_drill("forecast", "--years", "2", "--bias", "1.5")
    errors, watches = list(result["errors"].values()), result["watches"]
    assert (result["holds"], result["years"]) == (True, [2017, 2018])
    assert errors[0]["bias_c"] == pytest.approx(1.5, abs=0.5)
    assert errors[0]["rms_error_c"] < errors[2]["rms_error_c"] < errors[4]["rms_error_c"]
    no_margin, wide_margin = watches["forecast of 0 °C or less"], watches["forecast of 3 °C or less"]
    assert no_margin["missed"] > wide_margin["missed"]
    assert no_margin["time_on_watch"] < wide_margin["time_on_watch"]
    assert watches["Headland, with the forecast"]["missed"] < watches["Headland, station alone"]["missed"]


def test_probe_rule_saves_water_and_detectors_limit_drift_cost(run_drill):
    result = run_drill("irrigation", "--years", "4", "--pyfao56")
    rules, drift = result["rules"], result["drift"]
    assert (len(rules), result["scored_on"]) == (10, [2016, 2018])
    assert rules["no watering (control)"]["stress"] > 0.2 > rules["timer"]["stress"]
    assert rules["soil probe"]["drained_mm"] < rules["timer"]["drained_mm"]
    assert rules["pyfao56"]["stress"] < 0.01
    assert drift["reads ever wetter"]["stress"] > 1.5 * drift["reads ever wetter, with detectors"]["stress"]
    assert drift["reads ever drier"]["applied_mm"] > drift["reads ever drier, with detectors"]["applied_mm"]


def test_low_application_rate_reduces_runoff_and_sensors_save_water(run_drill):
    result = run_drill("lawn", "--years", "1")
    silt_loam, layered, timer = result["silt_loam"], result["layered"], "spray on a timer"
    assert result["holds"]
    assert layered[timer]["run_off_mm"] > 3 * silt_loam[timer]["run_off_mm"]
    rain_runoff_mm = layered["no watering (control)"]["run_off_mm"]
    for system in ("cycle and soak", "rotary nozzles"):
        assert layered[system]["applied_mm"] == pytest.approx(layered[timer]["applied_mm"])
        assert layered[system]["run_off_mm"] - rain_runoff_mm < (layered[timer]["run_off_mm"] - rain_runoff_mm) / 2
    for system in ("rain sensor", "bypass soil sensor", "on-demand soil sensor", "weather adjustment"):
        assert 0 < silt_loam[system]["applied_mm"] < silt_loam[timer]["applied_mm"]


def test_seasons_follow_hemisphere_and_short_weather_file_is_rejected(shared):
    south = Seasons.from_source(WeatherSource(latitude=-35), SUMMER, 1).sample_weather(3600.0)
    assert south["air_c"].mean() > 18
    with pytest.raises(HeadlandError, match=r"has 1\d complete springs up to 2017, but the drill needs 30"):
        Seasons.from_source(WeatherSource(shared / "data/weather/KS_Manhattan_6_SSW.csv"), SPRING, 30)
