"""Runs the stack in containers."""
