"""Runs every query against a real InfluxDB, which a real worker has filled from the demo farms."""

import time
from collections import Counter
from dataclasses import replace

import polars as pl
import pytest
from integration import IntegrationHarness, wait_until
from servers import running_servers
from viewer import ALL, Viewer, expand_macros, query_rows

from headland.dashboards.grafana.provisioning import build_dashboards
from headland.dashboards.grafana.rules import build_alert_rules
from headland.dashboards.grafana.selection import MAX_FARMS
from headland.flows.live.demo_farms import DemoFarms
from headland.flows.nightly.canary import run_canary
from headland.flows.nightly.scores import Score, store_scores
from headland.pipeline.catalog import Sensor
from headland.pipeline.config import Services
from headland.pipeline.influx.client import Influx
from headland.pipeline.influx.lines import encode_catalog, encode_finding, encode_finding_statuses, encode_point
from headland.pipeline.influx.queries import query_farms, query_findings, query_runs
from headland.pipeline.influx.sink import InfluxSink, join_lines
from headland.pipeline.model.quantities import BY_LABEL, Quantity
from headland.pipeline.model.records import CONDITION_CHECKS, LIVE, Finding, as_observations
from headland.pipeline.model.times import to_datetime
from headland.pipeline.notices import FarmCatalog, Rule

DASHBOARDS = {dashboard["title"]: dashboard for dashboard in build_dashboards()}
RULES = {rule["title"]: rule for rule in build_alert_rules()}
NORTH, ALDER, HEALTHY = "North/2", "alder-brook", "kowhai-flat"
MASTS, AMBIGUOUS_NAME = [f"zz-mast-{index}" for index in range(MAX_FARMS)], "station.wind"
EXTRA_READINGS = {
    "air_pressure": 1010.0,
    "wind_direction": 270.0,
    "soil_tension": 30.0,
    "soil_conductivity": 0.4,
    "leaf_wetness": 20.0,
    "surface_temperature": 12.0,
}


@pytest.fixture(scope="module")
def demo(stack, tmp_path_factory):
    """Publish the demo farms in the `live` run, the only one that the alert rules query."""
    harness = IntegrationHarness(stack, tmp_path_factory.mktemp("demo"))
    try:
        harness.start_worker()
        harness.history = DemoFarms(LIVE, time.time()).read_until(time.time())
        # The simulator has no battery sensor. These farms also exceed MAX_FARMS, and make a sensor name ambiguous.
        volts = pl.DataFrame(
            {"farm": MASTS[0], "time": to_datetime(time.time()), "sensor": AMBIGUOUS_NAME, "value": 3.6}
        )
        masts = [FarmCatalog(farm=name, sensors=(Sensor(AMBIGUOUS_NAME, "battery_voltage", "V"),)) for name in MASTS]
        masts[0] = masts[0].model_copy(update={"rules": (Rule(check="threshold", sensor=AMBIGUOUS_NAME, below=3.7),)})
        # The demo farms also lack these quantities.
        sensors = tuple(Sensor(name, name, BY_LABEL[name].unit) for name in EXTRA_READINGS)
        masts[0] = masts[0].model_copy(update={"sensors": masts[0].sensors + sensors})
        extras = [volts.with_columns(sensor=pl.lit(name), value=value) for name, value in EXTRA_READINGS.items()]
        harness.publish([*harness.history, *masts, as_observations(pl.concat([volts, *extras]))])
        harness.wait_for_zero_lag()
        store_scores(harness.influx, run_canary(harness.services, [], 120), round(time.time() * 1000))
        wait_until(lambda: harness.influx.query(["SELECT lag FROM worker_health"])[0].height, "the worker's report")
        yield harness
    finally:
        harness.close()


def open_dashboard(harness, title, **selections):
    return Viewer(harness.influx, DASHBOARDS[title], **selections)


def evaluate_rule(harness, title):
    step = RULES[title]["data"][0]
    rows = query_rows(harness.influx, expand_macros(step["model"]["query"], step["relativeTimeRange"]["from"]))
    return {row.pop("farm", None): next(value for name, value in row.items() if name != "time") for row in rows}


def query_open_findings(harness, *farms):
    return [finding for farm in farms for finding in query_findings(harness.influx, LIVE, farm) if not finding.closed]


