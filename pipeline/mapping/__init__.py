"""Convert other systems' message formats to observations, for the worker, the bridge and HTTP uploads alike."""
