import json
from typing import get_args

import polars as pl
import pytest
from typer.testing import CliRunner

from headland.flows.cli import app
from headland.flows.scenario import Scenario, find_scenario, load_scenario
from headland.flows.scenario.plants import FARM
from headland.flows.scenario.timeline import get_sensor_fault_kinds
from headland.flows.simulation import Simulation
from headland.pipeline.errors import HeadlandError
from headland.producers.simulation.farm.sensors import SENSOR_MODELS, iter_mounts
from headland.producers.simulation.farm.settings import Bed, FarmSettings, StationQuantity
from headland.producers.simulation.farm.soil import TEXTURES


def test_fault_scenarios_cover_every_quantity_fault_and_device():
    scenarios = [load_scenario(find_scenario(name)) for name in ("reference-faults", "station-faults")]
    farms = [scenario.settings for scenario in scenarios]
    beds, kinds = [bed for farm in farms for bed in farm.beds], {*get_sensor_fault_kinds(FARM), *FARM.defects}
    assert {mount.quantity for farm in farms for mount in iter_mounts(farm)} == set(SENSOR_MODELS)
    assert {quantity for farm in farms for quantity in farm.station} == set(get_args(StationQuantity))
    assert {fault.kind for scenario in scenarios for fault in scenario.faults} == kinds
    used_fields = {name for farm in farms for name, value in farm if value}
    assert set(FarmSettings.model_fields) - used_fields == {"weather"}  # set by --weather
    assert {bed.soil for bed in beds} == set(TEXTURES)
    non_default_fields = {name for bed in beds for name, value in bed if value != Bed.model_fields[name].default}
    assert non_default_fields == set(Bed.model_fields)
    assert farms[0].radio.outages
    assert farms[0].radio.reboots


def test_reference_fleet_members_differ():
    header = {"name": "a", "description": "", "plant": "farm", "start": "2026-06-01", "duration": "1d"}
    scenario = Scenario.model_validate(header | {"settings": {"layout": "reference", "count": 3}})
    readings = pl.concat(item for item in Simulation(scenario).stream("a") if isinstance(item, pl.DataFrame))
    assert readings.height == 3 * 288 * len(list(iter_mounts(FarmSettings(layout="reference"))))
    assert readings.group_by("farm", "sensor").agg(pl.sum("value")).filter(sensor="well.level")["value"].n_unique() == 3


def test_easter_freeze_replay_warns_before_each_frost(shared, tmp_path):
    weather = shared / "data/weather/KS_Manhattan_6_SSW.csv"
    result = CliRunner().invoke(app, ["run", "reference", "--weather", str(weather), "--out", str(tmp_path), "--json"])
    frosts = json.loads(result.stdout)["frosts"]
    assert (len(frosts), min(frost["minimum_c"] for frost in frosts)) == (7, -10.2)
    assert all(frost["lead_s"] >= 3 * 3600 for frost in frosts)
    readings = pl.read_parquet(tmp_path / "readings.parquet")
    assert "unassessed" not in readings.filter(pl.col("time") > pl.min("time") + pl.duration(days=1))["quality"]


def test_run_outside_weather_record_is_rejected(shared):
    arguments = ["run", "demo", "--weather", str(shared / "data/weather/KS_Manhattan_6_SSW.csv")]
    with pytest.raises(HeadlandError, match="runs from 2003-10-02 to 2017-10-04; choose another --start"):
        CliRunner().invoke(app, arguments, catch_exceptions=False)
