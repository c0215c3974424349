"""`headland dashboards`."""

from pathlib import Path
from typing import Annotated
lazy import os
lazy from dataclasses import asdict

import typer

from .options import AsJson, print_result
from .services import find_services
lazy from ...dashboards.grafana.provisioning import write_provisioning
lazy from ...dashboards.grafana.push import TOKEN_VARIABLE, push_dashboards


def generate_dashboards(
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The provisioning directory to write.")] = None,
    grafana_url: Annotated[
        str | None, typer.Option("--push", metavar="URL", help="Upload to this Grafana, with HEADLAND_GRAFANA_TOKEN.")
    ] = None,
    influx_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Grafana's InfluxDB URL.  [default: HEADLAND_INFLUX_URL, or the stack's]"),
    ] = None,
    installed_at: Annotated[
        str, typer.Option(metavar="PATH", help="With --out: the directory's path on the Grafana host.")
    ] = "/etc/grafana/provisioning",
    as_json: AsJson = False,
) -> None:
    """Generate the Grafana dashboards, their data source and the alert rules.

    \b
    Examples:
      headland dashboards --out provisioning
      headland dashboards --push https://grafana.example.org --influx-url http://influx.example.org:8086
    """
    if bool(out) == bool(grafana_url):
        raise typer.BadParameter("give either --out DIR or --push URL")

    services = find_services(influx_url=influx_url)
    if out:
        files = [str(path) for path in write_provisioning(out, services, installed_at)]
        result, lines = {"files": files}, [*files, f"Copy or mount {out} at {installed_at}, and restart Grafana."]
    else:
        pushed = push_dashboards(str(grafana_url), os.environ.get(TOKEN_VARIABLE, ""), services)
        source = f"a data source for {services.influx_url}" if pushed.made_datasource else "kept the data source"
        result = asdict(pushed)
        lines = [*pushed.dashboards, f"Also sent {pushed.alert_rules} alert rules, and {source}."]
    print_result(result, "\n".join(lines), as_json)
