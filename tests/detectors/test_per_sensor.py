"""The per-sensor interface. test_plugins.py runs the manual's example through the commands."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta
from typing import Annotated

import polars as pl
import pytest
from pydantic import Field

from headland.detectors import HeadlandError, Quantity, SensorDetector, Settings
from headland.detectors.checks import range as range_check
from headland.detectors.engine import Engine
from headland.flows.assess import assess
from headland.pipeline.catalog import Sensor
from headland.pipeline.model.records import LIVE, as_observations
from headland.pipeline.notices import FarmCatalog, Rule

START = datetime(2026, 4, 7, tzinfo=UTC)
BATTERY = Sensor("battery", "battery_voltage", "V")


class LowBattery(SensorDetector):
    """Faulty after `count` consecutive readings under `low_v`, until one is 0.5 V above it."""

    name = "low_battery"
    quantities = frozenset({Quantity.BATTERY_VOLTAGE})
    message = "has been low since {since}, and is at {value}"

    class State:
        since_s: float
        low_count: int

    class Settings(Settings):
        low_v: float = 3.0
        count: int = 2

    def update(self, time_s, value):
        if self.is_faulty:
            self.state.low_count = 0
            return value < self.settings.low_v + 0.5
        self.state.low_count = self.state.low_count + 1 if value < self.settings.low_v else 0
        if self.state.low_count == 1:
            self.state.since_s = time_s
        return self.state.low_count >= self.settings.count


class Stateless(SensorDetector):
    name, quantities, taints = "stateless", (Quantity.BATTERY_VOLTAGE,), None

    def update(self, time_s, value):
        return value < 3


def to_time(hour):
    return START + timedelta(hours=hour)


def make_readings(*values):
    times = [to_time(hour) for hour in range(len(values))]
    return pl.DataFrame({"farm": "f", "time": times, "sensor": "battery", "value": values})


def test_a_finding_runs_from_the_stated_onset_until_update_returns_false():
    outcome = assess(make_readings(3.6, 2.9, 2.8, 3.2, 3.6), {"f": [BATTERY]}, detectors=[LowBattery()])
    [finding] = outcome.findings
    assert (finding.check, finding.opened, finding.closed) == ("low_battery", to_time(2), to_time(4))
    assert finding.message == "has been low since 7 Apr 01:00 UTC, and is at 2.8 V"
    assert finding.evidence == {"since": "2026-04-07T01:00:00Z", "value": 2.8}
    assert outcome.readings["quality"].to_list() == ["good", "suspect", "suspect", "suspect", "good"]


def test_rules_set_the_settings():
    rules = [Rule(check="low_battery", low_v=3.5, count=3)]
    [finding] = assess(make_readings(3.4, 3.4, 3.4), {"f": [BATTERY]}, rules, [LowBattery()]).findings
    assert finding.opened == to_time(2)


def test_readings_that_an_earlier_detector_flagged_are_skipped():
    outcome = assess(make_readings(3.6, 0.0, 0.0), {"f": [BATTERY]}, detectors=[range_check.DETECTOR, LowBattery()])
    assert [finding.check for finding in outcome.findings] == ["range"]


def test_state_survives_a_checkpoint():
    observations, first, second = (
        as_observations(make_readings(2.9, 2.8)),
        Engine([LowBattery()]),
        Engine([LowBattery()]),
    )
    first.apply(FarmCatalog(farm="f", sensors=[BATTERY]))
    assert first.assess(observations[:1]).findings == []
    second.restore(first.save((LIVE, "f")))
    assert [finding.evidence["since"] for finding in second.assess(observations[1:]).findings] == [
        "2026-04-07T00:00:00Z"
    ]


def test_state_and_settings_are_optional():
    outcome = assess(make_readings(3.6, 2.9), {"f": [BATTERY]}, detectors=[Stateless()])
    assert [finding.message for finding in outcome.findings] == ["has been faulty since 7 Apr 01:00 UTC"]
    assert outcome.readings["quality"].to_list() == ["unassessed"] * 2


class ImplicitFalse(Stateless):
    def update(self, time_s, value):
        if value < 3:
            return True


def test_an_update_that_returns_none_closes_the_finding():
    [finding] = assess(make_readings(3.6, 2.9, 3.6), {"f": [BATTERY]}, detectors=[ImplicitFalse()]).findings
    assert (finding.opened, finding.closed) == (to_time(1), to_time(2))


class OptionalLimit(Stateless):
    class Settings(Settings):
        low_v: Annotated[float, Field(gt=0)] | None = None

    def update(self, time_s, value):
        return value < self.settings.low_v


@pytest.mark.parametrize(("low_v", "finding_count"), [(None, 0), (3.0, 1)])
def test_a_setting_may_be_bounded_and_optional(low_v, finding_count):
    rules = [Rule(check="stateless", low_v=low_v)]
    outcome = assess(make_readings(2.9), {"f": [BATTERY]}, rules, [OptionalLimit()])
    assert len(outcome.findings) == finding_count


STDIN_SCRIPT = """
from datetime import UTC, datetime
import polars as pl
from headland.detectors import Quantity, Sensor, SensorDetector
from headland.flows.assess import assess

class Low(SensorDetector):
    name, quantities = "low", {Quantity.BATTERY_VOLTAGE}

    def update(self, time_s, value):
        return value < LIMIT

readings = pl.DataFrame({"farm": ["f"], "time": datetime(2026, 4, 7, tzinfo=UTC), "sensor": "b", "value": 2.9})
print(len(assess(readings, {"f": [Sensor("b", "battery_voltage", "V")]}, detectors=[Low()]).findings))
"""


def test_a_class_without_a_source_file_runs_and_is_recompiled_after_an_edit():
    for limit, expected in (("3", "1\n"), ("2", "0\n")):
        script = STDIN_SCRIPT.replace("LIMIT", limit)
        assert subprocess.check_output([sys.executable, "-"], input=script, text=True) == expected


def update_with_unknown_field(self, time_s, value):
    return value < self.state.mean


def update_without_result(self, time_s, value):
    self.state.last = value


class TextSettings(Settings):
    label: str = ""


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"output_columns": ("mean",)}, "needs the batch interface"),
        ({"name": None}, "has no `name`"),
        ({"update": SensorDetector.update}, "has no `update`"),
        ({"update": update_without_result}, "update must return whether"),
        ({"State": type("State", (), {"__annotations__": {"label": str}})}, r"Invalid.State: .*str"),
        ({"State": type("State", (), {"__annotations__": {"mean": float}, "mean": 0.3})}, "mean cannot have a default"),
        ({"Settings": TextSettings}, "Settings.label must be a bool"),
        ({"Settings": object}, "must be a subclass of headland.detectors.Settings"),
        ({"quantities": Quantity.BATTERY_VOLTAGE}, "quantities must be a set"),
        ({"quantities": {"battery_voltage"}}, "Invalid must be fixed: `quantities` must be a set"),
        ({"severity": "error"}, "one of info, warning, critical"),
        ({"update": update_with_unknown_field}, "uses a field 'mean' that its record lacks"),
        ({"message": "is at {volts}"}, "may use only .*volts"),
    ],
)
def test_an_invalid_class_is_refused_with_the_cause(attributes, message):
    with pytest.raises(HeadlandError, match=message):
        Engine([type("Invalid", (Stateless,), attributes)()])
