"""The current status and the history of farms, queried from InfluxDB for the web application."""
