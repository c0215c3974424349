"""Each expected reading is copied from the sample's raw text, and converted to UTC with the zone stated there."""

import re
from datetime import UTC, date, datetime
from pathlib import Path
from types import ModuleType

import pytest
import xlsxwriter

from headland.pipeline.errors import HeadlandError
from headland.producers.files import formats
from headland.producers.files.options import ReadOptions
from headland.producers.files.recording import Recording
from headland.producers.files.table import Location
from headland.producers.files.weather import read_weather

# File glob, options and the expected reading: sensor, UTC time, raw value, quantity, unit, depth.
REAL_EXPORTS = [
    ("CM1SM*", {}, ("Water Content 30 cm", "2021-12-09 00:30", -0.4737, "soil_moisture", "m³/m³", 0.3)),
    ("CR1000*", {"timezone": "UTC-8"}, ("T_10cm", "2020-08-17 16:00", 17.44, "soil_temperature", "Deg C", 0.1)),
    ("CRNH*", {}, ("SOIL_MOISTURE_10", "2013-01-01 01:00", 0.156, "soil_moisture", "m3/m3", 0.1)),
    ("CRNH*", {}, ("T_CALC", "2014-01-01 00:00", -4.5, "air_temperature", "degC", None)),
    ("CRNS*", {}, ("WIND_1_5", "2019-01-01 16:25", 0.64, "wind_speed", "m/s", None)),
    ("POWER_hourly*", {}, ("T2M", "2020-02-01 06:00", -1.16, "air_temperature", "C", None)),
    ("POWER_Point*", {}, ("T2M_MIN", "1983-01-01 00:00", -25.37, "air_temperature", "C", None)),
    ("ghcnd*", {}, ("PRCP", "2006-01-02 00:00", 0.02, "rain", "in", None)),
    ("open-meteo*", {}, ("soil_moisture_9_to_27cm", "2024-11-14 23:00", 0.294, "soil_moisture", "m³/m³", 0.18)),
]
SYNTHETIC_SAMPLES = [
    (
        "zentra.csv",
        {"timezone": "UTC"},
        ("port2.air_temperature", "2026-04-13 13:00", 50, "air_temperature", "degree_F", None),
    ),
    (
        "zentra.csv",
        {"timezone": "UTC"},
        ("port2.relative_humidity", "2026-04-13 12:00", 0.72, "relative_humidity", "fraction", None),
    ),
    ("davis.txt", {"timezone": "UTC", "units": "us"}, ("rain", "2026-04-14 00:00", 0.01, "rain", "in", None)),
    (
        "davis.txt",
        {"timezone": "UTC", "units": "metric"},
        ("wind_speed", "2026-04-13 23:30", 2, "wind_speed", "km/h", None),
    ),
    ("weatherlink.csv", {"timezone": "UTC"}, ("Temp", "2026-04-13 00:00", 41, "air_temperature", "°F", None)),
    ("*_sm_*.stm", {}, ("Alder.sm.10cm.Probe-A", "2026-04-13 01:00", 0.28, "soil_moisture", "m3/m3", 0.1)),
    ("*_ts_*.stm", {}, ("Alder.ts.10cm", "2026-04-13 01:00", 8.9, "soil_temperature", "degC", 0.1)),
]


def assert_reading(path, options, expected, read_readings):
    assert expected[:3] in read_readings(path, **options)
    with Recording([path], options=ReadOptions(farm="f", **options)) as recording:
        (sensor,) = (sensor for sensor in recording.catalog["f"] if sensor.name == expected[0])
    assert (sensor.quantity.label, sensor.unit, sensor.depth_m) == expected[3:]


@pytest.mark.parametrize(("name", "options", "expected"), REAL_EXPORTS)
def test_a_real_export_needs_no_catalog(name, options, expected, shared, read_readings):
    assert_reading(next((shared / "data/formats").glob(name)), options, expected, read_readings)


@pytest.mark.parametrize(("name", "options", "expected"), SYNTHETIC_SAMPLES)
def test_a_synthetic_sample_needs_no_catalog(name, options, expected, data_directory, read_readings):
    assert_reading(next(data_directory.glob(name)), options, expected, read_readings)


def test_indoor_and_derived_columns_are_skipped(data_directory, read_readings):
    assert {name for name, *_ in read_readings(data_directory / "weatherlink.csv", timezone="UTC")} == {
        "Temp",
        "Hum",
        "Wind Speed",
        "Wind Direction",
        "Rain",
    }


def test_the_documented_format_example_reads_its_sample(save_text, read_readings, monkeypatch):
    manual = (Path(__file__).parents[3] / "docs/how-to/adding-a-format.md").read_text(encoding="utf-8")
    sample, source = re.findall(r"```(?:text|python)\n(.*?)```", manual, re.DOTALL)
    module = ModuleType("acme")
    module.__package__ = formats.__name__
    exec(source, vars(module))
    monkeypatch.setattr(formats, "FORMATS", (module, *formats.FORMATS))
    assert_reading(
        save_text(sample), {}, ("moisture", "2026-04-13 04:30", 27.9, "soil_moisture", "%", 0.15), read_readings
    )
    assert [row for row in read_readings(save_text(sample)) if row[0] == "air"] == [("air", "2026-04-13 04:00", -1.5)]
    assert read_readings(save_text("time,air (C)\n2026-04-13T00:00Z,3\n")) == [("air", "2026-04-13 00:00", 3)]


def test_hobo_headings_accept_fullwidth_brackets_and_a_unicode_minus(save_text, read_readings):
    text = '#,"Date Time, GMT−07:00","Water Content, m³/m³ （LGR S/N: 1, LBL: 30 cm）"\n1,09/19/21 08:30 AM,0.3\n'
    assert read_readings(save_text(text)) == [("Water Content 30 cm", "2021-09-19 15:30", 0.3)]


