"""Runs a scenario in process, scores the detectors and evaluates the expectations."""
