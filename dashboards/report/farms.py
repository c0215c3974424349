"""The report's table of farms, for results with more than one."""

from collections.abc import Sequence

import polars as pl
from markupsafe import Markup

from ..common.templating import render_template
from .coverage import format_percent
from .faults import FaultRanking

MAX_FARMS = 50
_QUALITIES = ("good", "suspect", "bad", "unassessed")


def render_farms(farms: Sequence[str], ranking: FaultRanking, counts: pl.DataFrame) -> Markup:
    """List the first of `farms`. `counts` has the number of readings, `len`, by `farm` and `quality`."""
    if len(farms) < 2:
        return Markup()
    flagged_counts = dict(ranking.sensors.filter(state="open")["farm"].value_counts().iter_rows())
    totals = counts.group_by("farm").agg(pl.col("len").filter(quality=name).sum().alias(name) for name in _QUALITIES)
    totals_by_farm = totals.rows_by_key("farm", unique=True)
    rows = []
    for farm in farms[:MAX_FARMS]:
        quality_counts = totals_by_farm.get(farm, (0,) * len(_QUALITIES))
        percents = (format_percent(count, sum(quality_counts)) for count in quality_counts)
        rows.append([farm, flagged_counts.get(farm, "–"), f"{sum(quality_counts):,}", *percents])
    return render_template("report/farms.html", rows=rows, total=len(farms), flagged_count=len(flagged_counts))