def test_an_invalid_coordinate_is_rejected(save_text, read_readings):
    with pytest.raises(HeadlandError, match=r"line 2: '117.1 or so' in column 'longitude'"):
        read_readings(save_text("STATION,LATITUDE,LONGITUDE,DATE,TMIN\nX,46.7,117.1 or so,2006-01-01,1.5\n"))


def test_davis_requires_the_units_option(data_directory, read_readings):
    with pytest.raises(HeadlandError, match="--units"):
        read_readings(data_directory / "davis.txt", timezone="UTC")


def test_a_zentra_workbook_is_read_across_its_configurations(tmp_path, read_readings):
    with xlsxwriter.Workbook(tmp_path / "z6.xlsx", {"default_date_format": "mm/dd/yyyy hh:mm AM/PM"}) as workbook:
        for name, port, hour, value in [
            ("Processed Data Config 1", "Port 1", 1, 0.281),
            ("Raw Data Config 1", "Port 1", 1, 2519.3),
            ("Processed Data Config 2", "Port 2", 2, 0.305),
        ]:
            sheet = workbook.add_worksheet(name)
            rows = ["z6-01234", port], ["# Records: 1", "TEROS 12"], ["Timestamp", " m³/m³ Water Content"]
            for index, row in enumerate([*rows, [datetime(2026, 4, 3, hour), value]]):
                sheet.write_row(index, 0, row)
    assert read_readings(tmp_path / "z6.xlsx", timezone="UTC") == [
        ("port1.water_content", "2026-04-03 01:00", 0.281),
        ("port2.water_content", "2026-04-03 02:00", 0.305),
    ]


@pytest.mark.parametrize(
    ("name", "day", "expected"),
    [
        ("weather/KS*", date(2003, 10, 2), {"minimum_c": 2.5, "solar_w_m2": 16.72 / 0.0864, "humidity_pct": None}),
        ("weather/KS*", date(2007, 4, 8), {"minimum_c": -10.2}),
        ("weather/champion*", date(1982, 1, 2), {"minimum_c": -10, "maximum_c": 0.56, "reference_et_mm": 0.86}),
        ("weather/etmgeg*", date(1980, 1, 1), {"rain_mm": 5.8, "solar_w_m2": 253 / 8.64, "cloud_pct": 62.5}),
        ("weather/POWER*", date(2020, 12, 31), {"maximum_c": 16.69, "rain_mm": 0.02, "solar_w_m2": 2960 / 24}),
        ("formats/ghcnd*", date(2006, 1, 3), {"minimum_c": 0, "rain_mm": 0.508}),
        ("reference/FALN*daily*csv", date(2015, 4, 22), {"minimum_c": 6.5, "wind_m_s": None, "rain_mm": None}),
    ],
)
def test_a_daily_weather_record_is_in_standard_units(name, day, expected, shared):
    row = read_weather(next((shared / "data").glob(name))).table.filter(date=day).row(0, named=True)
    assert {name: row[name] for name in expected} == pytest.approx(expected)


def test_agrimet_matches_the_ref_et_conversion(shared):
    raw, results = (
        read_weather(shared / f"data/reference/FALN_Agrimet_daily_raw_2015.{suffix}") for suffix in ("csv", "out")
    )
    assert (results.place, results.wind_height_m) == (Location(39.4575, -118.77388, 1208.5), 3)
    for name, tolerance in {"minimum_c": 0.06, "dew_point_c": 0.06, "wind_m_s": 0.01, "solar_w_m2": 0.5}.items():
        assert (raw.table[name] - results.table[name]).abs().max() < tolerance, name


def test_an_hourly_weather_record_is_in_utc(shared):
    path = shared / "data/reference/FALN_Agrimet_hourly_raw_2015.csv"
    table = read_weather(path, ReadOptions(timezone="America/Los_Angeles")).table
    assert table.filter(time=datetime(2015, 7, 1, 21, tzinfo=UTC))["air_c"].item() == pytest.approx((97.4 - 32) / 1.8)


def test_minus_99_tenths_is_not_a_fill_value(save_text):
    knmi = read_weather(save_text("# STN,YYYYMMDD,   TN,   TX,   RH\n\n  260,19850107,  -99,  -20,   -1\n"))
    ghcn = read_weather(save_text('"STATION","DATE","PRCP","TMAX","TMIN"\n"X","1985-01-07","  150","  -20","  -99"\n'))
    assert [weather.table.row(0)[1:] for weather in (knmi, ghcn)] == [(-9.9, -2, 0), (-9.9, -2, 15)]


def test_open_meteo_reads_the_longest_table_at_the_stated_offset(save_text, read_readings):
    text = (
        "latitude,longitude,elevation,utc_offset_seconds,timezone,timezone_abbreviation\n"
        "52.5,13.4,38.0,7200,Europe/Berlin,GMT+2\n\n"
        "time,temperature_2m (°C)\n2026-04-13T00:00,3.0\n2026-04-13T01:00,2.5\n\n"
        "time,temperature_2m_max (°C),temperature_2m_min (°C)\n2026-04-13,9.0,1.0\n"
    )
    assert read_readings(save_text(text)) == [
        ("temperature_2m", "2026-04-12 22:00", 3),
        ("temperature_2m", "2026-04-12 23:00", 2.5),
    ]


def test_an_empty_column_is_a_sensor_only_if_the_catalog_lists_it(save_text, data_directory):
    path = save_text("time,air (C),rain (mm)\n2026-04-13T00:00Z,3,-999\n")
    for sensors, count in ((None, 1), (data_directory / "wide.sensors.csv", 3)):
        with Recording([path], sensors) as recording:
            assert len(recording.catalog["farm"]) == count