@pytest.mark.parametrize("title", DASHBOARDS)
def test_every_query_returns_rows(demo, title):
    # No single farm has every quantity: only plants have sensors of an unlisted quantity.
    farms = {"Farm": [NORTH, "greenhouse", MASTS[0], ALL], "Frost": [NORTH, ALL]}.get(title)
    viewers = [open_dashboard(demo, title, farm=farm) for farm in farms] if farms else [open_dashboard(demo, title)]
    assert [name for name in viewers[0].options if not any(viewer.options[name] for viewer in viewers)] == []
    for panel in viewers[0].panels:
        panel_results = next((results for viewer in viewers if all(results := viewer.query_panel(panel))), None)
        assert panel_results, panel["title"]
        for columns in (
            transformation["options"]["include"]["names"] for transformation in panel["transformations"][:1]
        ):
            assert set(columns) <= {"Time", *panel_results[0][0]}
    for annotation in DASHBOARDS[title]["annotations"]["list"]:
        first, *_ = viewers[0].query(annotation["target"]["query"])
        assert all(first[part] for part in ("time", "title", "text", "tags"))


def test_alert_rules_count_open_findings(demo):
    assert [title for title in RULES if not evaluate_rule(demo, title)] == []
    faults = Counter(
        finding.farm
        for finding in query_open_findings(demo, NORTH, ALDER, HEALTHY)
        if finding.check not in CONDITION_CHECKS
    )
    counts = evaluate_rule(demo, "Sensor fault")
    assert {farm: counts.get(farm, 0) for farm in (NORTH, ALDER, HEALTHY)} == {HEALTHY: 0, **faults}
    assert faults[NORTH] and faults[ALDER]
    assert evaluate_rule(demo, "Frost unknown") == {ALDER: 0}  # its thermometer has recovered
    assert evaluate_rule(demo, "Limit exceeded") == {MASTS[0]: 1}
    assert evaluate_rule(demo, "No worker") == {None: 1}
    assert evaluate_rule(demo, "Drills failed") == {None: 0}


@pytest.mark.parametrize("farms", [[NORTH], [NORTH, ALDER], ALL])
def test_fleet_shows_the_selected_farms(demo, farms):
    fleet = open_dashboard(demo, "Fleet", farm=farms)
    assert fleet.options["run"] == [LIVE]  # the canary's run is excluded
    names = fleet.options["farm"] if farms == ALL else farms
    expected = query_open_findings(demo, *names)
    rows = fleet.get_rows("Open findings") + fleet.get_rows("Silent sensors", "table")
    assert sorted((row["farm"], row["sensor"], row["check"], row["message"]) for row in rows) == sorted(
        (finding.farm, finding.sensor, finding.check, finding.message) for finding in expected
    )
    assert fleet.get_stat("Farms") == len(names)
    assert fleet.get_stat("Farms at frost risk") == len(
        {finding.farm for finding in expected if finding.check in ("frost", "frost_watch")}
    )
    assert (
        fleet.get_stat("Open faults")
        == sum(finding.check not in (*CONDITION_CHECKS, "silent") for finding in expected)
        > 0
    )


@pytest.mark.parametrize(
    ("features", "beds"), [([NORTH], {NORTH}), ([NORTH, "orchard"], {NORTH, "orchard"}), (ALL, {NORTH, "orchard"})]
)
def test_farm_shows_the_selected_features(demo, features, beds):
    farm = open_dashboard(demo, "Farm", farm=NORTH, feature=features)
    assert farm.get_sensors("Soil moisture") == {f"{bed}.vwc.{probe}" for bed in beds for probe in "abc"}
    assert bool(farm.get_rows("Air temperature")) == (features == ALL)


