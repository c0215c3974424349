"""Kafka topics, clients, the observation publisher and the dead-letter queue."""
