"""Query a summary of many farms, the runs, the workers and the nightly drills."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

from ..alerts.routes import SEVERITY_RANKS
from ..influx.client import Influx, quote_string
from ..influx.lines import DRILL_SCORES, FARMS, FINDING_STATUS, HEALTH, READINGS, SENSORS
from ..model.records import DRILL_PREFIX, FROST_CHECKS
from ..model.times import DAY_S, HOUR_S, to_datetime
from .common import Row, is_overdue, iter_rows, parse_float, parse_time
from .farm import build_outlook_statement
from .findings import SELECT_STATUSES
from .models import DrillHistory, DrillRun, DrillScore, FarmSummary

WORKER_TIMEOUT_S = 35.0  # a worker reports every 10 s
DRILL_HISTORY_S = 90 * DAY_S
DRILL_OVERDUE_S = 26 * HOUR_S


def _build_farms_condition(farms: Sequence[str] | None) -> str:
    return " AND (" + " OR ".join(f'"farm" = {quote_string(farm)}' for farm in farms) + ")" if farms else ""


def query_fleet(influx: Influx, run: str, farms: Sequence[str] | None, now_s: float) -> list[FarmSummary]:
    """Summarize `farms`, or else every farm of `run`, worst first."""
    where = f'WHERE "run" = {quote_string(run)}{_build_farms_condition(farms)}'
    cataloged, readings, statuses, outlooks = influx.query(
        [
            f"SELECT last(sensors), interval_s FROM {FARMS} {where} GROUP BY farm",
            f'SELECT last("value") FROM {READINGS} {where} GROUP BY farm',
            f"{SELECT_STATUSES} {where} GROUP BY *",
            build_outlook_statement(where, now_s),
        ]
    )
    newest_ms = {row["farm"]: row["time"] for row in iter_rows(readings)}
    intervals_s = {row["farm"]: row["interval_s"] for row in iter_rows(cataloged)}
    worst_outlooks = {row["farm"]: row for row in sorted(iter_rows(outlooks), key=lambda row: row["chance"])}
    findings = defaultdict[str, list[Row]](list)
    for row in iter_rows(statuses):
        if row["open"]:
            findings[row["farm"]].append(row)
    names = {row["farm"] for row in iter_rows(cataloged) if row["last"]} | newest_ms.keys() | findings.keys()
    summaries = []
    for name in names:
        is_stale = is_overdue(newest_ms.get(name), intervals_s.get(name), now_s)
        is_unknown = is_stale or any(row["check"] == "frost_unknown" for row in findings[name])
        outlook = {} if is_unknown else worst_outlooks.get(name, {})
        summaries.append(_build_summary(name, newest_ms.get(name), is_stale, outlook, findings[name]))
    return sorted(summaries, key=_get_sort_key)


def _build_summary(
    farm: str, newest_ms: int | None, is_stale: bool, outlook: Row, findings: Sequence[Row]
) -> FarmSummary:
    worst = max(findings, key=lambda row: (SEVERITY_RANKS[row["severity"]], row["check"] in FROST_CHECKS), default={})
    return FarmSummary(
        *(farm, parse_time(newest_ms), is_stale),
        frost_chance=parse_float(outlook.get("chance")),
        predicted_minimum_c=parse_float(outlook.get("predicted_minimum_c")),
        open_finding_count=len(findings),
        severity=worst.get("severity"),
        headline=worst.get("message"),
        open_checks=sorted({row["check"] for row in findings}),
    )


def _get_sort_key(summary: FarmSummary) -> tuple[object, ...]:
    """Critical findings, then frost findings, then stale farms, then other findings."""
    rank = SEVERITY_RANKS[summary.severity] if summary.severity else -1
    has_frost_finding = any(check in FROST_CHECKS for check in summary.open_checks)
    urgency = summary.severity == "critical", "frost" in summary.open_checks, has_frost_finding, summary.is_stale, rank
    return *(-int(level) for level in urgency), -(summary.frost_chance or 0), -summary.open_finding_count, summary.farm


def query_farms_by_run(influx: Influx, farms: Sequence[str] | None) -> dict[str, list[str]]:
    """Return those of `farms`, or else of all farms, that have a catalog or a finding, without drills."""
    where = f'WHERE "run" !~ /^{DRILL_PREFIX}/{_build_farms_condition(farms)}'
    sources = f"last(sensors) FROM {FARMS}", f'last("open") FROM {FINDING_STATUS}'
    farms_by_run = defaultdict[str, list[str]](list)
    for table in influx.query([f'SELECT {source} {where} GROUP BY "run", farm' for source in sources]):
        for row in iter_rows(table):
            farms_by_run[row["run"]].append(row["farm"])
    return dict(farms_by_run)


def query_timezone(influx: Influx, run: str, farms: Sequence[str]) -> str:
    """Return the most common time zone among those of `farms` that have one."""
    where = f"""WHERE "run" = {quote_string(run)}{_build_farms_condition(farms)} AND timezone != ''"""
    (table,) = influx.query([f"SELECT last(timezone) FROM {SENSORS} {where} GROUP BY farm"])
    return "UTC" if table.is_empty() else statistics.mode(table["last"])


def query_workers(influx: Influx, now_s: float) -> list[Row]:
    """Return the latest `worker_health` point of each worker that has reported within WORKER_TIMEOUT_S."""
    since_ms = round((now_s - WORKER_TIMEOUT_S) * 1000)
    statement = f"SELECT * FROM {HEALTH} WHERE time > {since_ms}ms GROUP BY worker ORDER BY time DESC LIMIT 1"
    return list(iter_rows(*influx.query([statement])))


def query_drills(influx: Influx, now_s: float, has_problems: bool) -> DrillHistory:
    """Without `has_problems`, the failure messages are omitted."""
    since_ms = round((now_s - DRILL_HISTORY_S) * 1000)
    (table,) = influx.query([f"SELECT * FROM {DRILL_SCORES} WHERE time > {since_ms}ms"])
    rows, runs = sorted(iter_rows(table), key=lambda row: (-row["time"], row["drill"], row["case"])), []
    for time_ms, group in groupby(rows, key=lambda row: row["time"]):
        scores = [_parse_score(row if has_problems else row | {"problem": None}) for row in group]
        runs.append(DrillRun(to_datetime(time_ms / 1000), all(score.has_passed for score in scores), scores))
    return DrillHistory(runs, is_overdue=not runs or now_s - runs[0].time.timestamp() > DRILL_OVERDUE_S)


def _parse_score(row: Row) -> DrillScore:
    recall, false_alarms, delay_s = (parse_float(row.get(name)) for name in ("recall", "false_alarms", "delay_s"))
    return DrillScore(row["drill"], row["case"], bool(row["passed"]), recall, false_alarms, delay_s, row.get("problem"))