@pytest.mark.parametrize("farms", [[NORTH], [NORTH, ALDER], ALL])
def test_farm_and_frost_have_separate_series_per_farm(demo, farms):
    names = [NORTH, ALDER, HEALTHY] if farms == ALL else farms
    farm, frost = open_dashboard(demo, "Farm", farm=farms), open_dashboard(demo, "Frost", farm=farms)
    catalogs = [message for message in demo.history if isinstance(message, FarmCatalog) and message.farm in names]
    sensors = [(catalog.farm, sensor) for catalog in catalogs for sensor in catalog.sensors]
    probes = {(name, sensor.name) for name, sensor in sensors if sensor.quantity == Quantity.SOIL_MOISTURE}
    assert {series for series in farm.get_series("Soil moisture") if series[0] in names} == probes
    rows = {(row["farm"], row["sensor"], row["check"]) for row in farm.get_rows("Open findings")}
    assert rows == {
        (finding.farm, finding.sensor, finding.check) for finding in query_open_findings(demo, *farm.options["shown"])
    }
    for title in "Temperature", "Chance of frost", "Chance of frost, hour by hour", "Frost outlook":
        assert {name for name, sensor in frost.get_series(title) if sensor == "station.air"} >= set(names)
        assert {name for name, _ in frost.get_series(title)} <= set(frost.options["farm"] if farms == ALL else farms)


def test_omitted_farms_and_ambiguous_sensors_are_counted_and_not_drawn(demo):
    all_farms = open_dashboard(demo, "Farm")
    assert all_farms.get_stat("Farms left out") == len(all_farms.options["farm"]) - MAX_FARMS
    two_farms = open_dashboard(demo, "Farm", farm=[NORTH, MASTS[0]])
    assert two_farms.get_stat("Sensors not drawn") == 1 and not two_farms.get_rows("Farms left out")
    assert two_farms.get_series("Wind speed") == two_farms.get_series("Battery voltage") == set()
    one_farm = open_dashboard(demo, "Farm", farm=[NORTH])
    assert one_farm.get_series("Wind speed") == {(NORTH, AMBIGUOUS_NAME)} and not one_farm.get_rows("Sensors not drawn")


def test_a_plugin_finding_counts_as_a_fault(harness):
    finding = Finding(
        LIVE, NORTH, "t0", "salt_crust", "warning", to_datetime(time.time() - 60), None, "message text", {}
    )
    catalog = FarmCatalog(farm=NORTH, sensors=(Sensor("t0", "air_temperature", "degC"),))
    now_ms = round(time.time() * 1000)
    harness.influx.ensure_database()
    lines = [*encode_catalog(catalog, now_ms), *encode_finding_statuses([finding], now_ms), encode_finding(finding)]
    harness.influx.write(b"".join(lines))
    farm = open_dashboard(harness, "Farm")
    assert open_dashboard(harness, "Fleet").get_stat("Open faults") == farm.get_stat("Open faults") == 1
    assert [row["text"] for row in farm.query(DASHBOARDS["Farm"]["annotations"]["list"][0]["target"]["query"])] == [
        "message text"
    ]
    assert evaluate_rule(harness, "Sensor fault") == {NORTH: 1}


def test_a_failed_drill_shows_until_it_passes(demo):
    for seconds_ago, problem in (20, "recall fell"), (10, None):
        store_scores(
            demo.influx, [Score("faults", "drift", problem=problem)], round((time.time() - seconds_ago) * 1000)
        )
        assert (
            open_dashboard(demo, "Drills").get_stat("Failed cases")
            == evaluate_rule(demo, "Drills failed")[None]
            == bool(problem)
        )
        assert [row["problem"] for row in open_dashboard(demo, "Drills", drill=["faults"]).get_rows("Last night")] == [
            problem
        ]


def test_only_the_latest_catalog_is_used(demo):
    first = next(message for message in demo.history if isinstance(message, FarmCatalog) and message.farm == HEALTHY)
    corrected = {"bed1.temp.a": {"quantity": Quantity.AIR_TEMPERATURE, "feature": None}}
    sensors = tuple(
        replace(sensor, **corrected.get(sensor.name, {})) for sensor in first.sensors if sensor.feature != "bed3"
    )
    demo.publish([first.model_copy(update={"sensors": sensors})])
    demo.wait_for_zero_lag()
    farm = open_dashboard(demo, "Farm", farm=HEALTHY)
    assert farm.options["feature"] == ["bed1", "bed2", "station"]
    assert farm.get_sensors("Air temperature") == {"station.air", "bed1.temp.a"}
    assert "bed1.temp.a" not in farm.get_sensors("Soil temperature")
    assert farm.get_sensors("Sensor health") == {sensor.name for sensor in sensors}


