"""Closed-loop plants. Each has settings, a controller, and a loop that couples it to a process model."""
