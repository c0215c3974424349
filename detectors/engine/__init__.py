"""Runs the detectors: batching, state and events."""

from .core import Engine

__all__ = ["Engine"]
