"""The `headland` command. Command modules import their dependencies lazily, so that `--help` starts quickly."""

import gc
import sys

from ...pipeline.errors import HeadlandError
from .menu import build_app

app = build_app()


def main() -> None:
    gc.set_threshold(100_000)  # at a threshold of 700, a worker spends 10 % of its time in cyclic garbage collection
    sys.stdout.reconfigure(errors="backslashreplace")  # pyright: ignore[reportAttributeAccessIssue]
    try:
        app(prog_name="headland")
    except HeadlandError as error:
        sys.exit(f"headland: {error}")
    except OSError as error:
        sys.exit(f"headland: {error.filename}: {error.strerror}" if error.filename else f"headland: {error}")
