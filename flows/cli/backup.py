"""`headland backup` and `restore`."""

from pathlib import Path
from typing import Annotated
lazy import os

import typer

from ...pipeline.errors import HeadlandError
from .options import AsJson, AssumeYes, print_result, require_confirmation
from .services import find_stack
from .stack import Home
lazy from ...deploy.common import resolve_home
lazy from ...deploy.compose.stack import Compose
lazy from ...deploy.local import backup
lazy from ...deploy.local.stack import Stack
lazy from ...deploy.process import Process, lock_file


def back_up_stack(
    destination: Annotated[Path, typer.Argument(metavar="PATH", help="A new file, or a directory for a dated one.")],
    keep_count: Annotated[
        int | None, typer.Option("--keep", min=1, metavar="N", help="Then delete all but the directory's N newest.")
    ] = None,
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Write the local stack's topics, offsets, InfluxDB data, secrets and nightly history to one file.

    A running stack keeps running. The file holds secrets, and only its owner can read it.

    Example: headland backup /var/backups/headland --keep 14
    """
    home = resolve_home(home)
    if Compose(home).was_used and not Stack(home).is_up:
        raise HeadlandError("this stack's data is in Docker volumes; see docs/how-to/back-up-and-restore.md")
    if keep_count and not destination.is_dir():
        raise typer.BadParameter(f"--keep needs an existing directory, and {destination} is not one")
    backup.write_backup(home, path := backup.choose_archive_path(destination))
    expired = backup.prune_archives(destination, keep_count) if keep_count else []
    routes_path = Path(os.environ.get("HEADLAND_ALERTS", "")).expanduser()
    if routes_path.is_file() and not routes_path.absolute().is_relative_to(home):
        typer.echo(f"Note: {routes_path} is outside the home, so it is not in the backup.", err=True)
    result = {"file": str(path), "bytes": (size := path.stat().st_size), "deleted": list(map(str, expired))}
    print_result(result, f"Backed up {home} to {path} ({size / 1e6:,.1f} MB)", as_json)


def restore_stack(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="A file that `headland backup` wrote.")],
    assume_yes: AssumeYes = False,
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Restore a backup into a home whose stack is down. Then run `headland stack up`.

    If the home is not empty, this asks first, and moves its content into a subdirectory.

    Example: headland restore /var/backups/headland/headland-20260407T030000Z.tar.zst
    """
    home, created = resolve_home(home), backup.read_manifest(path)["created"]
    _require_stopped(home)
    if backup.list_home_entries(home):
        require_confirmation(f"replace the content of {home} with the backup of {created}", assume_yes)
    with lock_file(home / "stack.lock"):
        _require_stopped(home)
        previous = backup.restore_backup(path, home)
    text = f"Restored the backup of {created} to {home}. Start it with `headland stack up`."
    text += f"\nThe previous content is in {previous}; delete it once you have checked the stack." if previous else ""
    print_result({"home": str(home), "created": created, "previous": previous and str(previous)}, text, as_json)


def _require_stopped(home: Path) -> None:
    if find_stack(home).is_up or Process(home / "prefect", "prefect").pid:
        raise HeadlandError(f"the stack in {home} is running; stop it with `headland stack down`, and any `schedule`")
