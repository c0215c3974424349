"""`headland delete`, on real Kafka and InfluxDB."""

import asyncio
import json
import time
from datetime import UTC, datetime

import polars as pl
import yaml
from integration import wait_until
from live_worker import AIR

from headland.flows.live.deletion import apply_deletion, plan_deletion
from headland.flows.live.farms import list_live_farms
from headland.pipeline.alerts.acknowledge import acknowledge_findings
from headland.pipeline.alerts.state import Mute
from headland.pipeline.alerts.store import read_snapshot, write_mute
from headland.pipeline.influx.lines import HEALTH
from headland.pipeline.influx.queries import query_farms, query_runs
from headland.pipeline.model.records import LIVE, as_observations
from headland.pipeline.model.times import to_datetime
from headland.pipeline.notices import FarmCatalog, Primed

NAMES = [
    "north",
    "north-2",
    "north 2",
    "North",
    "north*",
    "nor",
    "north,run=live",
    "north' OR 'a'='a",
    'n"o\\rth',
    "/.*/",
]


def build_farm_stream(farm, run=LIVE):
    """A reading from before 1970, a gap that is a `silent` finding, and recent readings that open a `range` one."""
    times = [
        datetime(1960, 1, 1, tzinfo=UTC),
        *(to_datetime(time.time() // 60 * 60 - 600 * age) for age in range(6, 0, -1)),
    ]
    readings = pl.DataFrame({"farm": farm, "time": times, "sensor": "air", "value": [9.0, 9.1, 9.2, *[-127.0] * 4]})
    return [FarmCatalog(run=run, farm=farm, sensors=(AIR,)), as_observations(readings, run)]


def count_points_by_farm(harness):
    """Count the points of every measurement that exists, by run and farm."""
    (measurements,) = harness.influx.query(["SHOW MEASUREMENTS"])
    statements = [f'SELECT * FROM "{name}"' for name in measurements["name"] if name != HEALTH]
    keys = pl.concat(table.select("run", "farm") for table in harness.influx.query(statements) if table.height)
    return {(run, farm): count for run, farm, count in keys.group_by("run", "farm").len().iter_rows()}


def list_saved_keys(harness):
    latest = {tuple(json.loads(record.key)): record.value for record in harness.read_records("state")}
    return {key for key, value in latest.items() if value and key[0]}


def test_a_farm_loses_its_state_series_and_alerts_and_no_other_farm_changes(harness, webhook, tmp_path):
    routes = {"gather": "0.2s", "routes": [{"name": "phone", "url": webhook.get_url("phone")}]}
    (path := tmp_path / "routes.yaml").write_text(yaml.safe_dump(routes))
    harness.publish([item for name in NAMES for item in build_farm_stream(name)] + build_farm_stream("north", "trial"))
    assert "no worker is running" in harness.run_command("delete", "north", "--yes").stderr
    worker = harness.start_worker(alerts=path)

    def read_alerts():
        return asyncio.run(read_snapshot(harness.services))

    wait_until(lambda: sum(bool(state.deliveries) for state in read_alerts().states.values()) == len(NAMES), "alerts")
    for name in NAMES:
        asyncio.run(write_mute(harness.services, Mute(name, "air", "spike", None)))
    asyncio.run(acknowledge_findings(harness.services, read_alerts(), read_alerts().states, "phone"))
    harness.wait_for_zero_lag()
    expected, message_count = count_points_by_farm(harness), len(webhook.received)

    result = harness.run_command("delete", "north")
    assert (result.returncode, "'north', with 7 readings and 2 findings" in result.stderr) == (1, True)
    assert harness.run_in_terminal("delete", "north", answer="n").returncode == 1
    assert harness.run_json_command("delete", "north", "--dry-run")[0]["deleted"] is False
    assert "did you mean 'north'" in harness.run_command("delete", "norht", "--yes").stderr
    assert harness.run_command("delete", "--yes").returncode == 2
    assert count_points_by_farm(harness) == expected

    assert harness.run_in_terminal("delete", "north", answer="y").returncode == 0
    del expected[LIVE, "north"]
    assert count_points_by_farm(harness) == expected
    for name in NAMES[4:]:
        apply_deletion(harness.services, plan_deletion(harness.services, LIVE, name))
        del expected[LIVE, name]
        assert count_points_by_farm(harness) == expected
    remaining, alerts = sorted(NAMES[1:4]), read_alerts()
    assert list_saved_keys(harness) == expected.keys()
    assert sorted(query_farms(harness.influx, LIVE)) == remaining
    assert sorted(state.finding.farm for state in alerts.states.values()) == remaining
    assert (sorted(farm for farm, *_ in alerts.mutes), alerts.acknowledgements.keys()) == (
        remaining,
        alerts.states.keys(),
    )

    worker.drain()
    harness.start_worker(alerts=path).wait_for_log_line("sending alerts")
    harness.publish([FarmCatalog(farm="new", sensors=(AIR,))])
    harness.wait_for_zero_lag()
    assert list_live_farms(harness.services) == sorted([*remaining, "new"])
    assert "data loss" not in harness.workers[-1].log
    assert len(webhook.received) == message_count


def test_a_run_is_deleted_whole_and_its_name_can_be_used_again(live):
    streams = {run: [*build_farm_stream("a", run), *build_farm_stream("b", run)] for run in ("trial", "trial-2")}
    live.publish([*streams["trial"], *streams["trial-2"], Primed(farm="a", from_run="trial")])
    live.wait_for_zero_lag()
    before = count_points_by_farm(live)
    (result,) = live.run_json_command("delete", "--run", "trial", "--yes")
    assert result == {"run": "trial", "farms": ["a", "b"], "readings": 14, "findings": 4, "deleted": True}
    assert count_points_by_farm(live) == {key: count for key, count in before.items() if key[0] != "trial"}
    assert (query_runs(live.influx), {run for run, _ in list_saved_keys(live)}) == (["trial-2"], {LIVE, "trial-2"})
    assert "did you mean 'trial-2'" in live.run_command("delete", "--run", "trial", "--yes").stderr
    live.publish(streams["trial"])
    live.wait_for_zero_lag()
    assert count_points_by_farm(live) == before
