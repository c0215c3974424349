"""A simulated LoRaWAN network between the sensors and the pipeline: nodes, links and a gateway."""
