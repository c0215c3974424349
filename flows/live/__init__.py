"""Wiring for live farms."""
