"""Downloads Kafka and InfluxDB into the cache directory on first use, without root and without starting a service."""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from ...pipeline.errors import HeadlandError
from ..common import Progress
from ..process import extract_error_line, lock_file

MIN_JAVA_VERSION = 25
_POM = Path(__file__).with_name("pom.xml")
_COPY_DEPENDENCIES_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"


class InstallError(HeadlandError):
    """A server's prerequisite is missing, or its download failed."""


def get_cache_directory() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("HEADLAND_CACHE") or user_cache / "headland").expanduser().absolute()


def find_java() -> str:
    hint = f"install Java {MIN_JAVA_VERSION} or newer (such as openjdk-25-jre-headless or Temurin 25)"
    executable = shutil.which("java")
    version = re.search(r'version "(?:1\.)?(\d+)', _capture_output(executable, "-version")) if executable else None
    if not executable or not version:
        raise InstallError(f"Kafka needs Java, but no working java is on PATH; {hint}")
    if int(version[1]) < MIN_JAVA_VERSION:
        raise InstallError(f"{executable} is Java {version[1]}, too old for Kafka; {hint}")
    return executable


def install_kafka(progress: Progress) -> Path:
    """Return the directory of the broker's jars, which is cached by the hash of `pom.xml`."""
    pom_hash = hashlib.blake2b(_POM.read_bytes(), digest_size=4).hexdigest()
    return _install_once(f"kafka-{pom_hash}", _fetch_kafka, progress)


def install_influxd(progress: Progress) -> Path:
    """Return the InfluxDB 1.x executable on PATH, or else that of Debian's package."""
    executable = shutil.which("influxd")
    if executable and "InfluxDB v1." in _capture_output(executable, "version"):
        return Path(executable)
    return _install_once("influxdb", _fetch_influx, progress) / "usr/bin/influxd"


def _install_once(name: str, fetch: Callable[[Path, Progress], Path], progress: Progress) -> Path:
    """Return the cache directory `name`, creating it with an atomic rename so that it is never incomplete."""
    directory = get_cache_directory() / name
    if directory.is_dir():
        return directory
    with lock_file(directory.with_suffix(".lock")):
        if not directory.is_dir():
            # The name includes the pid, since the Maven process of a killed install may still be writing.
            staging = directory.with_suffix(f".partial-{os.getpid()}")
            for stale_staging in directory.parent.glob(f"{name}.partial-*"):
                shutil.rmtree(stale_staging, ignore_errors=True)
            staging.mkdir()
            try:
                fetch(staging, progress).rename(directory)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
    return directory


def _fetch_kafka(staging: Path, progress: Progress) -> Path:
    if not shutil.which("mvn"):
        raise InstallError("downloading Kafka needs Maven, but no mvn is on PATH; install Maven 3.10")
    progress("Downloading Kafka (first use only)")
    shutil.copy(_POM, staging)
    options = ["--batch-mode", "--quiet", "--strict-checksums", "-DincludeScope=runtime", "-DoutputDirectory=jars"]
    _run_install_step("Kafka", staging, "mvn", *options, _COPY_DEPENDENCIES_GOAL)
    return staging / "jars"


def _fetch_influx(staging: Path, progress: Progress) -> Path:
    if not (shutil.which("apt-get") and shutil.which("dpkg")):
        raise InstallError("downloading InfluxDB needs apt-get and dpkg; install InfluxDB 1.x and put influxd on PATH")
    progress("Downloading InfluxDB (first use only)")
    # Use private package lists: the system's may be empty or stale, and only root can update them.
    (staging / "lists/partial").mkdir(parents=True)
    apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={staging / 'lists'}", "-o", f"Dir::Cache={staging}"]
    _capture_output(*apt, "update")  # ignore the exit status, which one broken source makes nonzero
    _run_install_step("InfluxDB", staging, *apt, "download", "influxdb")
    _run_install_step("InfluxDB", staging, "dpkg", "-x", next(staging.glob("*.deb")), "unpacked")
    return staging / "unpacked"


def _run_install_step(server: str, directory: Path, *command: str | Path) -> None:
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True, errors="replace")
    if result.returncode:
        output = result.stdout + result.stderr
        first_error = re.search(r"^(?:\[ERROR\]|E:) (.{1,300})", output, re.MULTILINE)
        cause = first_error[1] if first_error else extract_error_line(output)
        raise InstallError(f"{command[0]} failed to fetch {server} ({cause}); check the network and try again")


def _capture_output(*command: str) -> str:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    return result.stdout + result.stderr
