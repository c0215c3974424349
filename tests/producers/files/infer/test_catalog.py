"""Catalog inference from headings and values."""

import polars as pl
import pytest

from headland.pipeline.errors import HeadlandError
from headland.producers.files import text
from headland.producers.files.options import ReadOptions
from headland.producers.files.recording import Recording


def infer_catalog(path, **options):
    with Recording([path], options=ReadOptions(**options)) as recording:
        types = {sensor.name: (sensor.quantity.label, sensor.unit) for sensor in recording.catalog["farm"]}
        return types, recording.draft.unknown_columns


def test_units_are_inferred_from_values(save_text):
    path = save_text("time,Moisture,RH,Batt,Probe 1,Probe 2,Notes\n2026-04-13T00:00Z,28.1,0.8,3300,0.31,14.2,mowed\n")
    assert infer_catalog(path) == (
        {
            "Moisture": ("soil_moisture", "%"),
            "RH": ("relative_humidity", "fraction"),
            "Batt": ("battery_voltage", "mV"),
            "Probe 1": ("soil_moisture", "m3/m3"),
        },
        ["Probe 2"],
    )


def test_a_temperature_without_a_unit_requires_the_units_option(save_text):
    path = save_text("time,vwc,temp_air,Soil temp (C)\n2026-04-13T00:00Z,0.3,41,5\n")
    with pytest.raises(HeadlandError, match=r"temp_air; give --units"):
        infer_catalog(path)
    actual, _ = infer_catalog(path, units="us")
    assert (actual["temp_air"][1], actual["Soil temp"][1]) == ("degF", "C")
    assert infer_catalog(path, skip_unlisted=True)[1] == ["temp_air"]


@pytest.mark.parametrize("headings", ["Air (°F)\n", "Air (F)\n,-\n", "Air （℉）\n", "Air\n,[degF]\n"])
def test_unit_notations_are_parsed(headings, save_text):
    actual, _ = infer_catalog(save_text(f"time,{headings}2026-04-13T00:00Z,41\n"))
    assert actual["Air"][1][-1] == "F"


def test_possible_sensors_are_distinguished_from_unsupported_columns(save_text):
    headings = "time,vwc,North,Block A (%),Temp,Bed 1 (dS/m),pH,Inside Temp - °F\n,,,,mV,,,\n"
    assert infer_catalog(save_text(headings + "2026-04-13T00:00Z,0.3" + ",5" * 6))[1] == [
        "North",
        "Block A (%)",
        "Temp",
    ]


def test_percent_formatted_cells_are_scaled(tmp_path, save_text, read_readings):
    times = {"time": ["2026-04-13T00:00Z"]}
    pl.DataFrame(times | {"vwc (%)": [0.281]}).write_excel(tmp_path / "a.xlsx", column_formats={"vwc (%)": "0.0%"})
    csv_path = save_text("time;vwc\n2026-04-13T00:00Z;28,1 %\n")
    assert read_readings(tmp_path / "a.xlsx") == read_readings(csv_path) == [("vwc", "2026-04-13 00:00", 28.1)]
    assert infer_catalog(csv_path)[0]["vwc"] == ("soil_moisture", "%")
    pl.DataFrame(times | {"vwc a (%)": [0.3], "vwc b (%)": [28.1]}).write_excel(tmp_path / "b.xlsx")
    assert [value for *_, value in read_readings(tmp_path / "b.xlsx")] == [0.3, 28.1]


@pytest.mark.parametrize("heading", ["North", "North (%)", "vwc", "vwc (%)", "vwc (percent)"])
def test_percent_formatted_cells_are_scaled_by_the_catalog_unit(tmp_path, read_readings, heading):
    sheet = pl.DataFrame({"time": ["2026-04-13T00:00Z"], heading: [0.281]})
    sheet.write_excel(tmp_path / "a.xlsx", column_formats={heading: "0.0%"})
    (tmp_path / "sensors.csv").write_text(f"sensor,quantity,unit,column\nprobe,soil_moisture,%,{heading}\n")
    assert read_readings(tmp_path / "a.xlsx", sensors=tmp_path / "sensors.csv") == [("probe", "2026-04-13 00:00", 28.1)]


def test_percent_formatted_cells_are_scaled_in_a_long_sheet(tmp_path, read_readings):
    sheet = pl.DataFrame({"sensor": ["North", "rh", "air"], "time": "2026-04-13T00:00Z", "value": [0.281, 55, 0.5]})
    sheet.write_excel(tmp_path / "a.xlsx")
    rows = "probe,soil_moisture,%,North\nrh,relative_humidity,%,\nair,air_temperature,degC,\n"
    (tmp_path / "sensors.csv").write_text(f"sensor,quantity,unit,column\n{rows}")
    actual = {name: value for name, _, value in read_readings(tmp_path / "a.xlsx", sensors=tmp_path / "sensors.csv")}
    assert actual == {"probe": 28.1, "rh": 55, "air": 0.5}


def test_a_long_table_catalog_is_inferred_from_sensor_names(save_text):
    path = save_text(
        "sensor,time,value\nbed1.vwc,2026-04-13T00:00Z,28\nair,2026-04-13T00:00Z,3\nx,2026-04-13T00:00Z,3\n"
    )
    expected = {"bed1.vwc": ("soil_moisture", "%"), "air": ("air_temperature", "degC")}
    assert infer_catalog(path, units="metric") == (expected, ["x"])


def test_a_unit_is_inferred_from_values_in_a_later_chunk(save_text, monkeypatch):
    monkeypatch.setattr(text.Text.iter_blocks, "__defaults__", (30,))
    rows = "".join(f"2026-04-13T0{hour}:00Z,0.3,{28 if hour == 9 else ''}\n" for hour in range(10))
    assert infer_catalog(save_text("time,vwc a,vwc b\n" + rows))[0]["vwc b"] == ("soil_moisture", "%")