def test_dashboards_recover_after_retention_deletes_metadata(demo):
    def get_displayed():
        farm = open_dashboard(demo, "Farm", farm=ALDER)
        return farm.get_sensors("Soil moisture"), {
            (row["sensor"], row["opened"]) for row in farm.get_rows("Open findings")
        }

    before = get_displayed()
    demo.workers[0].drain()
    demo.influx.execute([f"DELETE FROM {name}" for name in ("sensors", "farms", "findings", "standing")])
    assert all(before) and not open_dashboard(demo, "Fleet").options["farm"]
    demo.start_worker(quiet_after="3s")
    wait_until(
        lambda: ALDER in open_dashboard(demo, "Fleet").options["farm"] and get_displayed() == before,
        "the metadata refresh",
    )


def test_queries_handle_a_thousand_farms(harness):
    now_ms, sensors = round(time.time() * 1000), tuple(Sensor(f"t{n}", "air_temperature", "degC") for n in range(24))
    lines = []
    for index in range(1000):
        farm, opened = f"O'Neill (east) {index}", to_datetime(time.time() - 400 * 86400)
        lines += encode_catalog(FarmCatalog(farm=farm, sensors=sensors), now_ms)
        checks = ["drift", "silent"] + ["frost", "frost_watch"] * (index < 100) + ["frost_unknown"] * (index == 7)
        findings = [Finding(LIVE, farm, "t0", check, "warning", opened, None, "message text", {}) for check in checks]
        lines += encode_finding_statuses(findings, now_ms - 200 * 86_400_000)
        lines += encode_finding_statuses([replace(findings[0], closed=opened)] * (index % 2), now_ms)
        tags = {"run": LIVE, "farm": farm, "sensor": "t0"}
        lines += (encode_point("frost", tags, {"chance": 0.1}, now_ms - hour * 3_600_000) for hour in range(24))
        lines += (
            encode_point("readings", tags | {"sensor": sensor.name}, {"value": 1, "quality": "good"}, now_ms)
            for sensor in sensors
        )
    harness.influx.ensure_database()
    for body in join_lines(lines):
        harness.influx.write(body)

    fleet = open_dashboard(harness, "Fleet")
    counts = {"Farms": 1000, "Farms at frost risk": 100, "Open faults": 500, "Silent sensors": 1000}
    assert {title: fleet.get_stat(title) for title in counts} == counts
    assert (
        len(fleet.get_rows("Frost outlook")) == len(open_dashboard(harness, "Frost").get_rows("Frost outlook")) == 1000
    )
    assert len(open_dashboard(harness, "Farm").get_series("Air temperature")) == 24 * MAX_FARMS
    assert evaluate_rule(harness, "Frost unknown") == {"O'Neill (east) 7": 1}
    assert len(open_dashboard(harness, "Farm", farm="O'Neill (east) 7").get_sensors("Air temperature")) == 24
    for title in "Fleet", "Farm", "Frost":
        started_s = time.monotonic()
        viewer = open_dashboard(harness, title)
        for panel in viewer.panels:
            viewer.query_panel(panel)
        print(f"{title}: {time.monotonic() - started_s:.2f} s")


@pytest.mark.parametrize("index_version", ["inmem", "tsi1"])  # InfluxDB 2 always uses tsi1
def test_drills_and_deleted_farms_are_in_no_list(index_version):
    with running_servers("influx", influx_settings={"data": {"index-version": index_version}}) as servers:
        influx, now_ms = Influx(Services(influx_url=servers.influx_url)), round(time.time() * 1000)
        influx.ensure_database()
        kept = [(LIVE, "kept"), ("drill-recent", "canary")]
        deleted = [(LIVE, "retired"), ("drill-expired", "canary"), ("replay-old", "kept")]
        for run, farm in kept + deleted:
            catalog = FarmCatalog(run=run, farm=farm, sensors=(Sensor("air", "air_temperature", "degC", feature=farm),))
            reading = encode_point("readings", {"run": run, "farm": farm, "sensor": "air"}, {"value": 1}, now_ms)
            influx.write(b"".join([*encode_catalog(catalog, now_ms), reading]))
        for run, farm in deleted:
            InfluxSink(influx).delete_farm(run, farm, [])
        options = Viewer(influx, DASHBOARDS["Farm"]).options
        assert [options[name] for name in ("run", "farm", "shown", "feature")] == [[LIVE], *[["kept"]] * 3]
        assert (query_runs(influx), query_farms(influx, LIVE)) == (["drill-recent", LIVE], ["kept"])
