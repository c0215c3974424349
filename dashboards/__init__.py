"""The HTML report, the web pages and the Grafana dashboards."""
