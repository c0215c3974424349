"""`headland backup` and `restore`."""

import asyncio
import json
import os
import sqlite3
import subprocess
import sys
import tarfile
from compression import zstd
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from farms import assess_in_process, make_faulty_fleet, split_batches
from integration import IntegrationHarness, wait_until
from servers import running_servers
from typer.testing import CliRunner

from headland.deploy.credentials import ensure_credentials
from headland.deploy.local.backup import restore_backup, write_backup
from headland.deploy.local.servers import find_free_port
from headland.deploy.local.stack import Stack
from headland.flows.cli import app
from headland.pipeline.access.tokens import Grant, create_token, read_tokens
from headland.pipeline.alerts.state import Mute
from headland.pipeline.alerts.store import read_snapshot, write_mute
from headland.pipeline.errors import HeadlandError
from headland.pipeline.influx.lines import DRILL_SCORES, encode_point
from headland.pipeline.kafka.backlog import fetch_offsets


def invoke_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def read_tree(directory):
    paths = (path for path in directory.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}


@pytest.fixture
def home(tmp_path):
    """The files of a stack that is down."""
    for name in (
        "kafka/topic-0/0.log",
        "kafka/topic-0/0.index",
        "influx/meta/meta.db",
        "logs/kafka.log",
        "routes.yaml",
    ):
        (tmp_path / "home" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "home" / name).write_bytes(name.encode() + os.urandom(20_000))
    return tmp_path / "home"


def test_a_backup_taken_under_load_restores_onto_an_empty_home_and_continues_with_equal_results(tmp_path):
    catalogs, observations = make_faulty_fleet("season", count=3)
    batches = split_batches(observations, range(20, observations["message"].max(), 20))
    third, archive = len(batches) // 3, tmp_path / "backup.tar.zst"
    # Short segments, so that the backup includes closed ones, and InfluxDB compacts during it.
    settings = {"influx_settings": {"data": {"cache-snapshot-memory-size": 100_000}}}
    with running_servers(kafka_properties={"log.roll.ms": 500}, **settings) as stack, ThreadPoolExecutor(1) as executor:
        harness = IntegrationHarness(stack, tmp_path)
        try:
            worker = harness.start_worker()
            harness.publish([*catalogs, *batches[:third]])
            harness.wait_for_zero_lag()
            committed_before, _ = asyncio.run(fetch_offsets(harness.services))
            token = asyncio.run(create_token(harness.services, grant := Grant(name="Sam", scopes=["read"], farms=None)))
            asyncio.run(write_mute(harness.services, mute := Mute("farm", "air", None, None)))
            harness.influx.write(encode_point(DRILL_SCORES, {"drill": "faults"}, {"recall": 0.9}, 1000))
            credentials, pids = ensure_credentials(stack.home), [process.pid for process in stack.get_status()]
            sent_batches = []

            def publish_batches():
                for batch in batches[third : 2 * third]:
                    sent_batches.append(harness.publish([batch]))

            publishing = executor.submit(publish_batches)
            wait_until(lambda: len(sent_batches) > 3, "the load")
            acknowledged_count = third + len(sent_batches)
            assert invoke_command("backup", archive, "--home", stack.home).exit_code == 0
            publishing.result()
            harness.wait_for_zero_lag()
            assert ([process.pid for process in stack.get_status()], worker.poll()) == (pids, None)
            original_records = harness.read_records("observations")
            assert "is running" in str(invoke_command("restore", archive, "--home", stack.home, "--yes").exception)
        finally:
            harness.close()

    home = tmp_path / "restored"
    assert invoke_command("restore", archive, "--home", home).exit_code == 0
    assert (ensure_credentials(home), (home / "secrets.env").stat().st_mode & 0o777) == (credentials, 0o600)
    stack = Stack(home, find_free_port(), find_free_port())
    names = {name: harness.settings[name] for name in ("kafka_prefix", "influx_database")}
    harness = IntegrationHarness(stack, tmp_path, **names)
    try:
        stack.up(workers=0)
        committed, _ = asyncio.run(fetch_offsets(harness.services))
        assert all(offset >= before for offset, before in zip(committed, committed_before, strict=True))
        restored, original = (
            {(record.partition, record.offset, record.timestamp, record.value) for record in records}
            for records in (harness.read_records("observations"), original_records)
        )
        assert restored <= original
        assert asyncio.run(read_tokens(harness.services)).find_grant(token, 0) == grant
        assert list(asyncio.run(read_snapshot(harness.services)).mutes.values()) == [mute]
        assert harness.influx.query([f"SELECT recall FROM {DRILL_SCORES}"])[0].rows() == [(1000, 0.9)]
        worker = harness.start_worker()
        harness.publish(batches[acknowledged_count:])
        harness.wait_for_zero_lag()
        expected = assess_in_process([*catalogs, observations])
        assert len(expected.findings) > 10
        harness.assert_stored("season", expected)
        assert "data loss" not in worker.log
    finally:
        harness.close()
        stack.down()


