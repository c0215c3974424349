"""Assembles a dashboard's JSON model: its links and its panel layout."""

# grafanalib declares its classes with attr.ib, from which pyright cannot infer their parameters.
# pyright: reportCallIssue=false

import json
from collections.abc import Sequence
from typing import Any

from grafanalib import core

from .panels import FULL, Json, drop_keys

TAG = "headland"
SCHEMA_VERSION = 41  # Grafana 11.6. A lower version would trigger migrations meant for older panels.

# grafanalib still writes these, but Grafana's schema no longer has them.
_OBSOLETE_DASHBOARD_KEYS = ("__inputs", "hideControls", "rows", "sharedCrosshair", "style", "timepicker")
_OBSOLETE_PANEL_KEYS = ("color", "columns", "editable", "error", "fontSize", "mappings", "span")
_ROW_KEYS = ("collapsed", "gridPos", "id", "panels", "title", "type")


def build_dashboard(
    name: str,
    description: str,
    time_range: str,
    panels: Sequence[core.Panel],
    variables: Sequence[Json] = (),
    annotations: Sequence[Json] = (),
    sibling: str | None = None,
) -> Json:
    """Only the link to `sibling` passes on the variables' values, so that Fleet always opens unfiltered."""
    links = [core.DashboardLink(tags=[TAG], keepTime=False, icon="dashboard")]
    if sibling:
        link: Json = {"type": "link", "uri": f"/d/{TAG}-{sibling}", "icon": "dashboard"}
        links.insert(0, core.DashboardLink(title=f"{sibling.capitalize()}: these farms", includeVars=True, **link))
    dashboard = core.Dashboard(
        title=name.capitalize(),
        uid=f"{TAG}-{name}",
        description=description,
        tags=[TAG],
        timezone="browser",
        time=core.Time(f"now-{time_range}", "now"),
        refresh="1m",
        graphTooltip=core.GRAPH_TOOLTIP_MODE_SHARED_CROSSHAIR,
        schemaVersion=SCHEMA_VERSION,
        links=links,
        panels=_assign_positions(panels),
        templating=core.Templating(list(variables)),
        annotations=core.Annotations(list(annotations)),
    )
    model = json.loads(json.dumps(dashboard, default=lambda node: node.to_json_data()), object_hook=_drop_nulls)
    return drop_keys(model, _OBSOLETE_DASHBOARD_KEYS) | {"panels": list(map(_drop_obsolete_keys, model["panels"]))}


def _assign_positions(panels: Sequence[Any]) -> list[core.Panel]:
    """Number the panels and place them left to right, wrapping at `FULL`."""
    x = y = row_height = 0
    for panel_id, panel in enumerate(panels, 1):
        width, height = panel.gridPos.w, panel.gridPos.h
        if x + width > FULL:
            x, y, row_height = 0, y + row_height, 0
        panel.id, panel.gridPos = panel_id, core.GridPos(height, width, x, y)
        x, row_height = x + width, max(row_height, height)
    return list(panels)


def _drop_obsolete_keys(panel: Json) -> Json:
    if panel["type"] == "row":
        return {key: panel[key] for key in _ROW_KEYS}
    panel["fieldConfig"]["defaults"]["custom"].pop("displayMode", None)
    return drop_keys(panel, _OBSOLETE_PANEL_KEYS)


def _drop_nulls(node: Json) -> Json:
    """Keep a null `value`, which in a threshold's first step means minus infinity."""
    return {key: value for key, value in node.items() if value is not None or key == "value"}
