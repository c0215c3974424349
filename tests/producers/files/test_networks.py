"""Each sample is a few rows in a maker's layout. The expected readings are in the file's units, with UTC times."""

from datetime import datetime

import polars as pl
import pytest
import xlsxwriter

from headland.pipeline.errors import HeadlandError
from headland.producers.files.options import ReadOptions
from headland.producers.files.recording import Recording

TOA5_HEADER = '"TOA5","Larch","CR1000X"\n"TIMESTAMP","RECORD",{}\n"TS","RN",{}\n"","","Avg","Avg"\n'
DAVIS = """\
                  Temp     Hi   Out  Wind  Wind                Soil 1
    Date   Time    Out   Temp   Hum Speed   Dir     Bar  Rain  Moist.
---------------------------------------------------------------------
13/05/26   0:30   11.0   11.2   ---   8.0    SW  1014.0  0.20      35
"""
LCD = """\
STATION,DATE,REPORT_TYPE,AWND,DailyPrecipitation,HourlyDryBulbTemperature,HourlyPrecipitation,HourlyWindDirection
7,2026-04-25T00:53:00,FM-15,,,51s,T,VRB
7,2026-04-25T01:10:00,FM-16,,,50,0.02,220
7,2026-04-25T23:59:00,SOD  ,4.5,0.40,,,
"""
# The text, the options, the time, and each sensor's quantity, unit and value then.
SAMPLES = {
    "AmeriFlux": (
        "# Site: XX-Lar\nTIMESTAMP_START,TIMESTAMP_END,TA,PA,TS_1_1_1,SWC_1_1_1,TA_F_QC,P\n"
        "202606010000,202606010030.0,14.0,97.4,12.5,1.2,0,-9999\n",
        {"timezone": "UTC-6"},
        "2026-06-01 06:30",
        ["air_temperature degC 14", "air_pressure kPa 97.4", "soil_temperature degC 12.5", "soil_moisture % 1.2"],
    ),
    "Kansas Mesonet": (
        "TIMESTAMP,STATION,RELHUM2MAVG,SRAVG,WSPD2MAVG,WSPD2MMAX,SOILTMP5AVG\n"
        "2026-05-04 12:00:00,A,55,690,3.6,9,16.6\n",
        {"timezone": "UTC-6"},
        "2026-05-04 18:00",
        ["relative_humidity % 55", "solar_radiation W/m2 690", "wind_speed m/s 3.6", "soil_temperature degC 16.6"],
    ),
    "Oklahoma Mesonet": (
        "  101 ! (c)\n  18 2026 05 10 00 00 00\n STID  STNM  TIME  RELH  TAIR  RAIN\n ACME  89  95  -996  4.5  1.27\n",
        {},
        "2026-05-10 01:35",
        ["air_temperature degC 4.5", "rain mm 1.27"],
    ),
    "CIMIS": (
        "Stn Id,CIMIS Region,Date,Hour (PST),Jul,Sol Rad (Ly/day),qc,Air Temp (F),qc\n"
        "80,SJV,9/28/2010,2400,271,0, ,61,Y\n",
        {},
        "2010-09-29 08:00",
        ["solar_radiation langley/day 0", "air_temperature F 61"],
    ),
    "NOAA LCD": (
        LCD,
        {"timezone": "UTC-6", "units": "us"},
        "2026-04-25 06:53",
        ["air_temperature degF 51", "rain in 0"],
    ),
    "Davis WeatherLink": (
        DAVIS,
        {"timezone": "UTC", "units": "metric"},
        "2026-05-13 00:30",
        [
            *("air_temperature degC 11", "wind_speed km/h 8", "wind_direction deg 225"),
            *("air_pressure hPa 1014", "rain mm 0.2", "soil_tension cbar 35"),
        ],
    ),
    "TOMST": (
        "0;2026.05.18 14:00;8;15,5;19,25;21,125;2004;202;0;\n",
        {},
        "2026-05-18 14:00",
        ["soil_temperature degC 15.5", "surface_temperature degC 19.25", "air_temperature degC 21.125"],
    ),
    "Home Assistant history": (
        "entity_id,state,last_changed\nsensor.bed_moisture,unavailable,2026-06-01T00:00:00.000Z\n"
        "sensor.bed_moisture,31,2026-06-01T00:30:00.037Z\nbinary_sensor.gate,on,2026-06-01T00:31:00.000Z\n",
        {},
        "2026-06-01 00:30",
        ["soil_moisture % 31"],
    ),
    "Ecowitt": (
        "Time,Indoor Temperature(℃),Outdoor Temperature(℃),ABS Pressure(hPa),REL Pressure(hPa),WH35 CH1hum(%)\n"
        "2026-06-01 00:00,20.4,13.0,989.6,1013.1,40\n",
        {"timezone": "UTC"},
        "2026-06-01 00:00",
        ["air_temperature °C 13", "air_pressure hPa 989.6", "leaf_wetness % 40"],
    ),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_network_s_sample_is_read(name, save_text):
    text, options, time, expected = SAMPLES[name]
    with Recording([save_text(text)], None, ReadOptions(**options)) as recording:
        sensors = {sensor.name: f"{sensor.quantity.label} {sensor.unit}" for sensor in recording.catalog["farm"]}
        readings = pl.concat(recording.iter_batches())
        assert recording.tables[0].format == name
    assert [f"{sensors[sensor]} {value:g}" for sensor, value in readings["sensor", "value"].iter_rows()] == expected
    assert set(readings["time"].dt.strftime("%F %R")) == {time}


@pytest.mark.parametrize(
    ("text", "zone", "expected"),
    [
        ("date,time,air (C)\n2023-12-31,2400,4\n", "UTC", "2024-01-01 00:00"),
        ("date,time,air (C)\n45291,130,4\n", "UTC", "2023-12-31 01:30"),
        ("Year,DOY,Hour,air (C)\n2024,60,13.5,4\n", "UTC", "2024-02-29 13:30"),
        ("Datum;Uhrzeit;Lufttemperatur (°C)\n13. Mai 2026;07:15;4,0\n", "Europe/Berlin", "2026-05-13 05:15"),
        ("time,air (C)\n5/13/2026 1:00\u202fPM,4\n", "UTC", "2026-05-13 13:00"),
        ("time,air (C)\n2017-11-05 01:00 ADT,4\n", None, "2017-11-05 04:00"),
        ("time,air (C)\n2017-11-05 01:00 AST,4\n", "America/Halifax", "2017-11-05 05:00"),
        ("time,air (C)\n2017-11-05 09:00 CST,4\n", "Asia/Shanghai", "2017-11-05 01:00"),
        ("datetime,tz_cd,air (C)\n2026-07-01 12:00,MDT,4\n", None, "2026-07-01 18:00"),
        ("Date-Time (EST/EDT),air (C)\n2026-07-01 12:00,4\n", None, "2026-07-01 16:00"),
        ("# Time zone: Europe/Paris\ntime,air (C)\n2026-07-01 12:00,4\n", "UTC", "2026-07-01 10:00"),
    ],
)
def test_a_time_is_read_with_its_zone(text, zone, expected, save_text, read_readings):
    ((_, time, value),) = read_readings(save_text(text), timezone=zone)
    assert (time, value) == (expected, 4)


def test_an_abbreviation_with_several_meanings_needs_the_zone(save_text, read_readings):
    with pytest.raises(HeadlandError, match="line 2: CST names several zones"):
        read_readings(save_text("time,air (C)\n2017-11-05 09:00 CST,4\n"))


def test_a_repeated_toa5_header_is_skipped_and_a_changed_one_is_applied(save_text):
    header = TOA5_HEADER.format('"AirT","RH"', '"Deg C","%"')
    changed = TOA5_HEADER.format('"RH","AirT"', '"%","Deg F"')
    rows = [f'"2026-06-01 0{hour}:00:00",{hour},{values}\n' for hour, values in enumerate(("8,70", "9,71", "72,50"))]
    path = save_text(header + rows[0] + header + rows[1] + changed + rows[2])
    with Recording([path], None, ReadOptions(timezone="UTC")) as recording:
        readings = pl.concat(recording.iter_batches())
        assert recording.get_skipped_rows(0).rows() == [(line, "a repeated header") for line in range(6, 10)]
        assert next(recording.iter_rows(1))["line"].to_list() == [15]
    assert [readings.filter(sensor=name)["value"].to_list() for name in ("AirT", "RH")] == [[8, 9, 10], [70, 71, 72]]


def test_a_translated_davis_export_is_read_without_its_compass_points(save_text, read_readings):
    text = (
        "                  Temp   Out  Wind  Leaf\n"
        "   Fecha   Hora    Out   Hum   Dir  Wet 1  Rain\n"
        "17/02/22  6:00p   23.6    88     N      3  9.00\n"
        "17/02/22  6:15p   22.7    91   ONO     15  0.00\n"
    )
    readings = read_readings(save_text(text), timezone="UTC", units="metric")
    expected = {"temp_out": 23.6, "out_hum": 88, "leaf_wet_1": 3, "rain": 9}
    assert {name: value for name, time, value in readings if time == "2022-02-17 18:00"} == expected


def test_a_tomst_dendrometer_and_a_tms_are_read_together(save_text, read_readings):
    tms = save_text("0;2020.10.31 12:00;4;9;10;11;2004;202;0;\n", "data_94184102_0.csv")
    dendrometer = save_text("0;2020.10.31 12:00;4;14.5;-200;-200;8061;205;0;0.0\n", "data_92201058_0.csv")
    actual = {name: value for name, _, value in read_readings(tms, dendrometer)}
    assert actual == {"T1": 9, "T2": 10, "T3": 11, "T": 14.5}


def test_a_unit_in_the_cells_wins_over_the_option(save_text):
    text = "Time,Temperature,Pressure\n2026-06-01T00:00Z,54.3 °F,29.92\xa0inHg\n"
    with Recording([save_text(text)], None, ReadOptions(units="metric")) as recording:
        assert [sensor.unit for sensor in recording.catalog["farm"]] == ["°F", "inHg"]
        assert pl.concat(recording.iter_batches())["value"].to_list() == [54.3, 29.92]
    with pytest.raises(HeadlandError, match="line 3: '12 °C'"):
        Recording([save_text(text + "2026-06-01T01:00Z,12 °C,\n")])


def test_a_row_of_groups_tells_indoor_from_outdoor(save_text, read_readings):
    text = "Time,Outdoor,,Indoor\n,Temperature(℃),Humidity(%),Temperature(℃)\n2026-06-01T00:00Z,3,80,21\n"
    assert [(name, value) for name, _, value in read_readings(save_text(text))] == [
        ("Outdoor Temperature", 3),
        ("Humidity", 80),
    ]


def test_a_workbook_s_metadata_gives_the_zone_and_the_location(tmp_path):
    sheets = {
        "Processed Data Config 1": [
            ["z6-01234", "Port 1"],
            ["Records: 1", "ATMOS 14"],
            ["Timestamp", " °C Air Temperature"],
            [datetime(2026, 5, 14), 14.1],
        ],
        "Metadata": [["Location", "Latitude", 43.61], ["", "Longitude", -104.92], ["", "Time Zone", "UTC-7"]],
    }
    with xlsxwriter.Workbook(tmp_path / "z6.xlsx", {"default_date_format": "mm/dd/yyyy hh:mm"}) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    with Recording([tmp_path / "z6.xlsx"]) as recording:
        assert f"{recording.first:%F %R}" == "2026-05-14 07:00"
        assert recording.catalog["z6"][0].longitude == -104.92
