"""An export of several farms: each farm's own export in a subdirectory, and `farms.json`, which lists them."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from ..errors import HeadlandError, format_validation_error
from ..model.names import Name
from ..strict import Strict
from .manifest import Manifest

INDEX_FILE = "farms.json"
MAX_DIRECTORY_NAME_LENGTH = 60  # characters, of up to 4 bytes each, within a file name's 255 bytes


class IndexEntry(Strict):
    farm: Name
    directory: Annotated[str, Field(pattern=r"^[^./\\]+$")]  # prevents path traversal
    sha256: str  # of the farm's manifest


_INDEX = TypeAdapter(Annotated[list[IndexEntry], Field(min_length=1)])


def choose_directory_names(farms: Iterable[str]) -> dict[str, str]:
    """Return a name for each farm's directory, which is unique on a case-insensitive file system too."""
    names, used_names = {}, set()
    for farm in farms:
        stem = "-".join(re.findall(r"\w+", farm))[:MAX_DIRECTORY_NAME_LENGTH] or "farm"
        name, number = stem, 1
        while name.casefold() in used_names:
            name = f"{stem}-{(number := number + 1)}"
        used_names.add(name.casefold())
        names[farm] = name
    return names


def write_index(directory: Path, manifests: Mapping[str, Manifest]) -> None:
    """`manifests` is keyed by the name of the subdirectory."""
    entries = [IndexEntry(farm=entry.farm, directory=name, sha256=entry.sha256) for name, entry in manifests.items()]
    (directory / INDEX_FILE).write_text(json.dumps(_INDEX.dump_python(entries), indent=2) + "\n")


def list_exports(directory: Path) -> list[Path]:
    """Return the farms' directories if `directory` has an index, and otherwise `directory` itself."""
    if not (path := directory / INDEX_FILE).is_file():
        return [directory]
    try:
        entries = _INDEX.validate_json(path.read_bytes())
    except ValidationError as error:
        raise HeadlandError(f"{path} is damaged: {format_validation_error(error)}") from None
    for entry in entries:
        if Manifest.read(directory / entry.directory).sha256 != entry.sha256:
            raise HeadlandError(f"{directory / entry.directory} is not the export of {entry.farm!r} that {path} lists")
    return [directory / entry.directory for entry in entries]
