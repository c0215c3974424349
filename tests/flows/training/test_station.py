"""Training must compute what the engine computes."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from headland.detectors.checks.station import DETECTOR, load_networks
from headland.detectors.checks.station.records import AIR, CHANNEL_COUNT, FAULT_LOGIT, HIDDEN_SIZE
from headland.detectors.checks.station.tuning import QUANTITIES
from headland.detectors.engine import Engine
from headland.detectors.engine.farm_state import FarmState
from headland.flows.training.station_examples import compute_station_features, sample_example
from headland.flows.training.station_sites import simulate_station
from headland.pipeline.catalog import Sensor
from headland.pipeline.model.records import LIVE, as_observations
from headland.pipeline.notices import FarmCatalog

optimizer = pytest.importorskip("headland.flows.training.optimizer", reason="needs the `train` extra")


@pytest.fixture(scope="module")
def station():
    return simulate_station(np.random.default_rng(1))


def test_training_features_and_networks_reproduce_the_engine_outputs(station):
    start = -station.first_hour % 6 + 150 * 24
    hours = station.first_hour + start + np.arange(20 * 24 + 1)  # the last reading completes the last block
    values = station.values[:, start : start + len(hours)]
    sensors = [
        Sensor(quantity.label, quantity, quantity.unit, latitude=station.latitude, longitude=0)
        for quantity in QUANTITIES
    ]
    table = pl.DataFrame(values.T.astype(float), [sensor.name for sensor in sensors], orient="row")
    table = table.with_columns(time=pl.Series([datetime.fromtimestamp(3600 * int(hour), UTC) for hour in hours]))
    readings = table.unpivot(index="time", variable_name="sensor").sort("time").with_columns(farm=pl.lit("farm"))
    engine = Engine([DETECTOR])
    engine.apply(FarmCatalog(run=LIVE, farm="farm", sensors=tuple(sensors)))
    assert not engine.assess(as_observations(readings)).findings
    state = FarmState.from_bytes(engine.save((LIVE, "farm")))

    window = station._replace(first_hour=int(hours[0]), values=values[:, :-1].copy())
    for channel, sensor in enumerate(sensors):
        features = compute_station_features(window, channel, 80)
        parameters = {
            name: (layers[channel, :-1], layers[channel, -1]) for name, layers in load_networks()._asdict().items()
        }
        expected, _ = optimizer.run_network(parameters, features[:, None], np.zeros((1, HIDDEN_SIZE), np.float32))
        actual = state.detector_states[DETECTOR.name].states["outputs"][state.find_position(sensor.name)]
        np.testing.assert_allclose(actual, expected[-1, 0], atol=1e-3)


@pytest.mark.parametrize("channel", range(CHANNEL_COUNT))
def test_examples_are_seeded_and_include_faults_that_end(station, channel):
    def sample_labels():
        rng = np.random.default_rng(1)
        return np.array(
            [row.targets[:, FAULT_LOGIT] for _ in range(60) if (row := sample_example(rng, station, channel))]
        )

    labels = sample_labels()
    if channel == AIR:
        np.testing.assert_array_equal(labels, sample_labels())
    outcomes = {(bool((row == 1).any()), row[-1]) for row in labels if not np.isnan(row[-1])}
    assert outcomes == {(False, 0), (True, 0), (True, 1)}
