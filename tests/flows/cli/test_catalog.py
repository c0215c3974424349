"""`headland catalog show`, `diff` and `push`, on real Kafka."""

import json
from dataclasses import replace

from headland.flows.live.catalogs import compare_catalogs, format_diff, format_sensors_csv, read_catalogs
from headland.pipeline.catalog import Sensor
from headland.pipeline.notices import FarmCatalog, FarmDeletion, Rule
from headland.producers.files.parse.catalog import read_sensors

AIR = Sensor("air", "air_temperature", "degC", "station", interval_s=600, latitude=51.5, longitude=-0.125)
RAIN = Sensor('=rain, north "2"', "rain", "in", gain=1 / 3, cumulative=True, timezone="Europe/London")
VALVE = Sensor("valve", "other", "", states=("shut", "open"), regulated=True, column="Valve 1", interval_s=2_592_000)
RULES = Rule(check="range", sensor="air", highest=45), Rule(check="noise", enabled=False)


def write_sensors(directory, *sensors, farm="orchard"):
    (path := directory / "sensors.csv").write_text(format_sensors_csv([FarmCatalog(farm=farm, sensors=sensors)]))
    return path


def get_units(harness, farm):
    return {sensor.name: sensor.unit for sensor in read_catalogs(harness.services)[farm].sensors}


def test_shown_catalogs_and_settings_push_back_unchanged(live, tmp_path):
    catalogs = [FarmCatalog(farm="North/2", sensors=(RAIN, AIR, VALVE), rules=RULES)]
    catalogs += [FarmCatalog(farm="ö, 'x'", sensors=(AIR,)), FarmCatalog(run="drill-1", farm="other", sensors=(AIR,))]
    live.publish(catalogs)
    live.wait_for_zero_lag()
    sensors, settings = tmp_path / "sensors.csv", tmp_path / "checks.yaml"
    sensors.write_text(live.run_command("catalog", "show").stdout)
    settings.write_text(live.run_command("catalog", "show", "--settings").stdout)
    assert read_sensors(sensors).by_farm == {"North/2": [RAIN, AIR, VALVE], "ö, 'x'": [AIR]}
    result = live.run_command("catalog", "push", sensors, "--settings", settings)
    assert result.stdout == "No changes.\nPushed. Farms: 2. Sensors: 4.\n", result.stderr
    (shown,) = live.run_json_command("catalog", "show", "North/2")
    assert [rule["check"] for rule in shown["rules"]] == ["range", "noise"]
    assert "did you mean 'North/2'" in live.run_command("catalog", "show", "North/3").stderr


def test_diff_and_dry_run_list_the_changes_and_publish_nothing(live, tmp_path):
    live.publish([FarmCatalog(farm="orchard", sensors=(AIR, VALVE), rules=RULES)])
    live.wait_for_zero_lag()
    record_count = len(live.read_records("observations"))
    (settings := tmp_path / "checks.yaml").write_text("checks: [{check: range, sensor: air, highest: 40}]")
    path = write_sensors(tmp_path, replace(AIR, unit="degF", feature=None), Sensor("wind", "wind_speed", "mph"))
    assert live.run_command("catalog", "diff", path, "--settings", settings).stdout.splitlines() == [
        "orchard:",
        "  + wind: wind_speed, mph",
        "  - valve (no longer checked; its findings close)",
        "  ~ air: unit degC -> degF, feature station -> (empty) (its baselines restart; its findings close)",
        "  - rule {check: range, sensor: air, highest: 45}",
        "  - rule {check: noise, enabled: false}",
        "  + rule {check: range, sensor: air, highest: 40}",
    ]
    (result,) = live.run_json_command("catalog", "push", path, "--dry-run")
    (change,) = result["changes"]
    assert (result["pushed"], change["dropped"], change["reset"], change["settings"]) == (
        False,
        ["valve"],
        ["air"],
        None,
    )
    assert len(live.read_records("observations")) == record_count


def test_push_asks_before_it_drops_a_sensor_or_changes_a_unit_even_with_no_worker(harness, tmp_path):
    assert harness.run_command("catalog", "push", write_sensors(tmp_path, AIR, VALVE)).returncode == 0
    result = harness.run_command("catalog", "push", path := write_sensors(tmp_path, AIR), "--json")
    assert (result.returncode, result.stdout) == (1, "")
    assert "would drop orchard/valve, so nothing was changed; pass --yes" in result.stderr
    result = harness.run_in_terminal("catalog", "push", path, answer="")
    assert (result.returncode, "This will drop orchard/valve. Continue? [y/N]" in result.stderr) == (1, True)
    result = harness.run_command("catalog", "add", "orchard", "air", "air_temperature", "degC", "--gain", "0.1")
    assert (result.returncode, "unit or calibration of orchard/air" in result.stderr) == (1, True)
    assert get_units(harness, "orchard") == {"air": "degC", "valve": ""}

    assert harness.run_in_terminal("catalog", "push", path, answer="y").returncode == 0
    assert get_units(harness, "orchard") == {"air": "degC"}
    path = write_sensors(tmp_path, replace(AIR, unit="K"))
    assert harness.run_in_terminal("catalog", "push", path, answer="n").returncode == 1
    result = harness.run_command("catalog", "push", path, "--json")  # a script may change a unit
    assert json.loads(result.stdout)["changes"][0]["changed"] == {"air": {"unit": ["degC", "K"]}}
    assert get_units(harness, "orchard") == {"air": "K"}


def test_unread_notices_apply_on_top_of_the_saved_catalog(harness):
    harness.publish([FarmCatalog(farm=farm, sensors=(AIR,)) for farm in ("a", "b", "c")])
    worker = harness.start_worker()
    harness.wait_for_zero_lag()
    worker.drain()
    harness.publish([FarmCatalog(farm="a", sensors=(VALVE,), keeps_other_sensors=True), FarmDeletion(farm="b")])
    harness.send_raw([b'{"kind": "catalog", "farm": "c"}', b'{"kind"'], key=b"c")
    catalogs = read_catalogs(harness.services)
    assert {farm: catalog.sensors for farm, catalog in catalogs.items()} == {"a": (AIR, VALVE), "c": (AIR,)}


def test_another_spelling_of_a_unit_or_a_new_location_resets_nothing():
    current = FarmCatalog(farm="f", sensors=(AIR,))
    diff = compare_catalogs(current, FarmCatalog(farm="f", sensors=(replace(AIR, unit="°C", latitude=52),)))
    assert (diff.reset, format_diff(diff)) == ([], "f:\n  ~ air: unit degC -> °C, latitude 51.5 -> 52.0")
    assert format_diff(compare_catalogs(None, current)) == "f: a new farm. Sensors: 1."
