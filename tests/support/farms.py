"""Simulated farms with faults of every kind, for tests of the engine and the pipeline."""

from itertools import pairwise

import polars as pl

from headland.flows.assess import Outcome, assess_stream
from headland.flows.scenario import Scenario
from headland.flows.simulation import Simulation
from headland.pipeline.results.writer import ResultsWriter

FAULTS = [
    {"at": "3d", "sensor": "bed1.vwc.a", "kind": "drift", "size": 0.05},
    {"at": "3d", "sensor": "bed2.vwc.b", "kind": "bias", "size": -0.08},
    {"at": "2d", "sensor": "bed1.temp.a", "kind": "stuck"},
    {"at": "4d", "sensor": "bed2.vwc.c", "kind": "noise", "size": 0.03, "lasts": "1d"},
    {"at": "5d", "sensor": "bed3.vwc.c", "kind": "spike", "size": 0.08},
    {"at": "3d", "sensor": "bed3.temp.c", "kind": "rail", "size": -127, "lasts": "1d"},
    {"at": "4d", "sensor": "station.wind", "kind": "dead", "lasts": "1d"},
]


def make_faulty_fleet(run, count=1, days=8, tick="30min", name="farm", seed=3, more_faults=(), **settings):
    """Return the farms' catalogs and observations. The simulation starts in March, so it includes frosts."""
    settings |= {"name": name, "count": count}
    scenario = Scenario.model_validate(
        {"name": "test", "description": "", "plant": "farm", "settings": settings, "faults": [*FAULTS, *more_faults]}
        | {"seed": seed, "start": "2026-03-05T00:00:00Z", "duration": f"{days}d", "tick": tick}
    )
    stream = list(Simulation(scenario).stream(run))
    observations = pl.concat(item for item in stream if isinstance(item, pl.DataFrame))
    return [item for item in stream if not isinstance(item, pl.DataFrame)], renumber_messages(observations)


def renumber_messages(observations):
    return observations.with_columns(message=pl.struct("message", "farm", "time").rle_id())


def split_batches(observations, message_numbers):
    """Split `observations` before each of `message_numbers`."""
    starts = observations["message"].to_numpy().searchsorted(sorted(message_numbers)).tolist()
    return [observations[start:end] for start, end in pairwise([0, *starts, observations.height])]


def assess_in_process(stream, detectors=None):
    with ResultsWriter() as results:
        assess_stream(stream, results, detectors)
        return Outcome.from_results(results)


def assert_outcomes_equal(actual, expected):
    assert actual.findings == expected.findings
    order = ["farm", "sensor", "time"]
    assert actual.readings.sort(order).equals(expected.readings.sort(order))
    assert actual.frost.sort(order).equals(expected.frost.sort(order))
