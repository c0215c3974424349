"""The scenario file: its model, loading, validation and explanation. `flows.evaluation` runs it."""

from .loading import find_scenario, list_shipped_scenarios, load_scenario
from .model import Scenario

__all__ = ["Scenario", "find_scenario", "list_shipped_scenarios", "load_scenario"]
