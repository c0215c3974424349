"""The Drills and Pipeline dashboards, which monitor Headland itself."""

from ...pipeline.influx.lines import DRILL_SCORES, HEALTH
from .dashboard import build_dashboard
from .influxql import BY_INTERVAL, TOTAL_LAG, WORKER_COUNT, match_variable, show_tag_values
from .panels import HALF, ORANGE_IF_ANY, RED_IF_ZERO, THIRD, Json, make_chart, make_label_column, make_stat, make_table
from .selection import make_multi_variable

_LAST_NIGHT = 'time > now() - 26h GROUP BY "drill", "case"'
_NO_RUN = "No run in 26 hours"
_FAILURE_STEPS = ((None, "orange"), (0, "green"), (1, "red"))


def count_failed_cases(*conditions: str) -> str:
    """Count the cases whose latest run in the last 26 hours failed."""
    latest = f'SELECT last("passed") AS "passed" FROM {DRILL_SCORES} WHERE {" AND ".join([*conditions, _LAST_NIGHT])}'
    return f'SELECT count("passed") - sum("passed") FROM ({latest})'


def build_drills_dashboard() -> Json:
    where = match_variable("drill")

    def select_scores(aggregate: str) -> dict[str, str]:
        query = f'SELECT {aggregate} FROM {DRILL_SCORES} WHERE {where} AND {BY_INTERVAL}, "drill", "case" fill(none)'
        return {"$tag_drill / $tag_case": query}

    cases = (
        f'SELECT last("passed") AS "result", "recall", "false_alarms", "delay_s" AS "delay", "problem" '
        f"FROM {DRILL_SCORES} WHERE {where} AND {_LAST_NIGHT}"
    )
    columns = {"drill": {}, "case": {}, "result": make_label_column({"1": ("passed", "green"), "0": ("FAILED", "red")})}
    columns |= {"recall": {"unit": "percentunit"}, "false_alarms": {}, "delay": {"unit": "s"}, "problem": {}}
    failed, recall = count_failed_cases(where), select_scores('min("recall")')
    canary = f'SELECT max("delay_s") FROM {DRILL_SCORES} WHERE "drill" = \'canary\' AND time > now() - 26h'
    canary_help = "From publishing a fault until its finding is in InfluxDB: the slowest in 26 hours."
    style: Json = {"width": THIRD, "interval": "1h", "showPoints": "always", "tooltipMode": "single", "valueMin": 0}
    panels = [
        make_stat("Failed cases", failed, "By each case's newest run.", _FAILURE_STEPS, HALF, no_value=_NO_RUN),
        make_stat("Canary's delay", canary, canary_help, width=HALF, unit="s", no_value="No canary in 26 hours"),
        make_chart("Recall", recall, "percentunit", "The share of faults that were caught.", **style),
        make_chart("False alarms", select_scores('max("false_alarms")'), "none", "As each drill counts them.", **style),
        make_chart("Delay", select_scores('max("delay_s")'), "s", "From a fault's onset to its finding.", **style),
        make_table("Last night", cases, columns, "Failures first.", _NO_RUN, "problem"),
    ]
    variables = [make_multi_variable("drill", show_tag_values(DRILL_SCORES, "drill"), "Drill")]
    return build_dashboard("drills", "Whether the alarms still work, night after night.", "30d", panels, variables)


def build_pipeline_dashboard() -> Json:
    def select_by_worker(aggregate: str) -> dict[str, str]:
        return {"$tag_worker": f'SELECT {aggregate} FROM {HEALTH} WHERE {BY_INTERVAL}, "worker" fill(null)'}

    def sum_field(field: str, clause: str = "$timeFilter") -> str:
        return f'SELECT sum("{field}") FROM {HEALTH} WHERE {clause}'

    rejections = {name.replace("_", " "): sum_field(name, BY_INTERVAL) for name in ("dead_letters", "refused_writes")}
    letters_help = "Messages refused in this range. `headland dead-letters` lists them."
    writes_help = "Writes in this range of which InfluxDB refused a part. The worker's log says why."
    style: Json = {"interval": "20s", "valueMin": 0}
    panels = [
        make_stat("Workers", WORKER_COUNT, "Heard from in the last minute.", RED_IF_ZERO),
        make_stat("Lag", TOTAL_LAG, "Messages that wait for a worker.", unit="short", no_value="Unknown"),
        make_stat("Dead letters", sum_field("dead_letters"), letters_help, ORANGE_IF_ANY, no_value="Unknown"),
        make_stat("Refused writes", sum_field("refused_writes"), writes_help, ORANGE_IF_ANY, no_value="Unknown"),
        make_chart("Lag by worker", select_by_worker('max("lag")'), "short", "Messages that wait.", **style),
        make_chart("Rate", select_by_worker('mean("readings_per_s")'), "suffix: readings/s", **style),
        make_chart("Refusals", rejections, "short", drawStyle="bars", fillOpacity=80, **style),
        make_chart("Farms by worker", select_by_worker('max("farms")'), "short", "Runs included.", **style),
    ]
    return build_dashboard("pipeline", "Whether the workers keep up.", "6h", panels)
