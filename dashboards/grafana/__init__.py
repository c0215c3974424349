"""Grafana's dashboards, alert rules and provisioning files. docs/how-to/use-grafana.md describes them."""
