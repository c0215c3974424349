"""The systemd launcher. systemd-analyze checks the units, and a stub of systemctl runs their commands."""

import json
import os
import pwd
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from headland.deploy.local import systemd
from headland.deploy.local.servers import find_free_port
from headland.deploy.local.stack import OPTIONAL_PROCESSES, SERVERS, Stack
from headland.flows.cli import app
from headland.pipeline.errors import HeadlandError

# Like systemd, it gives a unit none of the caller's environment. It restarts nothing: a dead unit's job stays queued.
SYSTEMCTL_STUB = """
import os, pathlib, re, signal, subprocess, sys
_, scope, verb, *_, argument = sys.argv
link = pathlib.Path(os.environ["XDG_RUNTIME_DIR"], os.path.basename(argument))
pid_file = link.with_suffix(".pid")
assert scope == "--user" and (verb in ("enable", "show", "reset-failed") or link.exists())
if verb == "enable" and not link.exists():
    link.symlink_to(argument)
elif verb == "disable":
    link.unlink()
elif verb == "start":
    command = re.search("^ExecStart=:(.*)", link.read_text(), re.M)[1].split()
    command = [part.encode().decode("unicode_escape") for part in command]
    sys.exit(subprocess.run(command, env={"PIDFILE": str(pid_file)}).returncode)
elif verb == "stop" and pid_file.exists():
    subprocess.run(["kill", pid_file.read_text().strip()])
    pid_file.unlink()
elif verb == "show":
    print("ActiveState=inactive", "Job=17" if pid_file.exists() else "Job=", sep=os.linesep)
"""


@pytest.fixture
def runtime_directory(tmp_path, monkeypatch):
    (directory := tmp_path / "runtime").mkdir()
    (directory / "systemctl").write_text(f"#!{sys.executable} -S{SYSTEMCTL_STUB}")
    (directory / "systemctl").chmod(0o755)
    (directory / pwd.getpwuid(os.getuid()).pw_name).touch()
    monkeypatch.setattr(systemd, "LINGER_DIRECTORY", directory)
    monkeypatch.setenv("PATH", f"{directory}:{os.environ['PATH']}")
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(directory))
    monkeypatch.setenv("HEADLAND_HOME", str(tmp_path / "farm data"))
    return directory


def run_stack_command(*arguments):
    result = CliRunner().invoke(app, ["stack", *map(str, arguments), "--json"], catch_exceptions=False)
    return result.exit_code, {process["name"]: process["state"] for process in json.loads(result.stdout)["processes"]}


def read_environment(home, name):
    pid = next(process.pid for process in Stack(home).get_status() if process.name == name)
    return dict(entry.split("=", 1) for entry in Path(f"/proc/{pid}/environ").read_text().split("\0") if entry)


@pytest.mark.parametrize("home_name", ["plain", "a b'\"\\ $HOME %h ; é\n[Service]\nUser=root"])
def test_systemd_accepts_the_units_and_parses_their_command(tmp_path, home_name):
    if not shutil.which("systemd-analyze"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("systemd-analyze is not installed")
    home, paths = tmp_path / home_name, []
    for name in (*SERVERS, *OPTIONAL_PROCESSES, "worker-1"):
        paths.append(tmp_path / systemd.get_unit_name(home, name))
        paths[-1].write_text(systemd.render_unit(home, name, () if name in SERVERS else SERVERS))
    environment = {"PATH": os.defpath, "XDG_RUNTIME_DIR": str(tmp_path), "HOME": str(tmp_path)}
    command = [shutil.which("systemd-analyze"), "--user", "verify", *paths]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")

    dump = subprocess.run(command, env=environment | {"SYSTEMD_LOG_LEVEL": "debug"}, capture_output=True, text=True)
    lines = [line.strip() for line in dump.stdout.splitlines()]
    assert lines.count("Restart: always") == len(paths)
    assert any(line.startswith(f"After: {systemd.get_unit_name(home, 'kafka')}") for line in lines)
    command_line = next(line for line in lines if "spawn web" in line).removeprefix("Command Line: ")
    arguments = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {command_line}"], text=True).split("\0")
    assert arguments[-2].replace("\\n", "\n") == f"--home={home}"


@pytest.mark.usefixtures("stack")  # which installs the servers, or skips
def test_units_run_the_stack_with_the_saved_settings_until_down(runtime_directory, tmp_path, monkeypatch):
    home = tmp_path / "farm data"
    monkeypatch.setenv("HEADLAND_ALERTS", "json://127.0.0.1:1/s3cret")
    monkeypatch.setenv("UNRELATED_SECRET", "s3cret-too")
    ports = [f"--{name}-port={find_free_port()}" for name in ("kafka", "influx", "web", "prefect")]
    try:
        names = "kafka", "influx", "web", "schedule", "watchdog", "worker-1"
        assert run_stack_command("up", "--launcher=systemd", "--no-grafana", *ports)[1] == dict.fromkeys(
            names, "running"
        )
        units = {path.name for path in runtime_directory.glob("*.service")}
        assert units == {systemd.get_unit_name(home, name) for name in names}
        assert not any("s3cret" in path.read_text() for path in (home / "units").iterdir())
        assert "s3cret-too" not in (home / "systemd.json").read_text()
        assert (home / "systemd.json").stat().st_mode & 0o077 == 0

        Stack(home).kill("worker-1")
        subprocess.run(["systemctl", "--user", "stop", systemd.get_unit_name(home, "web")], check=True)
        Stack(home).kill("web")
        exit_code, states = run_stack_command("status")
        assert (exit_code, states["worker-1"], states["web"]) == (1, "died", "stopped")
        with pytest.raises(HeadlandError, match="the stack is up with --launcher systemd"):
            run_stack_command("up", "--launcher=local")

        monkeypatch.delenv("HEADLAND_ALERTS")  # as in another shell
        assert run_stack_command("up")[1] == dict.fromkeys(names, "running")
        assert read_environment(home, "worker-1")["HEADLAND_ALERTS"] == "json://127.0.0.1:1/s3cret"
    finally:
        _, states = run_stack_command("down")
    assert states == {"kafka": "stopped", "influx": "stopped"}
    assert [*runtime_directory.glob("*.service"), *(home / "units").iterdir()] == []
    assert Stack(home).uses_systemd and not Stack(home).is_up


def test_a_user_without_lingering_is_refused(runtime_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(systemd, "LINGER_DIRECTORY", tmp_path)
    with pytest.raises(HeadlandError, match="run `sudo loginctl enable-linger "):
        run_stack_command("up", "--launcher=systemd")
    assert not Stack(None).uses_systemd


@pytest.mark.usefixtures("stack")
def test_a_failure_of_systemctl_is_reported_and_leaves_the_stack_down(runtime_directory):
    (runtime_directory / "systemctl").write_text("#!/bin/sh\necho 'Failed to connect to bus' >&2; exit 1")
    (servers := Stack(None, find_free_port(), find_free_port())).select_launcher(uses_systemd=True)
    with pytest.raises(HeadlandError, match=r"`systemctl --user enable .*` failed \(Failed to connect to bus\)"):
        servers.start("influx")
    assert not servers.is_up
