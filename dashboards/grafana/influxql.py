"""InfluxQL conditions and queries that several dashboards share."""

from ...pipeline.influx.lines import FARMS, FINDING_STATUS, HEALTH, READINGS

BY_INTERVAL = "$timeFilter GROUP BY time($__interval)"


def match_variable(tag: str, variable: str | None = None, negate: bool = False) -> str:
    """Match `tag` to the values of `variable`. Only the `regex` format escapes `/` in every version of Grafana."""
    return f'"{tag}" {"!~" if negate else "=~"} /^${{{variable or tag}:regex}}$/'


def match_any(tag: str, *values: str) -> str:
    """Match `tag` to `values`, which are not escaped and so must not come from users."""
    return "(" + " OR ".join(f"\"{tag}\" = '{value}'" for value in values) + ")"


def match_none(tag: str, *values: str) -> str:
    return " AND ".join(f"\"{tag}\" != '{value}'" for value in values)


SELECTED_RUN = match_variable("run")
SELECTED_FARMS = f"{SELECTED_RUN} AND {match_variable('farm')}"


def show_tag_values(measurement: str, tag: str, where: str = "") -> str:
    return f'SHOW TAG VALUES FROM {measurement} WITH KEY = "{tag}"' + (f" WHERE {where}" if where else "")


def select_series(where: str, aggregate: str = 'mean("value")', measurement: str = READINGS) -> str:
    """Select one series per sensor. Empty intervals are null, so a line has a gap where a sensor was silent."""
    return f'SELECT {aggregate} FROM {measurement} WHERE {where} AND {BY_INTERVAL}, "farm", "sensor" fill(null)'


def count_farms(where: str) -> str:
    per_farm = f'SELECT last("sensors") AS "sensors" FROM {FARMS} WHERE {where} GROUP BY "farm"'
    return f'SELECT count("sensors") FROM ({per_farm})'


def select_statuses(where: str, *fields: str) -> str:
    """Return a subquery for each sensor's and check's last status, at any time: a finding may be open for months."""
    columns = ", ".join(['last("open") AS "is_open"', *(f'"{field}"' for field in fields)])
    return f'(SELECT {columns} FROM {FINDING_STATUS} WHERE {where} GROUP BY "farm", "sensor", "check")'


def count_open_findings(where: str) -> str:
    return f'SELECT sum("is_open") FROM {select_statuses(where)}'


def list_open_findings(where: str) -> str:
    statuses = select_statuses(where, "opened_ms", "severity", "message")
    columns = '"opened_ms" AS "opened", "severity", "message"'
    return f'SELECT {columns} FROM {statuses} WHERE "is_open" = 1 GROUP BY "farm", "sensor", "check"'


_LAG_PER_WORKER = f'SELECT last("lag") AS "lag" FROM {HEALTH} WHERE time > now() - 1m GROUP BY "worker"'
WORKER_COUNT = f'SELECT count("lag") FROM ({_LAG_PER_WORKER})'
TOTAL_LAG = f'SELECT sum("lag") FROM ({_LAG_PER_WORKER})'
