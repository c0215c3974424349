"""What a thermometer learns about its site, and how that changes its outlook."""

import numpy as np
import pytest
from frost_series import make_air, make_hours, make_stream

from headland.detectors.checks.frost import DETECTOR
from headland.detectors.checks.frost.climatology import DROP_7H, WIND
from headland.detectors.engine import Engine
from headland.detectors.engine.farm_state import FarmState
from headland.pipeline.model.records import LIVE

TIMES_H = make_hours(3600, 60)


def compute_climatology(air):
    catalog, observations = make_stream(TIMES_H, air=air)
    engine = Engine([DETECTOR])
    engine.apply(catalog)
    engine.assess(observations)
    return FarmState.from_bytes(engine.save((LIVE, "farm"))).detector_states["frost"].states[0]["climatology"]


def test_usual_drop_is_learned_by_hour_and_missing_sensor_stays_unknown():
    climatology = compute_climatology(make_air(TIMES_H, 5, 5))
    # make_air falls from 12 °C above its minimum at 15:00 to 4.07 °C at 22:00, and rises by 1.7 °C from 06:00 to 07:00.
    assert climatology["hourly_means"][[15, 6], DROP_7H] == pytest.approx([7.93, -1.71], abs=0.01)
    assert not climatology["hourly_counts"][:, WIND].any()


@pytest.mark.parametrize("resolution_c", [0.1, 0.5, 1.0])
def test_resolution_is_estimated_from_hourly_changes(resolution_c):
    air = make_air(TIMES_H, 5, 5) / 3 + np.random.default_rng(1).normal(0, 0.3, len(TIMES_H))
    climatology = compute_climatology(np.round(air / resolution_c) * resolution_c)
    assert climatology["resolution_c"] == pytest.approx(resolution_c, abs=0.09)
