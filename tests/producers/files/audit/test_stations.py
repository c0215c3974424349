"""Several files are one station's downloads or a network's stations."""

from datetime import datetime, timedelta

import polars as pl
import pytest

from headland.pipeline.errors import HeadlandError
from headland.producers.files.options import OptionRequiredError, ReadOptions
from headland.producers.files.recording import Recording


@pytest.fixture
def save_download(tmp_path):
    """Return a function that saves hourly air temperatures, which depend only on the time and `offset_c`."""

    def save_file(name, hours, offset_c=0, header="time,air (C)", time_format="%FT%RZ"):
        times = [datetime(2026, 5, 1) + timedelta(hours=hour) for hour in hours]
        rows = "".join(f"{time:{time_format}},{5 + time.hour + offset_c}\n" for time in times)
        (path := tmp_path / "raw" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{header}\n{rows}")
        return path

    return save_file


def count_readings(*paths, sensors=None, **options):
    with Recording(paths, sensors, ReadOptions(**options)) as recording:
        readings = pl.concat(recording.iter_batches()).unique(["farm", "sensor", "time"])
    return {f"{farm}/{sensor}": count for farm, sensor, count in readings.group_by("farm", "sensor").len().iter_rows()}


def test_overlapping_downloads_are_one_station(save_download, tmp_path):
    save_download("b.csv", range(48))
    save_download("a.csv", range(24, 72))
    save_download("c.csv", range(72, 96))
    assert count_readings(tmp_path / "raw") == {"raw/air": 96}


def test_files_that_disagree_are_peers_on_one_farm(save_download):
    paths = save_download("a.csv", range(48)), save_download("b.csv", range(48), -8)
    with Recording(paths) as recording:
        features = [(sensor.name, sensor.feature) for sensor in recording.catalog["a"]]
        first_values = pl.concat(recording.iter_batches()).head(2).select("sensor", "value").rows()
    assert features == [("a.air", "a"), ("b.air", "b")]
    assert first_values == [("a.air", 5), ("b.air", -3)]


@pytest.mark.parametrize(
    "pattern",
    ["{station}_2026-05-{day:02}.csv", "{station}/{day}.csv", "{station}-dl{day}.csv", "{station} ({day}).txt"],
)
def test_a_network_s_downloads_are_grouped_by_name(pattern, save_download, tmp_path):
    for station, offset_c in ("north", 0), ("south", 3):
        for day in 1, 2, 3:
            save_download(pattern.format(station=station, day=day), range(24 * day, 24 * day + 24), offset_c)
    counts = count_readings(tmp_path / "raw")
    assert sorted((name[:9], count) for name, count in counts.items()) == [("raw/north", 72), ("raw/south", 72)]


def test_stations_that_sample_at_different_instants_are_not_merged(save_download):
    paths = save_download("a.csv", range(48)), save_download("b.csv", [hour + 0.25 for hour in range(48)])
    assert count_readings(*paths) == {"a/a.air": 48, "a/b.air": 48}


def test_partial_agreement_is_a_question(save_download):
    first, second = save_download("a.csv", range(48)), save_download("b.csv", range(48))
    second.write_text(second.read_text().replace(",1", ",3"))
    with pytest.raises(OptionRequiredError, match=r"a\.csv and b\.csv .* --stations"):
        count_readings(first, second)
    assert count_readings(first, second, stations="one") == {"a/air": 48}
    assert count_readings(first, second, stations="many") == {"a/a.air": 48, "a/b.air": 48}


def test_stated_names_that_differ_without_an_overlap_are_a_question(save_download):
    header = '"TOA5","{}"\n"TIMESTAMP","AirT"\n"TS","Deg C"\n"","Avg"'
    paths = [
        save_download(f"{day}.dat", range(day * 24, day * 24 + 24), 0, header.format(name))
        for day, name in enumerate("XY")
    ]
    with pytest.raises(OptionRequiredError, match="--stations"):
        count_readings(*paths)
    assert count_readings(*paths, stations="many") == {"0/X.AirT": 24, "0/Y.AirT": 24}


def test_distant_stations_are_separate_farms(save_download):
    paths = [
        save_download(f"{name}.csv", range(24), header=f"Latitude: {latitude}\nLongitude: 5.0\ntime,air (C)")
        for name, latitude in (("a", 45.0), ("b", 50.0))
    ]
    assert count_readings(*paths) == {"a/air": 24, "b/air": 24}


def test_a_catalog_s_farms_match_the_files_by_name(save_download, save_text):
    sensors = save_text("farm,sensor,quantity,unit\na,air,air_temperature,C\nb,air,air_temperature,C\n")
    paths = save_download("a_may.csv", range(24)), save_download("b_may.csv", range(24), 2)
    assert count_readings(*paths, sensors=sensors) == {"a/air": 24, "b/air": 24}


def test_a_network_s_draft_catalog_reads_it_again(save_download, tmp_path):
    paths = save_download("a.csv", range(24)), save_download("b.csv", range(24), 2)
    (tmp_path / "draft.csv").write_bytes(Recording(paths).build_draft_csv())
    assert count_readings(*paths, sensors=tmp_path / "draft.csv") == {"a/a.air": 24, "a/b.air": 24}


def test_a_station_column_separates_the_rows(save_text):
    rows = "".join(f"{site},2026-05-01T0{hour}:00Z,{hour}\n" for hour in range(3) for site in "AB")
    assert count_readings(save_text("Site,time,air (C)\n" + rows)) == {"A/air": 3, "B/air": 3}


def test_a_later_download_in_another_unit_is_converted(save_download, read_readings):
    paths = save_download("a.csv", [0]), save_download("b.csv", [1], 44, "time,air (°F)")
    assert [value for *_, value in read_readings(*paths)] == [5, 10]


def test_one_download_shows_the_date_order_of_the_others(save_download, read_readings):
    paths = [save_download(f"{hour}.csv", [hour], time_format="%m/%d/%Y %R") for hour in (25, 20 * 24 + 1)]
    assert [time for _, time, _ in read_readings(*paths, timezone="UTC")] == ["2026-05-02 01:00", "2026-05-21 01:00"]


def test_a_directory_s_other_files_are_named(save_download, tmp_path):
    directory = save_download("a.csv", range(24)).parent
    save_download("daily.csv", range(0, 96, 24), time_format="%F")
    save_download("cleaned.csv", range(24), 9)
    for name in "README.txt", "photo.jpg", "cleaned.csv.methods.txt", ".DS_Store":
        (directory / name).write_text("Downloaded in May\n")
    with Recording([directory]) as recording:
        skipped = {file.name: file.reason for file in recording.accounting.skipped_files}
        assert [file.name for file in recording.accounting.files] == ["a.csv"]
    assert set(skipped) == {"README.txt", "photo.jpg", "cleaned.csv", "cleaned.csv.methods.txt", "daily.csv"}
    (directory / "b.csv").write_text("time,air (C)\n2026-05-02T00:00Z,1,2\n")
    with pytest.raises(HeadlandError, match=r"b\.csv, line 2"):
        Recording([directory])
