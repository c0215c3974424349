"""A heading suggests a quantity and a unit, and the values must bear it out."""

import math
from datetime import datetime, timedelta
from itertools import accumulate

import pytest

from headland.pipeline.errors import HeadlandError
from headland.producers.files.meanings import described
from headland.producers.files.options import ReadOptions
from headland.producers.files.recording import Recording

HOURS = range(240)
AIR_C = [round(12 + 6 * math.sin(hour / 24 * math.tau), 1) for hour in HOURS]
RAIN_MM = [(0.2, 1.4, 0.6)[hour % 3] if hour % 72 in range(3, 9) else 0 for hour in HOURS]
TOTAL_MM = [round(total, 1) for total in accumulate(RAIN_MM)]
DAILY_MM = [round(sum(RAIN_MM[hour // 24 * 24 : hour + 1]), 1) for hour in HOURS]


@pytest.fixture
def open_columns(save_text):
    def open_recording(columns, step_min=60, sensors=None, **options):
        times = [f"{datetime(2026, 5, 1) + timedelta(minutes=step_min * index):%FT%RZ}" for index in HOURS]
        columns = {"time": times, "Air (C)": AIR_C} | columns
        rows = [columns, *zip(*columns.values(), strict=True)]
        path = save_text("".join(",".join(map(str, row)) + "\n" for row in rows))
        return Recording([path], sensors, ReadOptions(**options))

    return open_recording


def get_sensors(recording):
    return {sensor.name: sensor for sensor in recording.catalog["farm"]}


def get_reasons(recording):
    return {column.heading: column.reason for column in recording.accounting.files[0].skipped_columns}


@pytest.mark.parametrize(
    ("heading", "variable", "unit"),
    [
        ("Temp (°F) c:1", "air_temperature", "°F"),
        ("AirTF_Avg", "air_temperature", "degF"),
        ("Air temp 30cm (deg. Celsius)", "air_temperature", "degC"),
        ("Air humidity", "relative_humidity", None),
        ('Soil temp 4" [F]', "soil_temperature", "F"),
        ("Soil temp 4 in", "soil_temperature", None),
        ("Rain_mm_Tot", "rain", "mm"),
        ("Sol Rad (W/sq.m)", "solar_radiation", "W/m2"),
        ("Bed 1 (m³/m³)", "soil_moisture", "m³/m³"),
        ("Soil tension (kPa)", "soil_tension", "kPa"),
        ("Soil Moisture 1 - cb", "soil_tension", "cb"),
        ("BP_mbar", "air_pressure", "mbar"),
        ("Wind (°)", "wind_direction", "°"),
        ("BulkEC_5cm (dS/m)", "soil_conductivity", "dS/m"),
        ("Leaf wetness (%)", "leaf_wetness", "%"),
        ("Canopy temp (°C)", "surface_temperature", "°C"),
        ("Bodenfeuchte 20 cm (Vol.-%)", "soil_moisture", "%"),
        ("Température du sol (°C)", "soil_temperature", "°C"),
        ("Dirección del viento", "wind_direction", None),
        ("Soil temp (kPa)", "soil_tension", "kPa"),
        ("Temp (mV)", None, "mV"),
        ("Vapor pressure (kPa)", None, "kPa"),
        ("temp_qual", None, None),
        ("Water temp (C)", None, "C"),
    ],
)
def test_a_heading_gives_the_variable_and_the_unit(heading, variable, unit):
    column = described(0, heading)
    assert (column.measures, column.unit) == (variable, unit)


@pytest.mark.parametrize(
    ("heading", "values", "unit"),
    [
        ("Temp (°F) c:1", [value * 1.8 + 32 for value in AIR_C], "°F"),
        ("Temp", [value + 273.15 for value in AIR_C], "K"),
        ("Pressure", [97 + value / 100 for value in AIR_C], "kPa"),
        ("Barometer", [29 + value / 100 for value in AIR_C], "inHg"),
        ("Solar", [max(0, 100 * (value - 12)) for value in AIR_C], "W/m2"),
        ("Matric potential (kPa)", [-value for value in AIR_C], "-kPa"),
    ],
)
def test_the_heading_or_the_values_give_the_unit_before_the_option(heading, values, unit, open_columns):
    *_, sensor = open_columns({heading: values}, units="metric").catalog["farm"]
    assert sensor.unit == unit


def test_fahrenheit_values_contradict_metric_units(open_columns):
    with pytest.raises(HeadlandError, match=r"'Temp' reads about 53.6, which contradicts --units metric"):
        open_columns({"Temp": [value * 1.8 + 32 for value in AIR_C]}, units="metric")


@pytest.mark.parametrize(
    ("heading", "values", "reason"),
    [
        ("Soil moisture", [700 + hour for hour in HOURS], "raw counts"),
        ("Soil moisture (%)", [80 - hour // 8 for hour in HOURS], "relative scale"),
        ("air_ok", [1 for _ in HOURS], "quality flag"),
        ("Temp B", [int(hour % 50 == 0) for hour in HOURS], "quality flag"),
        ("Temp source", ["mast" for _ in HOURS], "text"),
        ("Soil temp", [2000 + hour for hour in HOURS], "not soil temperature in degC"),
    ],
)
def test_values_that_contradict_the_heading_are_named_as_unchecked(heading, values, reason, open_columns):
    recording = open_columns({heading: values}, units="metric")
    assert list(get_sensors(recording)) == ["Air"]
    assert reason in get_reasons(recording)[heading]


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("Soil moisture (%)", [30 - hour / 50 if hour < 100 else 100 for hour in HOURS]),
        ("Soil temp", [-127 for _ in HOURS]),
        ("Temp 2", [0 for _ in HOURS]),
    ],
)
def test_a_failed_sensor_is_still_checked(heading, values, open_columns):
    assert get_reasons(open_columns({heading: values}, units="metric")) == {}


def test_a_bare_temperature_without_a_daily_cycle_is_not_air(open_columns):
    moisture = {"Moisture": [0.3 for _ in HOURS]}
    assert "daily cycle" in get_reasons(open_columns(moisture | {"Temp (C)": [t / 10 for t in AIR_C]}))["Temp (C)"]
    assert get_reasons(open_columns(moisture | {"Temp (C)": AIR_C})) == {}


@pytest.mark.parametrize(
    ("heading", "values", "is_cumulative"),
    [
        ("Rain (mm)", RAIN_MM, False),
        ("Rain (mm)", TOTAL_MM, True),
        ("Rain (mm)", DAILY_MM, True),
        ("Rain (mm)", [212.4 for _ in HOURS], True),
        ("Rain (mm)", [0.2 if 20 < hour < 60 else 0 for hour in HOURS], False),
        ("Accumulated rain (mm)", RAIN_MM, False),
        ("Daily rain (mm)", [0 for _ in HOURS], True),
    ],
)
def test_a_running_total_is_recognized_by_its_values(heading, values, is_cumulative, open_columns):
    assert open_columns({heading: values}).catalog["farm"][-1].cumulative is is_cumulative


def test_one_of_a_gauge_s_totals_is_read(open_columns):
    columns = {"Hourly Rain(mm)": RAIN_MM, "Daily Rain(mm)": DAILY_MM, "Yearly Rain(mm)": TOTAL_MM}
    recording = open_columns(columns, step_min=30)
    assert {name: sensor.cumulative for name, sensor in get_sensors(recording).items()} == {
        "Air": False,
        "Yearly Rain": True,
    }
    assert set(get_reasons(recording).values()) == {"the same rain as 'Yearly Rain'"}
    assert "rolling sum" in get_reasons(open_columns({"Hourly Rain(mm)": RAIN_MM}, step_min=30))["Hourly Rain(mm)"]


def test_a_catalog_that_sums_a_running_total_is_noted(open_columns, save_text):
    sensors = save_text("sensor,quantity,unit\nAir,air_temperature,C\nRain,rain,mm\n", "sensors.csv")
    assert "Rain rises like a running total" in " ".join(open_columns({"Rain": TOTAL_MM}, sensors=sensors).notes)


def test_a_dry_download_does_not_make_the_others_running_totals(save_text):
    paths = []
    for month, values in (5, [0 for _ in HOURS]), (6, RAIN_MM):
        rows = "".join(f"{datetime(2026, month, 1) + timedelta(hours=hour):%FT%RZ},{values[hour]}\n" for hour in HOURS)
        paths.append(save_text(f"time,Accumulated rain (mm)\n{rows}", f"{month}.csv"))
    assert not Recording(paths).catalog["5"][0].cumulative
