"""Training must compute what the engine computes."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from headland.detectors.checks.soil import DETECTOR, load_network
from headland.detectors.checks.soil.records import FAULT_LOGIT, HIDDEN_SIZE
from headland.detectors.engine import Engine
from headland.detectors.engine.farm_state import FarmState
from headland.flows.training.sites import simulate_site
from headland.flows.training.soil_augmentation import list_probes
from headland.flows.training.soil_examples import compute_site_features, sample_example
from headland.pipeline.model.records import LIVE, as_observations
from headland.pipeline.notices import FarmCatalog

optimizer = pytest.importorskip("headland.flows.training.optimizer", reason="needs the `train` extra")


@pytest.fixture(scope="module")
def site():
    return simulate_site(1, DETECTOR.quantities)


def test_training_features_and_network_reproduce_the_engine_outputs(site):
    start = -site.first_hour % 6 + 150 * 24
    hours = site.first_hour + start + np.arange(20 * 24 + 1)  # the last reading completes the last block
    values = site.values[:, start : start + len(hours)]
    table = pl.DataFrame(values.T.astype(float), [sensor.name for sensor in site.sensors], orient="row")
    table = table.with_columns(time=pl.Series([datetime.fromtimestamp(3600 * int(hour), UTC) for hour in hours]))
    readings = table.unpivot(index="time", variable_name="sensor").sort("time").with_columns(farm=pl.lit("farm"))
    engine = Engine([DETECTOR])
    engine.apply(FarmCatalog(run=LIVE, farm="farm", sensors=tuple(site.sensors)))
    assert not engine.assess(as_observations(readings)).findings
    state, probe = FarmState.from_bytes(engine.save((LIVE, "farm"))), list_probes(site.sensors)[0]
    actual = state.detector_states[DETECTOR.name].states["outputs"][state.find_position(site.sensors[probe].name)]

    features = compute_site_features(site._replace(first_hour=int(hours[0]), values=values[:, :-1].copy()), probe, 80)
    parameters = {name: (layer[:-1], layer[-1]) for name, layer in load_network()._asdict().items()}
    expected, _ = optimizer.run_network(parameters, features[:, None], np.zeros((1, HIDDEN_SIZE), np.float32))
    np.testing.assert_allclose(actual, expected[-1, 0], atol=1e-3)


def test_examples_are_seeded_and_include_faults_that_end(site):
    def sample_labels():
        rng = np.random.default_rng(1)
        return np.array([row.targets[:, FAULT_LOGIT] for _ in range(60) if (row := sample_example(rng, site))])

    labels = sample_labels()
    np.testing.assert_array_equal(labels, sample_labels())
    outcomes = {(bool((row == 1).any()), row[-1]) for row in labels if not np.isnan(row[-1])}
    assert outcomes == {(False, 0), (True, 0), (True, 1)}
