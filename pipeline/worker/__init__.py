"""The worker, which consumes observations from Kafka, runs the detectors and writes the results to InfluxDB."""
