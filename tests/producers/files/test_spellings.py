"""Other spellings of the same time, number, unit and zone give the same readings."""

from datetime import datetime, timedelta

import pytest

from headland.pipeline.errors import HeadlandError
from headland.producers.files.options import ReadOptions
from headland.producers.files.recording import Recording

TIMES = [datetime(2026, 5, 13, 9, 30) + timedelta(hours=2 * index) for index in range(12)]


@pytest.mark.parametrize(
    ("headings", "format_time"),
    [
        ("time", lambda time: f"{int(f'{time:%Y%m%d%H%M}'):,}"),
        ("time", lambda time: f"{int(f'{time:%Y%m%d%H%M}'):,}".replace(",", "\xa0")),
        ("time", lambda time: f"{int((time - datetime(1970, 1, 1)).total_seconds()):,}".replace(",", ".")),
        ("time", lambda time: f"{time:%y%m%d%H%M}"),
        ("time", lambda time: f"{time:%H:%M %d.%m.%Y}"),
        ("time", lambda time: f"{time:%a %b %d %H:%M:%S} UTC 2026"),
        ("Date;Time;AM/PM", lambda time: f"{time:%m/%d/%Y;%I:%M;%p}"),
        ("time;Period", lambda time: f"{time:%Y-%m-%d %H:%M;%p}"),
        ("Year;Month;Day;Hour;mm", lambda time: f"{time:%Y;%m;%d};{time.hour + 0.5};7"),
        ("Data;Ora", lambda time: f"{time:%d/%m/%Y;%H.%M}"),
        ("Date;Hour", lambda time: f"{time:%Y-%m-%d};{time.hour + 0.5}"),
        ("Date;Time", lambda time: f"{time:%Y-%m-%d};{(time.hour + 0.5) / 24:.8f}"),
        ("Date;Time", lambda time: f"{time:%Y-%m-%d;%H}:00-{time:%H:%M}"),
        ("Date;Hour Ending", lambda time: f"{time:%Y-%m-%d;%H%M}"),
        ("YYYY;MM;DD;hh;mm", lambda time: f"{time:%Y;%m;%d;%H;%M}"),
    ],
)
def test_time_spellings_give_the_same_times(save_text, read_readings, headings, format_time):
    rows = "".join(f"{format_time(time)};{index}.5\n" for index, time in enumerate(TIMES))
    expected = [("Air temp", f"{time:%Y-%m-%d %H:%M}", index + 0.5) for index, time in enumerate(TIMES)]
    assert read_readings(save_text(f"{headings};Air temp (C)\n{rows}"), timezone="UTC") == expected


def test_grouped_interval_end_is_preferred_to_the_start(save_text, read_readings):
    path = save_text('TIMESTAMP_START,TIMESTAMP_END,TA\n"202,606,010,000","202,606,010,030",14.5\n')
    assert read_readings(path, timezone="UTC") == [("TA", "2026-06-01 00:30", 14.5)]


def test_first_row_is_a_late_midnight_if_others_are(save_text, read_readings):
    times = [datetime(2026, 5, 13) + timedelta(hours=index) for index in range(30)]
    rows = "".join(f"{time - timedelta(minutes=1):%Y-%m-%d},{time:%H:%M},5\n" for time in times)
    readings = read_readings(save_text(f"Date,Time,Air temp (C)\n{rows}"), timezone="UTC")
    assert [time for _, time, _ in readings] == [f"{time:%Y-%m-%d %H:%M}" for time in times]


@pytest.mark.parametrize("cell", ["(0.47)", "0.47-", "–0.47", "(0,47)", "0,47-"])
def test_negative_number_formats(save_text, read_readings, cell):
    path = save_text(f"time;Air temp (C)\n2026-05-13T00:00Z;{cell}\n")
    assert read_readings(path) == [("Air temp", "2026-05-13 00:00", -0.47)]


