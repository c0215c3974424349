from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from headland.dashboards.web.formatter import PageFormatter
from headland.dashboards.web.status import describe_frost, list_mute_durations
from headland.pipeline.status import models

NOW = datetime(2027, 4, 1, 3, tzinfo=UTC)
READING = models.Point(NOW, 8.0, "good")
THERMOMETER = models.SensorStatus("air", "air_temperature", "degC", "degF", None, None, None, READING, False)
AIR = models.AirStatus("air", READING, False, None, None, [READING])
OUTLOOK = models.FrostOutlook("air", NOW, 0.02, 5.0, 0.0, None)
HEALTH = models.Health(True, True, 1, 0, [])
FARM = models.FarmDetail("live", "alder", "America/Chicago", NOW, False, AIR, OUTLOOK, [THERMOMETER], [], [], HEALTH)
NO_WORKER = replace(HEALTH, problems=["No worker is running."])


def make_finding(check):
    return models.FindingStatus("id", "live", "alder", "air", check, "warning", NOW, None, "message", {})


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "Frost is unlikely"),
        ({"frost": replace(OUTLOOK, chance=0.2)}, "Frost is possible"),
        ({"open_findings": [make_finding("frost_watch")]}, "Frost watch"),
        ({"frost": None}, "Frost risk unknown"),
        ({"air": replace(AIR, is_stale=True)}, "Frost risk unknown"),
        ({"air": replace(AIR, latest=replace(READING, quality="bad"))}, "Frost risk unknown"),
        ({"open_findings": [make_finding("frost_unknown")]}, "Frost risk unknown"),
        ({"health": NO_WORKER}, "Frost risk unknown"),
        ({"health": NO_WORKER, "open_findings": [make_finding("frost")]}, "Frost warning"),
        ({"sensors": [], "air": None, "frost": None}, "Frost is not watched"),
    ],
)
def test_frost_is_called_unlikely_only_while_the_farm_is_watched(changes, expected):
    assert describe_frost(replace(FARM, **changes), PageFormatter(NOW)).label == expected


def test_the_outlook_gives_the_low_in_the_logger_unit_and_the_local_time_of_frost():
    outlook = replace(OUTLOOK, chance=0.8, predicted_minimum_c=-5.0, expected_at=NOW + timedelta(hours=5))
    details = describe_frost(replace(FARM, frost=outlook), PageFormatter(NOW, timezone=FARM.timezone)).details
    assert " ".join(details.split()) == "Chance tonight 80 % · low 23.0 °F Frost expected at 03:00 CDT"


def test_the_default_mute_of_a_frost_ends_before_the_next_night():
    assert [next(iter(list_mute_durations(make_finding(check)))) for check in ("frost", "drift")] == ["12h", "7d"]
