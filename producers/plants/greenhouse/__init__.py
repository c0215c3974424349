"""A greenhouse with pipe heating, whose valve is driven by a PID controller."""
