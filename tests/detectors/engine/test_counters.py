"""Running totals, at ten-minute intervals."""

import numpy as np
import pytest
from streams import START, assess_rows, build_batch, build_catalog

from headland.detectors.checks import range as range_check
from headland.detectors.engine import Engine
from headland.pipeline.catalog import Sensor
from headland.pipeline.model.records import LIVE
from headland.pipeline.notices import Primed, SensorReplaced

GAUGE = Sensor("rain", "rain", "mm", cumulative=True)
WITHHELD = (0.0, "suspect", "counter")


def build_totals(totals, first=0, interval_min=10, **fields):
    return build_batch("rain", {interval_min * index: total for index, total in enumerate(totals, first)}, **fields)


def assess_amounts(*stream):
    """Return each good amount as a number, and any other with its quality and reason."""
    return [row[0] if row[1] == "good" else row for row in assess_rows(*stream)]


CASES = {
    "jitter": ([100, 100.4, 101, 100.9, 101, 101.2], [0.4, 0.6, 0, 0, 0.2]),
    "reset": ([100, 100.4, 0.2, 0.6], [0.4, 0.2, 0.4]),
    "reset in dry weather, just below a modulus": ([995, 995, 0, 0], [0, 0, 0]),
    "daily reset in drizzle": ([0, 0.4, 0, 0.4, 0.6], [0.4, 0, 0.4, 0.2]),
    "daily reset after a shower": ([0, 5, 0, 0.2], [5, 0, 0.2]),
    "16-bit wrap": ([6552.6, 6553.2, 0.2, 0.4], [0.6, 0.6, 0.2]),
    "decimal wrap": ([998, 999.5, 0.7], [1.5, 1.2]),
    "glitch to zero": ([100, 100.2, 0, 100.4, 100.6], [0.2, 0, 0.2, 0.2]),
    "glitch to zero from a small total": ([8, 0, 8.2], [0, 0.2]),
    "three zeros": ([100, 0, 0, 0, 100.2], [0, 0, 0, 0.2]),
    "glitch to a small total": ([100, 3, 100.2], [(3, "bad", "counter"), 0.2]),
    "glitch to a lower total": ([100, 37, 100.2], [WITHHELD, 0.2]),
    "glitch within a tenth": ([1000, 950, 1000.2], [0, 0.2]),
    "glitch upward": ([100, 6553.5, 100.2, 100.4], [WITHHELD, 0.2, 0.2]),
    "credible glitch upward": ([100, 160, 100.2], [WITHHELD, 0.2]),
    "small glitch upward": ([100, 105, 100.2], [(5, "bad", "counter"), 0.2]),
    "error code": ([100, -9999, 100.2], [WITHHELD, 0.2]),
    "cloudburst": ([100, 125, 147, 170, 170], [WITHHELD, 47, 23, 0]),
    "lasting jump beyond any rain": ([100, 200, 200], [WITHHELD, 0]),
    "saturated": ([6553.1, 6553.5, 6553.5, 0.2], [0.4, WITHHELD, 0.3]),
    "another counter": ([100, 4000, 4000.2], [WITHHELD, 0.2]),
}


@pytest.mark.parametrize(("totals", "expected"), CASES.values(), ids=CASES)
def test_totals_become_amounts(totals, expected):
    assert assess_amounts(build_catalog(GAUGE), build_totals(totals)) == expected


def test_a_wet_day_is_not_withheld():
    assert assess_amounts(build_catalog(GAUGE), build_totals([10, 90], interval_min=24 * 60)) == [80]


def test_an_8_bit_counter_wraps_at_its_resolution_in_its_own_unit():
    gauge = Sensor("rain", "rain", "in", resolution=0.01, cumulative=True)
    assert assess_amounts(build_catalog(gauge), build_totals([2.52, 2.54, 0.01])) == [0.508, 0.762]


def test_repeated_and_late_totals_count_nothing():
    stream = build_totals([100, 101]), build_totals([104], 4), build_totals([100, 101, 102, 103, 104, 105])
    assert assess_amounts(build_catalog(GAUGE), *stream) == [1, 3, 1]


def test_a_replaced_gauge_starts_from_its_own_total():
    replaced = SensorReplaced(farm="f", sensor="rain", time=START)
    assert assess_amounts(build_catalog(GAUGE), build_totals([100, 101]), replaced, build_totals([110, 111], 2)) == [
        1,
        1,
    ]


def test_priming_does_not_count_the_rain_since_the_history_ended():
    history = build_catalog(GAUGE, run="old"), build_totals([100, 101], run="old")
    stream = *history, Primed(farm="f", from_run="old"), build_totals([400, 402], 50_000)
    assert assess_amounts(*stream) == [1, 2]


def test_an_amount_sent_to_a_counter_is_not_counted_twice():
    amount = build_totals([{"value": 2, "cumulative": False}], 2)
    stream = build_totals([100, 101]), amount, build_totals([103, 104], 3)
    assert assess_amounts(build_catalog(GAUGE), *stream) == [1, 2, 1]


@pytest.mark.parametrize("seed", range(5))
def test_rain_is_conserved_through_glitches_and_restarts(seed):
    rng = np.random.default_rng(seed)
    amounts = 0.2 * rng.poisson(2, 300) * (rng.random(300) < 0.5)
    totals = (6525 + amounts.cumsum()).round(1)
    reported = (totals % 6553.6).round(1)
    glitch_indices = [index for index in range(5, 295, 13) if 10 < reported[index] < 6540]
    reported[glitch_indices] = rng.choice([0, 3000, 65535, -1], len(glitch_indices))
    engine, stored_mm = Engine([range_check.DETECTOR]), 0.0
    engine.apply(build_catalog(GAUGE))
    for index, total in enumerate(reported.tolist()):
        stored_mm += engine.assess(build_totals([total], index)).readings["value"].sum()
        engine.restore(engine.save((LIVE, "f")))
    assert reported[-1] < 100  # it wrapped
    assert stored_mm == pytest.approx(totals[-1] - totals[0])


@pytest.mark.parametrize(("total", "finding_count"), [(999.9, 1), (-9999, 1), (999.7, 0)])
def test_a_total_that_stays_at_full_scale_or_an_error_code_opens_a_finding(total, finding_count):
    engine = Engine()
    engine.apply(build_catalog(GAUGE))
    findings = engine.assess(build_totals([999, *[total] * 6], interval_min=60)).findings
    assert [finding.check for finding in findings] == ["counter"] * finding_count


@pytest.mark.parametrize(
    ("counters", "expected"),
    [("aabaaba", [0.2, 0.4, 0.2, 0.4]), ("aabbbbb", [0.2, 0.2, 0.2, 0.2]), ("bbaaaaa", [0.2, 0.2, 0.2, 0.2])],
)
def test_a_switch_between_two_counters_adds_no_rain(counters, expected):
    bases_mm = {"a": 3, "b": 9}
    totals = [{"value": bases_mm[name] + 0.2 * index, "counter": name} for index, name in enumerate(counters)]
    assert assess_amounts(build_catalog(GAUGE), build_totals(totals)) == expected
