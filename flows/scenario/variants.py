"""Scenario variants: lanes, which override given keys, and families, whose parameters are sampled at random."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter, ValidationError

from ...pipeline.notices import Rule
from ...pipeline.strict import Seconds, Strict
from ...producers.plants.scripts import ShortScript
from ...producers.simulation.prng import derive_keys, sample_uniform
from .errors import FormattedError, explain_error
from .timeline import Outage, PlannedFault, Restart

MAIN_LANE = "main"
_SECONDS_ADAPTER = TypeAdapter(Seconds)


def _parse_bound(value: object) -> object:
    """Convert a duration such as `5min` to seconds, and pass other values through."""
    return _SECONDS_ADAPTER.validate_python(value) if isinstance(value, str) and value[-1:].isalpha() else value


Bound = Annotated[float, Field(ge=-1e9, le=1e9), BeforeValidator(_parse_bound, json_schema_input_type=float | str)]


class Lane(Strict):
    """A variant of the main lane with the same noise and weather. It overrides the keys given here."""

    settings: dict[str, Any] = Field(default={})
    """Merged into the scenario's settings, key by key."""
    inputs: dict[str, ShortScript] = Field(default={})
    """Each replaces the scenario's input of that name."""
    faults: tuple[PlannedFault, ...] = ()
    """Replaces the scenario's faults; `[]` removes them."""
    outages: tuple[Outage, ...] = ()
    """Replaces the scenario's outages."""
    restarts: tuple[Restart, ...] = ()
    """Replaces the scenario's restarts."""
    checks: tuple[Rule, ...] = ()
    """Replaces the scenario's checks."""


class Family(Strict):
    """Many plants, numbered from NAME-0001, with independent noise. An expectation must pass for all."""

    count: int = Field(ge=2, le=1000)
    """The number of plants."""
    vary: dict[str, tuple[Bound, Bound]] = Field(default={})
    """`[minimum, maximum]` of a setting (`settings.area_m2`) or of an input's initial value (`inputs.inflow`)."""

    def sample_parameters(self, seed: int, member: str, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """Sample each range in `vary` uniformly, and cast the result like its current value in `parameters`."""
        sampled = {}
        for path, (low, high) in self.vary.items():
            fraction = float(sample_uniform(derive_keys(seed, [f"{member}/{path}"]), 0)[0])
            width = high - low + isinstance(parameters[path], int)  # an integer range includes `high`
            sampled[path] = cast_like(parameters[path], low + fraction * width)
        return sampled


def cast_like(template: object, number: float) -> int | float | str:
    """Convert `number` to the type of `template`: an integer, a duration string or a float."""
    if isinstance(template, int):
        return math.floor(number)
    return f"{number:.0f}s" if isinstance(template, str) else float(f"{number:.6g}")


def flatten_keys(data: object, path: str = "") -> dict[str, Any]:
    """Flatten nested dicts and lists into one dict, with keys like `settings.pid.gain_pct_per_c` and `faults[0].at`."""
    if isinstance(data, dict) and data:
        parts = (flatten_keys(value, f"{path}.{key}" if path else key) for key, value in data.items())
    elif isinstance(data, list) and any(isinstance(item, dict) for item in data):
        parts = (flatten_keys(value, f"{path}[{index}]") for index, value in enumerate(data))
    else:
        return {path: data}
    return {key: value for part in parts for key, value in part.items()}


def unflatten_keys(values_by_path: Mapping[str, Any]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for path, value in values_by_path.items():
        for key in reversed(path.split(".")):
            value = {key: value}
        data = _merge_recursively(data, value)
    return data


def override_settings[Model: BaseModel](settings: Model, overrides: Mapping[str, Any]) -> Model:
    """Merge `overrides` into `settings` and revalidate. Raise `FormattedError` if the result is invalid."""
    if not overrides:
        return settings
    explicit = settings.model_dump(mode="json", by_alias=True, exclude_unset=True)
    try:
        return type(settings).model_validate(_merge_recursively(explicit, overrides))
    except ValidationError as error:
        raise FormattedError(*explain_error(error, [type(settings)])) from None


def _merge_recursively(base: Any, overrides: Any) -> Any:
    if isinstance(base, dict) and isinstance(overrides, dict):
        return base | {key: _merge_recursively(base.get(key), value) for key, value in overrides.items()}
    return overrides
