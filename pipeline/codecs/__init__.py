"""Message formats for observations: JSON, and Avro single-object encoding."""