@pytest.mark.parametrize(
    ("header", "expected_time"),
    [
        ("Time Zone,Mountain Standard Time\ntime", "19:00"),
        ("Time Zone,Mountain Time\ntime", "18:00"),
        ("# All times are in UTC\ntime", "12:00"),
        ("Fuseau horaire,UTC+2\ntime", "10:00"),
        ("Time (UTC+5.5)", "06:30"),
        ("Time (UTC + 2)", "10:00"),
        ("Time (CST)", "18:00"),
    ],
)
def test_stated_zone_wins_over_the_option(save_text, read_readings, header, expected_time):
    path = save_text(f"{header},Air temp (C),RH (%)\n2026-05-13 12:00,5,\n2026-05-13 13:00,6,70\n")
    assert read_readings(path, timezone="America/Chicago")[0] == ("Air temp", f"2026-05-13 {expected_time}", 5)


@pytest.mark.parametrize(
    "text",
    [
        "time,Temperature,Unit\n2026-05-13T00:00Z,30.5,F\n",
        "Temperature unit: °F\ntime,Temperature\n2026-05-13T00:00Z,30.5\n",
        'time,"Temperature (S-THB 1:2-1), *F, Orchard"\n2026-05-13T00:00Z,30.5\n',
        "time,Fahrenheit(°F)\n2026-05-13T00:00Z,30.5\n",
        "time,Temp (0.1 °F)\n2026-05-13T00:00Z,305\n",
        '"#","Date Time, GMT+00:00","Temp (LGR S/N: 1)"\n,,°F\n1,2026-05-13 00:00,30.5\n',
    ],
)
def test_stated_unit_wins_over_the_option(save_text, read_readings, text):
    path = save_text(text)
    [[sensor]] = Recording([path], None, ReadOptions(units="metric")).catalog.values()
    assert sensor.unit.endswith("F") and sensor.quantity.label == "air_temperature"
    assert [value for *_, value in read_readings(path, units="metric")] == [30.5]


def test_unit_column_that_changes_is_refused(save_text, read_readings):
    path = save_text("time,Temperature,Unit\n2026-05-13T00:00Z,30.5,F\n2026-05-13T01:00Z,-1,C\n")
    with pytest.raises(HeadlandError, match="several units for 'Temperature': C, F"):
        read_readings(path, units="metric")


def test_unit_column_of_device_names_states_no_unit(save_text):
    path = save_text("time,Temperature,Unit\n2026-05-13T00:00Z,3.5,E\n2026-05-13T01:00Z,3,F\n")
    [[sensor]] = Recording([path], None, ReadOptions(units="metric")).catalog.values()
    assert sensor.unit == "degC"


def test_sample_counts_and_indicators_are_not_sensors(save_text, read_readings):
    path = save_text("time,temp,temp_count,temp_n,rh_conf,temp_ind\n2026-05-13T00:00Z,12.5,30,29,100,1\n")
    assert read_readings(path, units="metric") == [("temp", "2026-05-13 00:00", 12.5)]


@pytest.mark.parametrize(
    ("daily", "yearly"),
    [("Pluie du jour", "Pluie annuelle"), ("Lluvia diaria", "Lluvia anual"), ("Regen Tag", "Jahresregen")],
)
def test_one_total_of_a_gauge_is_read_in_any_language(save_text, daily, yearly):
    path = save_text(f"time,{daily} (mm),{yearly} (mm)\n2026-05-13T00:00Z,0,200\n2026-05-13T01:00Z,1,201\n")
    [[sensor]] = Recording([path]).catalog.values()
    assert (sensor.name, sensor.cumulative) == (yearly, True)


def test_total_row_is_not_a_station(save_text):
    path = save_text("STATION,LATITUDE,LONGITUDE,DATE,TMIN\nA,46.5,(117.1),2026-05-13,1.5\nTotal,46.5,,,1.5\n")
    [[sensor]] = Recording([path]).catalog.values()
    assert (sensor.latitude, sensor.longitude) == (46.5, -117.1)


def test_open_meteo_with_reordered_columns_and_a_units_row(save_text, read_readings):
    path = save_text(
        "latitude,longitude,elevation,utc_offset_seconds\n52.5,13.4,38,3600\n\n"
        "temperature_2m,time\n°C,\n3.5,2024-11-14T01:00\n"
    )
    assert read_readings(path) == [("temperature_2m", "2024-11-14 00:00", 3.5)]