def test_nightly_history_is_copied_with_its_uncheckpointed_writes(home, tmp_path):
    (home / "prefect").mkdir()
    with closing(sqlite3.connect(home / "prefect/prefect.db")) as database:
        database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE runs (name); INSERT INTO runs VALUES ('done')")
        database.execute("INSERT INTO runs VALUES ('uncommitted')")
        write_backup(home, archive := tmp_path / "backup")
    restore_backup(archive, restored := tmp_path / "restored")
    expected_names = ["influx/meta/meta.db", "kafka/topic-0/0.log", "prefect/prefect.db", "routes.yaml"]
    assert (sorted(read_tree(restored)), archive.stat().st_mode & 0o777) == (expected_names, 0o600)
    with closing(sqlite3.connect(restored / "prefect/prefect.db")) as database:
        assert database.execute("SELECT name FROM runs").fetchall() == [("done",)]


def test_a_non_empty_home_is_replaced_only_when_confirmed_and_its_content_is_kept(home, tmp_path):
    write_backup(home, archive := tmp_path / "backup")
    backed_up_routes = (home / "routes.yaml").read_bytes()
    (home / "routes.yaml").write_text("newer")
    before = read_tree(home)
    assert "pass --yes" in str(invoke_command("restore", archive, "--home", home).exception)
    assert read_tree(home) == before
    previous = Path(
        json.loads(invoke_command("restore", archive, "--home", home, "--yes", "--json").stdout)["previous"]
    )
    assert (read_tree(previous), (home / "routes.yaml").read_bytes()) == (before, backed_up_routes)
    write_backup(home, tmp_path / "second")
    with tarfile.open(tmp_path / "second") as second:
        assert not [name for name in second.getnames() if name.startswith(previous.name)]


@pytest.mark.parametrize("damage", ["truncated", "no checksum", "flipped bit", "empty", "another archive"])
def test_a_damaged_backup_changes_nothing(home, tmp_path, damage):
    write_backup(home, archive := tmp_path / "backup")
    content, before = archive.read_bytes(), read_tree(home)
    archive.write_bytes(
        {
            "truncated": content[:30_000],
            "no checksum": content[:-4],
            "flipped bit": content[:30_000] + bytes([content[30_000] ^ 1]) + content[30_001:],
            "empty": b"",
            "another archive": zstd.compress(tarfile.TarInfo("other").tobuf() + bytes(1024)),
        }[damage]
    )
    with pytest.raises(HeadlandError, match="is damaged, or is not a Headland backup"):
        restore_backup(archive, home)
    assert read_tree(home) == before


def test_keep_deletes_only_older_backups_and_a_failed_backup_deletes_none(home, tmp_path):
    (directory := tmp_path / "backups").mkdir()
    names = ["headland-20200101T000000Z.tar.zst", "headland-20210101T000000Z.tar.zst", "headland-final.tar.zst"]
    for name in (*names, ".headland-partial-abandoned"):
        (directory / name).touch()
        os.utime(directory / name, (0, 0))
    assert "holds no data" in str(invoke_command("backup", directory, "--keep", 1, "--home", tmp_path / "x").exception)
    result = json.loads(invoke_command("backup", directory, "--keep", 2, "--home", home, "--json").stdout)
    assert {path.name for path in directory.iterdir()} == {*names[1:], Path(result["file"]).name}


def test_backup_refuses_an_existing_file_a_path_in_the_home_and_a_compose_stack(home, tmp_path):
    (tmp_path / "taken").touch()
    assert "exists" in str(invoke_command("backup", tmp_path / "taken", "--home", home).exception)
    assert "inside the home" in str(invoke_command("backup", home, "--home", home).exception)
    (home / "compose").mkdir()
    (home / "compose/started").touch()
    assert "Docker volumes" in str(invoke_command("backup", tmp_path, "--home", home).exception)


def test_a_paused_process_resumes_if_the_backup_is_killed():
    script = (
        "import os, sys; from headland.deploy.local.snapshot import pause_processes\n"
        "with pause_processes([int(sys.argv[1])]): print(flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["cat"], **pipes) as server:
        with subprocess.Popen([sys.executable, "-P", "-c", script, str(server.pid)], **pipes) as backup:
            backup.stdout.readline()
            assert os.WIFSTOPPED(os.waitpid(server.pid, os.WUNTRACED | os.WNOHANG)[1])
            backup.kill()
        assert server.communicate(b"resumed", timeout=30)[0] == b"resumed"
