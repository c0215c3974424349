"""Finds, loads and validates scenario files."""

from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError, create_model

from ...detectors.registry import list_detectors
from ...pipeline.errors import HeadlandError, format_unknown_name
from ...pipeline.model.times import DAY_S, parse_duration_s
from ...pipeline.strict import KeyPathError
from ..config.yaml_file import YamlFile
from .consistency import require_runnable, validate_scenario
from .errors import explain_error
from .model import Scenario
from .plants import FARM, PLANTS


def list_shipped_scenarios() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).with_name("shipped").glob("*.yaml"))}


def find_scenario(name_or_path: str) -> Path:
    """Return `name_or_path` if it is a file, or else the path of the shipped scenario with that name."""
    path, shipped = Path(name_or_path), list_shipped_scenarios()
    if path.is_file():
        return path
    if name_or_path in shipped:
        return shipped[name_or_path]
    if path.suffix or len(path.parts) > 1:
        raise HeadlandError(f"{path}: no such file")
    raise HeadlandError(format_unknown_name("scenario", name_or_path, shipped))


def load_scenario(path: Path) -> Scenario:
    """Load and validate a scenario file. Raise `HeadlandError` with the line number of the first error."""
    file = YamlFile(path)
    if not isinstance(file.content, dict):
        raise file.make_error((), "a scenario must be a mapping with name, description, plant, start and duration")
    try:
        validate_scenario(scenario := Scenario.model_validate(file.content))
    except (ValidationError, KeyPathError) as error:
        list_detectors()  # raises if a plugin cannot be loaded, which is not an error in this file
        settings = PLANTS.get(str(file.content.get("plant")), FARM).settings
        raise file.make_error(*explain_error(error, [Scenario, create_model("Root", settings=settings)])) from None
    return scenario


def apply_overrides(
    scenario: Scenario, weather: Path | None, start: datetime | None, last_day: datetime | None, tick: str | None
) -> Scenario:
    """Apply the `headland run` options that are not None, and revalidate. `start` and `last_day` are in UTC."""
    updates = {}
    if weather:
        if scenario.plant_model is not FARM:
            raise HeadlandError(f"--weather applies only to farms, and {scenario.name} is a {scenario.plant}")
        updates["settings"] = scenario.settings.model_copy(update={"weather": weather})
    updates["start"] = start = start.replace(tzinfo=UTC) if start else scenario.start
    if last_day:
        updates["duration_s"] = (last_day.replace(tzinfo=UTC) - start).total_seconds() + DAY_S
        if updates["duration_s"] <= 0:
            raise HeadlandError(f"--end is before {scenario.name} starts, on {start:%Y-%m-%d}; give --start too")
    if tick:
        updates["tick_s"] = parse_duration_s(tick)
    scenario = scenario.model_copy(update=updates)
    require_runnable(scenario, ", with these options")
    return scenario
