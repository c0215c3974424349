"""The exercises (drills and scenarios) that the nightly flow runs in-process, each reduced to scores."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ...pipeline.errors import HeadlandError, format_unknown_name
from ...pipeline.notices import Rule
from ...producers.simulation.farm.settings import ForecastSettings
from ..drills import faults, forecast, frost, siting, station
from ..drills.irrigation import run_irrigation_drill
from ..drills.lawn import run_lawn_drill
from ..drills.report import DrillResult
from ..drills.seasons import SPRING, SUMMER, Seasons, WeatherSource
from ..evaluation.run import run_scenario
from ..evaluation.scorecard import format_percent
from ..scenario import find_scenario, list_shipped_scenarios, load_scenario
from .canary import CANARY
from .scores import Score

ALL, SCENARIOS = "all", "scenarios"


def _score_faults(rules: Sequence[Rule]) -> list[Score]:
    scores = []
    for probe_count, case, score, passed in faults.FaultDrill(rules=rules).run_simulated():
        # A dead probe has no readings to flag.
        recall = score.fault_recall if case == "dead" else score.reading_recall
        false_count = len(score.false_findings)
        message = f"its bar did not hold, with recall {format_percent(recall)} and {false_count} false alarms"
        problem = None if passed else message
        scores.append(Score("faults", f"{case}-{probe_count}", recall, false_count, score.median_delay_s, problem))
    return scores


def _score_frost(rules: Sequence[Rule]) -> list[Score]:
    drill = frost.FrostDrill()
    drill.run(frost.simulate_year(1, rules))
    report = drill.to_dict()
    alarm, problem = report["alarms"][0], None if report["holds"] else "a plain thermometer alarm did better"
    return [Score("frost", "3h-ahead", alarm["warned_3h_ahead"], alarm["counts"]["false_nights"], problem=problem)]


def _score_siting(rules: Sequence[Rule]) -> list[Score]:
    scores = []
    for row in siting.SitingDrill(range(1, 11), rules).rows:
        recall = None if row.is_control else len(row.delays_s) / row.trial_count
        problem = None if row.holds else "its bar did not hold"
        scores.append(Score("siting", row.probe, recall, len(row.false_findings), row.median_delay_s, problem))
    return scores


def _score_station(rules: Sequence[Rule]) -> list[Score]:
    scores = []
    for result in station.StationDrill(rules=rules).run_cases():
        recall, false_count = result.score.fault_recall, len(result.score.false_findings)
        message = f"its bar did not hold, with recall {format_percent(recall)} and {false_count} false alarms"
        problem = None if result.holds else message
        scores.append(Score("station", result.name, recall, false_count, result.score.median_delay_s, problem))
    return scores


def _score_forecast(_: Sequence[Rule]) -> list[Score]:
    result = forecast.run_forecast_drill(Seasons.from_source(WeatherSource(), SPRING), ForecastSettings(members=20))
    rows = {row["watch"]: row for row in result.to_dict()["watches"]}
    cases = {"alone": rows[forecast.STATION_ONLY], "informed": rows[forecast.WITH_FORECAST]}
    scores = [Score("forecast", case, row["standing"], row["false_episodes"]) for case, row in cases.items()]
    return scores + _score_control(result)


def _score_control(result: DrillResult) -> list[Score]:
    return [Score(result.name, "control", problem=None if result.holds else f"it does not hold that {result.control}")]


# Add an entry to include a drill in the nightly run.
DRILLS: dict[str, Callable[[Sequence[Rule]], list[Score]]] = {
    "faults": _score_faults,
    "frost": _score_frost,
    "siting": _score_siting,
    "station": _score_station,
    "forecast": _score_forecast,
    "irrigation": lambda _: _score_control(run_irrigation_drill(Seasons.from_source(WeatherSource(), SUMMER))),
    "lawn": lambda _: _score_control(run_lawn_drill(Seasons.from_source(WeatherSource(), SUMMER))),
}


def _score_scenario(path: Path, rules: Sequence[Rule]) -> list[Score]:
    scenario = load_scenario(path)
    diagnosis = run_scenario(scenario.model_copy(update={"checks": (*rules, *scenario.checks)}))
    score, failed = diagnosis.scores.faults, [check for check in diagnosis.checks if not check.ok]
    problem = "; ".join(f"{check.id} expected {check.claim}, found {check.found}" for check in failed) or None
    false_count = len(score.false_findings)
    return [Score(SCENARIOS, scenario.name, score.fault_recall, false_count, score.median_delay_s, problem)]


def resolve_exercises(targets: Sequence[str]) -> list[str]:
    """Expand `targets` to unique drill names, scenario names and absolute paths. The canary always runs anyway."""
    shipped = list(list_shipped_scenarios())
    groups = {ALL: [*DRILLS, *shipped], SCENARIOS: shipped, CANARY: []}
    known_names, exercises = [*groups, *DRILLS, *shipped], []
    for target in targets or [ALL]:
        if target in known_names:
            exercises += groups.get(target, [target])
        elif Path(target).is_dir():
            files = sorted(path for path in Path(target).iterdir() if path.suffix in (".yaml", ".yml"))
            exercises += [_resolve_scenario_file(str(file)) for file in files]
        elif Path(target).suffix or Path(target).is_file():
            exercises.append(_resolve_scenario_file(target))
        else:
            raise HeadlandError(format_unknown_name("drill or scenario", target, known_names))
    return list(dict.fromkeys(exercises))


def _resolve_scenario_file(file: str) -> str:
    load_scenario(find_scenario(file))  # validate at startup rather than during a run
    return str(Path(file).absolute())


def run_exercise(name: str, rules: Sequence[Rule]) -> list[Score]:
    return DRILLS[name](rules) if name in DRILLS else _score_scenario(find_scenario(name), rules)
