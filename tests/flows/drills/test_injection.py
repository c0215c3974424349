import polars as pl
import pytest
from series import START_S, make_air_series, make_time_axis

from headland.flows.drills.injection import InjectionHarness, InjectionTarget
from headland.pipeline.catalog import Sensor
from headland.pipeline.errors import HeadlandError
from headland.pipeline.model.times import DAY_S

DAYS = make_time_axis(6)
TARGET = InjectionTarget("a sensor", lambda _: True, 2 * DAY_S, DAY_S)


def build_harness(sensor, values, **options):
    times = pl.Series((START_S + DAYS * DAY_S).round() * 1000).cast(pl.Int64).cast(pl.Datetime("ms", "UTC"))
    readings = pl.DataFrame({"farm": "farm", "sensor": sensor.name, "time": times, "value": values, **options})
    return InjectionHarness.from_readings({"farm": readings}, {"farm": [sensor]}, [], range(1), TARGET)


@pytest.mark.parametrize("options", [{"unit": "degF"}, {"message_unit": "imperial"}])
def test_fault_size_is_in_the_standard_unit_whatever_unit_the_readings_state(options):
    harness = build_harness(Sensor("air", "air_temperature", "degC"), 52 + 1.8 * make_air_series(DAYS), **options)
    assert not harness.control.findings
    [score] = harness.run_trials("rail", lambda _: 70.0)
    assert score.detections[0].findings[0].evidence["value"] == pytest.approx(70)


def test_readings_that_state_a_running_total_get_no_fault():
    with pytest.raises(HeadlandError, match="needs a sensor"):
        build_harness(Sensor("rain", "rain", "mm"), DAYS.round(), cumulative=True)
