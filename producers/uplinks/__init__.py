"""The bridge: LoRaWAN uplinks, and any other messages of an MQTT broker or a Kafka topic, as observations."""
