from datetime import UTC, datetime, timedelta

import pytest

from headland.dashboards.web.formatter import PageFormatter, build_url, format_chance
from headland.pipeline.model.quantities import BY_LABEL
from headland.pipeline.status.models import SensorStatus

NOW = datetime(2027, 1, 1, 3, tzinfo=UTC)


def make_sensor(quantity, reported_unit, states=None):
    unit = quantity and (BY_LABEL[quantity].unit or reported_unit)
    return SensorStatus("sensor", quantity, unit, reported_unit, None, None, states, None, False)


@pytest.mark.parametrize(
    ("sensor", "unit_system", "value", "expected"),
    [
        (make_sensor("air_temperature", "degF"), "logger", -5, "23.0 °F"),
        (make_sensor("air_temperature", "degF"), "metric", -5, "−5.0 °C"),
        (make_sensor("air_temperature", "degC"), "logger", -0.01, "0.0 °C"),
        (make_sensor("rain", "mm"), "imperial", 2.54, "0.10 in"),
        (make_sensor("air_pressure", "hPa"), "imperial", 1013.25, "29.921 inHg"),
        (make_sensor("soil_moisture", "%"), "metric", 0.3149, "31.5 %"),
        (make_sensor("soil_moisture", "m3/m3"), "logger", 3.4e38, "3.4e+38 m3/m3"),
        (make_sensor("other", "ppm"), "imperial", 412.5, "412.5 ppm"),
        (make_sensor("other", "", ["off", "on"]), "logger", 1.0, "on"),
        (make_sensor("other", "", ["off", "on"]), "logger", 7.0, "7"),
        (make_sensor(None, None), "imperial", 31.5, "31.5"),
    ],
)
def test_a_value_is_shown_in_the_chosen_units(sensor, unit_system, value, expected):
    assert PageFormatter(NOW, unit_system).format_value(sensor, value).replace("\N{NO-BREAK SPACE}", " ") == expected


def test_a_time_has_its_year_unless_that_is_the_current_local_year():
    assert PageFormatter(NOW, timezone="America/Chicago").format_time(NOW - timedelta(1)) == "30 Dec 21:00 CST"
    assert PageFormatter(NOW).format_time(NOW - timedelta(1)) == "31 Dec 2026 03:00 UTC"


def test_a_reading_from_a_fast_clock_is_not_called_recent():
    ages = [PageFormatter(NOW).format_age(NOW - timedelta(minutes=minutes)) for minutes in (0, 90, 150, 4400, -30)]
    assert ages == ["just now", "90 min ago", "2 h ago", "3 days ago", "30 min in the future"]


def test_a_chance_is_never_rounded_to_certainty():
    assert [format_chance(chance).split()[0] for chance in (0.004, 0.5, 0.996)] == ["<1", "50", ">99"]


def test_a_url_encodes_names_and_omits_only_the_default_run():
    assert build_url("/farm", farm="live", sensor="a/b&c", run="live", offset=0) == "/farm?farm=live&sensor=a%2Fb%26c"
