"""Parse cells into times and values."""
