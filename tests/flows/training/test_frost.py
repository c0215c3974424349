"""Frost training computes what the engine computes, and yields a model that generalizes."""

import numpy as np
import polars as pl
import pytest
from frost_series import START, assess_frost, make_air, make_hours

from headland.detectors.checks.frost.features import FEATURE_COUNT
from headland.detectors.checks.frost.model import HORIZONS_H, MEDIAN, Workspace, load_model, predict_drops
from headland.detectors.checks.frost.thermometer import THERMOMETER
from headland.flows.drills.frost import FrostDrill
from headland.flows.training.frost_examples import build_rows, compute_true_drops_c, generate_examples, replay_features
from headland.flows.training.frost_stations import Station, load_reference_years, load_wide_panel

training = pytest.importorskip("headland.flows.training.frost", reason="needs the `train` extra")


def make_station(air_c, dew_c=np.nan, wind_ms=np.nan):
    values = np.column_stack(np.broadcast_arrays(air_c, dew_c, wind_ms))
    return Station("test", 45.0, 0.0, int(START.timestamp() // 3600), values)


def test_target_drop_is_limited_to_the_night():
    drops_c = compute_true_drops_c(make_station(-np.arange(72.0)))  # the air falls by 1 °C/h
    assert drops_c[18].tolist() == [min(horizon, 16) for horizon in HORIZONS_H]  # 18:00 is 16 h from the end
    assert drops_c[12].tolist() == [min(max(horizon, 3), 22) for horizon in HORIZONS_H]  # noon is 3 h from the start
    assert np.isnan(drops_c[66]).all()


def test_training_features_reproduce_the_engine_outlook():
    times_h, rng = make_hours(3600), np.random.default_rng(1)
    air = make_air(times_h) + rng.normal(0, 0.3, len(times_h))
    dew = np.where(rng.random(len(times_h)) < 0.2, np.nan, air - rng.uniform(0, 5, len(times_h)))
    wind, index = rng.uniform(0, 4, len(times_h)), 6 * 24 + 18
    features, workspace = np.empty((1, FEATURE_COUNT), np.float32), Workspace.allocate(load_model())
    rows = build_rows(make_station(air, dew, wind))
    replay_features(np.zeros(1, THERMOMETER), rows, (45.0, 0.0), np.array([index]), features)
    workspace.features[:] = features[0]
    predict_drops(load_model(), workspace)
    expected_c = air[index] - workspace.drops_c.reshape(len(HORIZONS_H), -1)[-1, MEDIAN]
    outlook = assess_frost(times_h, air=air, dew=dew, wind=wind).frost
    assert outlook["predicted_minimum_c"][index] == pytest.approx(expected_c, abs=1e-3)


def test_reference_year_is_loaded_with_location_and_dew_point(tmp_path):
    row = "12 1 1 1 1 8 230 4.5 6.5 993.6 4.3 100 2 0 0 1 320 -334 9\n"
    (tmp_path / "TRY2010_12_Jahr.dat").write_text(f"Lage: 49°30'N <- B.   8°33'O <- L.  96 Meter\n***\n{row * 2}")
    [station] = load_reference_years(tmp_path)
    assert (station.latitude, station.longitude) == pytest.approx((49.5, 8.55))
    assert station.values == pytest.approx(np.array([[6.5, 6.5, 4.5]] * 2))


def test_short_fit_on_one_station_generalizes_to_another(shared, tmp_path):
    panel = pl.read_parquet(shared / "exam/data/frost_panel.parquet")
    panel.filter(pl.col("farm").is_in(["little-rock", "omaha"])).write_parquet(tmp_path / "panel.parquet")
    little_rock, omaha = load_wide_panel(tmp_path / "panel.parquet")
    examples = generate_examples(omaha, 3, np.random.default_rng(1))
    model = training.fit_model(examples, np.arange(len(examples.drops_c)), step_count=300, seed=1)
    assert [array.shape for array in model] == [array.shape for array in load_model()]
    drill = FrostDrill()
    training.score_model(drill, model, [little_rock])
    model_alarm, *_, threshold_alarm = drill.to_dict()["alarms"]
    assert model_alarm["warned_3h_ahead"] > 0.9
    assert model_alarm["false_nights_per_100_frosts"] < threshold_alarm["false_nights_per_100_frosts"] / 2
