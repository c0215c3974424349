"""The web application: pages, the JSON API, ingestion and metrics. It reads InfluxDB and writes to Kafka."""
