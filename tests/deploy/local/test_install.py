import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from headland.deploy.local import install
from headland.deploy.local.install import InstallError


@pytest.fixture
def add_executable(tmp_path, monkeypatch):
    """Return a function that adds a shell script to an otherwise empty PATH. The cache starts empty too."""
    mkdir = shutil.which("mkdir")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/mkdir").symlink_to(mkdir)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("HEADLAND_CACHE", str(tmp_path / "cache"))

    def write_script(name, script):
        path = tmp_path / "bin" / name
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path

    return write_script


def ignore_progress(step):
    pass


def test_a_missing_tool_raises_an_error_with_a_hint(add_executable):
    with pytest.raises(InstallError, match=r"no working java.*install Java 25"):
        install.find_java()
    with pytest.raises(InstallError, match=r"no mvn.*install Maven 3.10"):
        install.install_kafka(ignore_progress)
    with pytest.raises(InstallError, match=r"apt-get.*put influxd on PATH"):
        install.install_influxd(ignore_progress)


@pytest.mark.parametrize(("version", "major"), [("1.8.0_392", 8), ("17.0.2", 17)])
def test_an_old_java_is_rejected(add_executable, version, major):
    add_executable("java", f"echo 'openjdk version \"{version}\"' >&2")
    with pytest.raises(InstallError, match=f"is Java {major}, too old"):
        install.find_java()


def test_only_influxd_version_1_is_used_from_path(add_executable):
    path = add_executable("influxd", "echo 'InfluxDB v1.8.10 (git: 1.8)'")
    assert install.install_influxd(ignore_progress) == path
    add_executable("influxd", "echo 'InfluxDB v2.7.1 (git: 407fa)'")
    with pytest.raises(InstallError):
        install.install_influxd(ignore_progress)


def test_a_failed_download_leaves_no_partial_install(add_executable):
    add_executable(
        "mvn", "mkdir jars; : > jars/partial.jar; echo '[ERROR] Connection reset'; echo '[ERROR] Read more'; exit 1"
    )
    with pytest.raises(InstallError, match=r"mvn failed to fetch Kafka \(Connection reset\)"):
        install.install_kafka(ignore_progress)
    add_executable("mvn", "mkdir jars; : > jars/complete.jar")
    assert [jar.name for jar in install.install_kafka(ignore_progress).iterdir()] == ["complete.jar"]


def test_a_stale_staging_directory_is_removed(add_executable):
    add_executable("mvn", "mkdir jars; : > jars/complete.jar")
    jars = install.install_kafka(ignore_progress)
    stale_staging = jars.rename(jars.with_suffix(".partial-1"))
    assert (install.install_kafka(ignore_progress) / "complete.jar").exists()
    assert not stale_staging.exists()


def test_concurrent_installs_download_once(add_executable):
    add_executable("mvn", "mkdir jars; : > jars/complete.jar")
    downloads = []
    barrier = threading.Barrier(3)

    def record_download(step):
        downloads.append(step)
        time.sleep(0.1)

    def install_and_list_jars(_):
        barrier.wait()
        return [jar.name for jar in install.install_kafka(record_download).iterdir()]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(install_and_list_jars, range(3))) == [["complete.jar"]] * 3
    assert len(downloads) == 1
