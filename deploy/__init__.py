"""Launchers for Kafka, InfluxDB, Grafana and the workers."""
