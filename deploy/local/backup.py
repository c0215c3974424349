"""Write a local stack's home to one archive, and restore it."""

import io
import json
import os
import re
import shutil
import sqlite3
import tarfile
import tempfile
import time
from collections.abc import Iterator
from compression import zstd
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import BinaryIO

from ...pipeline.errors import HeadlandError
from ...pipeline.model.times import HOUR_S
from .snapshot import SERVER_NAMES, list_files, open_server_snapshot

FORMAT_VERSION = 1
MANIFEST_NAME = "headland-backup.json"  # the archive's first member
REPLACED_PREFIX = "replaced-"  # of the directory in the home that holds what a restore replaced
_ARCHIVE_NAME = re.compile(r"headland-\d{8}T\d{6}Z\.tar\.zst")
_PARTIAL_PREFIX, _STAGING_PREFIX = ".headland-partial-", ".restore-"
_IGNORED_PREFIXES = (REPLACED_PREFIX, _STAGING_PREFIX, "lost+found")  # neither backed up nor replaced
# What describes running processes, or is generated when they start.
_EXCLUDED_PATH = re.compile(
    r"((prefect|grafana)/)?(logs|pids|ui)/.*|ports\.json|prefect/port|(compose|units)/.*|.*\.(lock|partial|db-wal|db-shm|db-journal)"
)
_SQLITE_HEADER = b"SQLite format 3\0"


def choose_archive_path(destination: Path) -> Path:
    return destination / f"headland-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.tar.zst" if destination.is_dir() else destination


def prune_archives(directory: Path, keep_count: int) -> list[Path]:
    """Delete all but the newest `keep_count` files that `choose_archive_path` named, and return them."""
    for path in directory.glob(f"{_PARTIAL_PREFIX}*"):  # of a backup that was killed
        if path.stat().st_mtime < time.time() - HOUR_S:
            path.unlink()
    expired = sorted(path for path in directory.iterdir() if _ARCHIVE_NAME.fullmatch(path.name))[:-keep_count]
    for path in expired:
        path.unlink()
    return expired


def write_backup(home: Path, path: Path) -> None:
    """The stack may be up or down. `path` appears only once it is complete and on disk, with mode 600."""
    if not (home / "kafka").is_dir():
        raise HeadlandError(f"{home} holds no data of a local stack; check --home")
    if path.resolve().is_relative_to(home.resolve()):
        raise HeadlandError(f"{path} is inside the home, and would be lost with it; choose another directory")
    if path.exists() or not path.parent.is_dir():
        raise HeadlandError(f"{path} exists" if path.exists() else f"the directory {path.parent} does not exist")
    manifest = {"format": FORMAT_VERSION, "headland": metadata.version("headland")}
    manifest["created"] = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    with (
        tempfile.NamedTemporaryFile(dir=path.parent, prefix=_PARTIAL_PREFIX, delete_on_close=False) as file,
    ):
        options: dict[int, int] = {zstd.CompressionParameter.checksum_flag: 1}
        with zstd.ZstdFile(file, "w", options=options) as stream, tarfile.open(mode="w|", fileobj=stream) as archive:
            content = json.dumps(manifest).encode()
            _add_file(archive, MANIFEST_NAME, home.stat(), io.BytesIO(content), len(content))
            with open_server_snapshot(home) as snapshots:
                for source, status, content in snapshots:
                    _add_file(archive, str(source.relative_to(home)), status, content, status.st_size)
            for source in _list_other_files(home):
                with _open_consistent_copy(source) as content:
                    size = os.fstat(content.fileno()).st_size
                    _add_file(archive, str(source.relative_to(home)), source.stat(), content, size)
        file.flush()
        os.fsync(file.fileno())
        Path(file.name).replace(path)
    _sync_paths([path.parent])


def _list_other_files(home: Path) -> list[Path]:
    entries = (entry for entry in list_home_entries(home) if entry.name not in SERVER_NAMES)
    paths = (path for entry in entries for path in ([entry] if entry.is_file() else list_files(entry)))
    return [path for path in paths if not _EXCLUDED_PATH.fullmatch(str(path.relative_to(home)))]


@contextmanager
def _open_consistent_copy(path: Path) -> Iterator[BinaryIO]:
    """Prefect and Grafana may be writing to their databases, so SQLite copies those."""
    with path.open("rb") as file:
        if os.pread(file.fileno(), len(_SQLITE_HEADER), 0) != _SQLITE_HEADER:
            yield file
            return
    with tempfile.TemporaryDirectory(prefix="headland-") as directory:
        try:
            with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(Path(directory, "copy"))) as copy:
                source.backup(copy)
        except sqlite3.Error as error:
            raise HeadlandError(f"cannot copy the database {path}: {error}") from None
        with Path(directory, "copy").open("rb") as file:
            yield file


def _add_file(archive: tarfile.TarFile, name: str, status: os.stat_result, content: BinaryIO, size: int) -> None:
    member = tarfile.TarInfo(name)
    member.size, member.mode, member.mtime = size, status.st_mode & 0o777, status.st_mtime
    archive.addfile(member, content)


def list_home_entries(home: Path) -> list[Path]:
    """Omit lock files, which any command may leave in an empty home."""
    entries = sorted(home.iterdir()) if home.exists() else []
    return [entry for entry in entries if entry.suffix != ".lock" and not entry.name.startswith(_IGNORED_PREFIXES)]


@contextmanager
def _open_archive(path: Path) -> Iterator[tuple[tarfile.TarFile, dict[str, str]]]:
    """Yield the archive and its manifest."""
    try:
        with zstd.open(path) as stream, tarfile.open(mode="r|", fileobj=stream, errorlevel=2) as archive:
            member = archive.next()
            if not (member and member.name == MANIFEST_NAME and (content := archive.extractfile(member))):
                raise tarfile.ReadError(f"it does not start with {MANIFEST_NAME}")
            if (manifest := json.load(content))["format"] > FORMAT_VERSION:
                raise HeadlandError(f"{path} is from Headland {manifest['headland']}, in a newer format: upgrade")
            yield archive, manifest
    except (tarfile.TarError, zstd.ZstdError, EOFError, ValueError, KeyError, TypeError) as error:
        raise HeadlandError(f"{path} is damaged, or is not a Headland backup ({error})") from None


def read_manifest(path: Path) -> dict[str, str]:
    with _open_archive(path) as (_, manifest):
        return manifest


def restore_backup(path: Path, home: Path) -> Path | None:
    """Extract and verify the whole archive before changing `home`. Return where its previous content now is."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=_STAGING_PREFIX, dir=home) as directory:
        with _open_archive(path) as (archive, _):
            archive.extractall(directory, (member for member in archive if member.name != MANIFEST_NAME), filter="data")
            while archive.fileobj and archive.fileobj.read(2**20):  # the checksum follows the last member
                pass
        _sync_paths(list(Path(directory).rglob("*")))
        previous = None
        if entries := list_home_entries(home):
            previous = Path(tempfile.mkdtemp(prefix=f"{REPLACED_PREFIX}{datetime.now(UTC):%Y%m%d}-", dir=home))
            for entry in entries:
                shutil.move(entry, previous)
        for entry in Path(directory).iterdir():
            entry.rename(home / entry.name)
    _sync_paths([home])
    return previous


def _sync_paths(paths: list[Path]) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
