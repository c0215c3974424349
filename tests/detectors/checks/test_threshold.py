"""A user's own limits: duration, hysteresis, severities, units, spikes, gaps and invalid settings."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from headland.detectors import HeadlandError, Quality, Quantity, Sensor
from headland.detectors.checks.range import Range
from headland.detectors.checks.threshold import DETECTOR
from headland.detectors.engine import Engine
from headland.detectors.engine.farm_state import FarmState
from headland.pipeline.model.records import LIVE, as_observations
from headland.pipeline.notices import NOTICE, FarmCatalog, Rule, encode_notice

START = datetime(2026, 7, 1, tzinfo=UTC)
TUNNEL = Sensor("probe", Quantity.AIR_TEMPERATURE, "degC")
TANK = Sensor("probe", Quantity.WATER_LEVEL, "m")
SOIL = Sensor("probe", Quantity.SOIL_MOISTURE, "%")
CRITICAL = {"severity": "critical"}


def make_catalog(rules, sensor=TUNNEL, **options):
    rules = tuple(Rule(**{"check": "threshold", "sensor": "probe"} | rule) for rule in rules)
    catalog = FarmCatalog(farm="farm", sensors=(sensor,), rules=rules, **options)
    return NOTICE.validate_json(encode_notice(catalog))  # as a worker receives it


def make_observations(values, first_index=0, interval=timedelta(minutes=10)):
    times = [START + (first_index + index) * interval for index in range(len(values))]
    table = pl.DataFrame({"time": times, "value": np.array(values, float)})
    return as_observations(table.with_columns(farm=pl.lit("farm"), sensor=pl.lit("probe")))


def start_engine(rules, sensor=TUNNEL, **options):
    engine = Engine([Range(), DETECTOR], **options)
    engine.apply(make_catalog(rules, sensor))
    return engine


def list_findings(rules, values, sensor=TUNNEL, **options):
    findings = start_engine(rules, sensor, is_final_only=True).assess(make_observations(values, **options)).findings
    return [finding for finding in findings if finding.check == "threshold"]


def list_spans(rules, values, sensor=TUNNEL, interval=timedelta(minutes=10)):
    """Return the indices of the readings at which each finding opened and closed."""
    return [
        tuple(time and (time - START) // interval for time in (finding.opened, finding.closed))
        for finding in list_findings(rules, values, sensor, interval=interval)
    ]


def test_finding_opens_beyond_the_limit_and_describes_the_excursion():
    assessment = start_engine([{"above": 35}]).assess(make_observations([34, 35, 36.2, 38, 36, 34]))
    opened, closed = assessment.findings
    assert opened.message == "is at 36.2 °C: it went above its limit of 35 °C on 1 Jul 00:20 UTC"
    assert closed.message == "is back at 34 °C: it went above its limit of 35 °C on 1 Jul 00:20 UTC, and reached 38 °C"
    assert (opened.severity, opened.evidence.get("phase"), closed.evidence["phase"]) == ("warning", None, "over")
    assert (closed.evidence["limit"], closed.evidence["extreme"], closed.evidence["side"]) == (35, 38, "above")
    assert set(assessment.readings["quality"]) == {Quality.GOOD}
    assert not assessment.revisions


@pytest.mark.parametrize(
    ("settings", "values", "expected"),
    [
        ({}, [35.1, 34.8, 35.2, 34.6, 34.5], [(0, 4)]),
        ({"hysteresis": 0}, [35.1, 35, 35.2], [(0, 1), (2, None)]),
        ({"hysteresis": 2}, [36, 34, 33.1, 33], [(0, 3)]),
        ({"hysteresis": "3.6 degF"}, [36, 34, 33.1, 33], [(0, 3)]),
        ({"duration": "30min"}, [34, 36, 36, 36, 34.9, 36, 36, 36, 36], [(8, None)]),
        ({"duration": "30min"}, [34, 34, 36, *[np.nan] * 20, 36, 36, 36, 36], [(26, None)]),
        ({"duration": "30min"}, [34, 34, 36, np.nan, np.nan, 36], [(5, None)]),
        ({}, [36, 36, *[np.nan] * 200, 34], [(0, 202)]),
    ],
)
def test_duration_hysteresis_and_gaps(settings, values, expected):
    assert list_spans([{"above": 35} | settings], values) == expected


@pytest.mark.parametrize("glitch", [[85], [-127], [48], [48, 49, 48], [10], [10, 9, 10]])
def test_bad_reading_or_spike_neither_opens_nor_clears_nor_restarts_the_timer(glitch):
    assert list_spans([{"above": 35, "below": 15}], [25] * 5 + glitch + [25] * 5) == []
    assert list_spans([{"above": 35}], [36] * 5 + glitch + [36] * 5) == [(0, None)]
    assert list_spans([{"above": 35, "duration": "100min"}], [36] * 5 + glitch + [36] * 9) == [(10, None)]


@pytest.mark.parametrize(("interval", "expected"), [(timedelta(minutes=1), 8), (timedelta(hours=1), 6)])
def test_lasting_jump_opens_once_confirmed_and_dates_from_the_jump(interval, expected):
    (finding,) = list_findings([{"below": 0.3}], [1.5] * 5 + [0.1] * 5, TANK, interval=interval)
    assert finding.opened == START + expected * interval
    assert datetime.fromisoformat(finding.evidence["since"]) == START + 5 * interval


def test_one_reading_of_rain_or_of_a_state_is_no_spike():
    assert list_spans([{"above": 1}], [0, 0, 12, 0], Sensor("probe", Quantity.RAIN, "mm")) == [(2, 3)]
    valve = Sensor("probe", Quantity.OTHER, "", states=("shut", "open", "jammed"))
    assert list_spans([{"above": 1}], [0, 0, 2, 1], valve) == [(2, 3)]


def test_each_side_keeps_the_settings_of_its_own_rule():
    values = np.r_[30:40:2, 40:-2:-2, -2:8:2]
    findings = list_findings([{"below": 2} | CRITICAL, {"above": 35}], values)
    assert [(finding.evidence["side"], finding.severity) for finding in findings] == [
        ("above", "warning"),
        ("below", "critical"),
    ]


def test_one_reading_may_close_one_side_and_open_the_other():
    assert list_spans([{"above": 21, "below": 20}], [21.5, 19.5]) == [(0, 1), (1, None)]


def test_warning_escalates_to_critical_in_one_finding():
    engine = start_engine([{"above": 35}, {"above": 40} | CRITICAL])
    updates = engine.assess(make_observations([34, 36, 39, 41, 38, 36, 34])).findings
    assert [(update.severity, update.evidence["limit"]) for update in updates] == [
        ("warning", 35),
        ("critical", 40),
        ("critical", 40),
    ]
    assert len({(update.id, update.evidence["since"]) for update in updates}) == 1
    assert updates[-1].closed == START + timedelta(hours=1)


def test_critical_finding_stays_open_while_a_slower_warning_limit_is_exceeded():
    assert list_spans([{"above": 35, "duration": "5h"}, {"above": 40} | CRITICAL], [39, 41, 38, 36, 34]) == [(1, 4)]


def test_open_critical_finding_is_refreshed():
    engine = start_engine([{"above": 35} | CRITICAL])
    engine.assess(make_observations([36]))
    (refreshed,) = engine.assess(make_observations([37], 1)).findings
    assert (refreshed.evidence["value"], refreshed.closed) == (37, None)


def test_later_rule_replaces_a_limit_or_disables_all():
    general = {"sensor": None, "quantity": "air_temperature", "above": 35}
    assert list_spans([general, {"above": 38}], [36, 37, 39]) == [(2, None)]
    assert list_spans([general, {"enabled": False}], [36, 37, 39]) == []


@pytest.mark.parametrize(
    ("sensor", "rule", "values", "text"),
    [
        (replace(TUNNEL, unit="degF"), {"above": "95 degF"}, [94, 95, 96], "96 °F: it went above its limit of 95 °F"),
        (replace(TUNNEL, unit="degF"), {"above": "35 °C"}, [94, 95, 96], "35.56 °C: it went above its limit of 35 °C"),
        (TUNNEL, {"below": "−2°C"}, [-1, -2, -3], "-3 °C: it went below its limit of -2 °C"),
        (SOIL, {"below": "22%"}, [22.5, 22, 21.5], "21.5 %: it went below its limit of 22 %"),
        (TANK, {"below": "30 cm"}, [0.31, 0.3, 0.29], "29 cm: it went below its limit of 30 cm"),
        (Sensor("probe", Quantity.OTHER, "ppm"), {"above": 1500}, [1500, 1500, *[1501] * 4], "1501 ppm: it went"),
    ],
)
def test_limit_is_converted_and_reported_in_its_own_unit(sensor, rule, values, text):
    (finding,) = list_findings([rule], values, sensor)
    assert text in finding.message
    assert finding.evidence["since"] == "2026-07-01T00:20:00Z"


def test_kept_limit_keeps_its_meaning_when_the_catalog_changes_unit():
    engine = start_engine([{"above": 35}])
    engine.apply(make_catalog([], replace(TUNNEL, unit="degF"), keeps_rules=True))
    (finding,) = engine.assess(make_observations([94, 96])).findings
    assert finding.opened == START + timedelta(minutes=10)


def test_removing_the_limit_closes_the_finding_without_an_all_clear():
    engine = start_engine([{"above": 35}])
    engine.assess(make_observations([36]))
    (closed,) = engine.apply(make_catalog([]))
    assert closed.closed
    assert "phase" not in closed.evidence


def test_sensor_without_a_limit_has_no_state():
    state = FarmState.from_bytes(start_engine([{"enabled": True}]).save((LIVE, "farm")))
    assert len(state.detector_states["threshold"].states) == 0


@pytest.mark.parametrize(
    ("sensor", "rules", "error"),
    [
        (replace(TUNNEL, unit="degF"), [{"above": 95}], "'probe': `above: 95` needs a unit, since the sensor reports"),
        (SOIL, [{"below": 0.2}], r"write `0.2 %` or `0.2 m3/m3`"),
        (replace(SOIL, unit="m3/m3"), [{"below": 22}], "outside the range of 0.001 to 0.7 m3/m3"),
        (TUNNEL, [{"above": "35 m"}], "unknown unit 'm' for air_temperature"),
        (Sensor("probe", Quantity.OTHER, "bar"), [{"above": "30 psi"}], "cannot be converted to the catalog's 'bar'"),
        (TUNNEL, [{"above": "hot"}], "above: cannot read 'hot' as a number"),
        (TUNNEL, [{"above": "3,5"}], "cannot read '3,5'"),
        (TUNNEL, [{"above": True}], "cannot read True"),
        (TUNNEL, [{"above": "1e999"}], "cannot read '1e999'"),
        (TUNNEL, [{"above": 35, "duration": 30}], "cannot read '30' as a duration"),
        (TUNNEL, [{"above": 35, "severity": "high"}], "'info', 'warning' or 'critical'"),
        (TUNNEL, [{"above": 35, "hysteresis": -1}], "hysteresis: -1 is negative"),
        (TUNNEL, [{"above": 35}, {"duration": "1h"}], "`above` or `below` is required"),
        (TUNNEL, [{"above": 35, "sensor": None}], "needs a `sensor` or a `quantity`"),
        (TUNNEL, [{"above": 5, "below": 35}], "leave no value within both limits"),
        (TUNNEL, [{"above": 35}, {"above": 30} | CRITICAL], "would be reached before the less severe"),
        (TUNNEL, [{"above": 22, "below": 20, "hysteresis": 3}], "clears beyond `below: 20`"),
        (replace(SOIL, unit="m3/m3"), [{"below": 0.2, "hysteresis": 2}], "clears beyond the range of soil_moisture"),
    ],
)
def test_invalid_settings_are_rejected(sensor, rules, error):
    with pytest.raises(HeadlandError, match=error):
        start_engine(rules, sensor)


@pytest.mark.parametrize("turn_deg", [0, 180])
def test_wind_direction_has_a_sector_in_which_crossing_north_changes_nothing(turn_deg):
    rule = {"above": (315 + turn_deg) % 360, "below": 45 + turn_deg, "duration": "30min"}
    engine = start_engine([rule], Sensor("probe", Quantity.WIND_DIRECTION, "deg"))
    directions = (np.array([260, 280, 300, 340, 10, 355, 5, 30, 47, 70]) + turn_deg) % 360
    opened, closed = engine.assess(make_observations(directions)).findings
    assert (opened.opened, closed.closed) == (START + timedelta(minutes=60), START + timedelta(minutes=90))
    assert (opened.evidence["value"], opened.evidence["sector"]) == (5 + turn_deg, [rule["above"], rule["below"]])
