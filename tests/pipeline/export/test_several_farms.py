import json
import shutil

import polars as pl
import pytest
from exports import run_cli

from headland.pipeline.errors import HeadlandError
from headland.pipeline.export.collection import choose_directory_names

FARMS = ["../North 2", "North/2", "south"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Three farms with cold nights. The record of `south` ends a day before the others."""
    directory = tmp_path_factory.mktemp("several")
    rows = [
        f"{farm},2026-04-{1 + hour // 24:02}T{hour % 24:02}:00Z,air,{10 - abs(hour % 24 - 14) + hour % 7 / 10}\n"
        for farm in FARMS
        for hour in range(48 if farm == "south" else 72)
    ]
    (directory / "readings.csv").write_text("farm,time,sensor,value\n" + "".join(rows))
    (directory / "sensors.csv").write_text("sensor,quantity,unit\nair,air_temperature,degC\n")
    run_cli("replay", directory / "readings.csv", "--sensors", directory / "sensors.csv", "--out", directory / "out")
    return directory / "out"


def export_farms(results, out, *options):
    return [json.loads(line) for line in run_cli("export", results, "--out", out, "--json", *options).splitlines()]


def test_every_farm_is_exported_with_its_outlooks_and_verifies_and_replays(results, tmp_path):
    manifests = export_farms(results, out := tmp_path / "export", "--all")
    assert sorted(path.name for path in out.iterdir()) == ["North-2", "North-2-2", "farms.json", "south"]
    assert [manifest["farm"] for manifest in manifests] == FARMS
    for manifest in manifests:
        expected = pl.read_parquet(results / "frost.parquet").filter(farm=manifest["farm"])
        assert expected.height and pl.read_parquet(f"{manifest['out']}/frost.parquet").equals(expected)
    assert run_cli("verify", out).count("Intact") == 3
    run_cli("replay", out, "--out", tmp_path / "again")
    for name in "readings.parquet", "frost.parquet":
        expected, actual = (pl.read_parquet(path / name).sort("farm", "time") for path in (results, tmp_path / "again"))
        assert actual.equals(expected)


def test_farms_are_chosen_by_name_or_omitted_for_having_no_readings(results, tmp_path):
    chosen = export_farms(results, tmp_path / "chosen", "--farm", "south", "--farm", "North/2")
    recent = export_farms(results, tmp_path / "recent", "--all", "--from", "2026-04-03")
    assert [[manifest["farm"] for manifest in manifests] for manifests in (chosen, recent)] == [FARMS[1:], FARMS[:2]]
    assert pl.read_parquet(tmp_path / "recent/North-2/frost.parquet")["time"].min().day == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "has 3 farms; give --all"),
        (["--farm", "south", "--farm", "west"], "no farm 'west'"),
        (["--farm", "south", "--farm", "North/2", "--from", "2026-04-03"], "'south' has no readings in that span"),
    ],
)
def test_a_failed_export_of_several_farms_leaves_no_files(results, tmp_path, options, message):
    with pytest.raises(HeadlandError, match=message):
        export_farms(results, tmp_path / "export", *options)
    assert list(tmp_path.iterdir()) == []


def test_verify_reports_an_altered_a_replaced_and_a_missing_farm(results, tmp_path):
    export_farms(results, tmp_path, "--all")
    (tmp_path / "south/frost.parquet").write_bytes(b"")
    with pytest.raises(HeadlandError, match=r"south does not match its manifest: frost\.parquet is altered"):
        run_cli("verify", tmp_path)
    shutil.copytree(tmp_path / "North-2", tmp_path / "south", dirs_exist_ok=True)
    with pytest.raises(HeadlandError, match="is not the export of 'south'"):
        run_cli("verify", tmp_path)
    shutil.rmtree(tmp_path / "south")
    with pytest.raises(HeadlandError, match="south is not a complete export: no such directory"):
        run_cli("verify", tmp_path)


def test_directory_names_are_unique_and_within_the_limit_of_a_file_name():
    names = choose_directory_names(["a", "A", "a-2", "..", "/", "\U00020000" * 200])
    assert list(names.values())[:5] == ["a", "A-2", "a-2-2", "farm", "farm-2"]
    assert all(len(name.encode()) < 250 for name in names.values())
