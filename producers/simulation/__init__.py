"""Simulated farms: physics, radio and fault injection."""
