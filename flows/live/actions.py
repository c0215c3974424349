"""Validate and build the messages of the operations that both a command and the web application perform."""

import time
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from ...pipeline.alerts.acknowledge import validate_person
from ...pipeline.alerts.state import Mute
from ...pipeline.catalog import Sensor
from ...pipeline.errors import HeadlandError, format_validation_error
from ...pipeline.model.records import WHOLE_FARM
from ...pipeline.model.times import parse_duration_s, to_datetime
from ...pipeline.notices import FalseAlarm, FarmCatalog, SensorReplaced, can_be_false_alarm
from ...pipeline.status.models import FindingStatus

MAX_MUTE_DURATION = "36500d"


def build_mute(farm: str, sensor: str, check: str | None, duration: str) -> Mute:
    """`duration` is a span such as `12h`, or `forever`."""
    if duration == "forever":
        return Mute(farm, sensor, check, None)
    if (duration_s := parse_duration_s(duration)) > parse_duration_s(MAX_MUTE_DURATION):
        raise HeadlandError(f"the duration {duration} is longer than {MAX_MUTE_DURATION}; use forever")
    return Mute(farm, sensor, check, round(time.time() + duration_s))


def build_replacement(run: str, farm: str, sensor: str) -> SensorReplaced:
    if sensor == WHOLE_FARM:
        raise HeadlandError(f"{WHOLE_FARM} stands for the whole farm; name the sensor that was replaced")
    try:
        return SensorReplaced(run=run, farm=farm, sensor=sensor, time=to_datetime(time.time()))
    except ValidationError as error:
        raise HeadlandError(format_validation_error(error)) from None


def build_false_alarm(finding: FindingStatus, person: str) -> FalseAlarm:
    if not can_be_false_alarm(finding.sensor, finding.check):
        raise HeadlandError(f"a {finding.check} finding flags no readings, and closes by itself; mute it instead")
    if finding.closed:
        raise HeadlandError("the finding has already closed")
    identity = {"run": finding.run, "farm": finding.farm, "sensor": finding.sensor, "check": finding.check}
    return FalseAlarm.model_validate(identity | {"opened": finding.opened, "person": validate_person(person)})


def build_sensor_addition(farm: str, row: Mapping[str, Any]) -> FarmCatalog:
    """`row` has the fields of `Sensor`."""
    try:
        return FarmCatalog(farm=farm, sensors=(Sensor(**row),), keeps_rules=True, keeps_other_sensors=True)
    except ValidationError as error:
        raise HeadlandError(format_validation_error(error)) from None
