"""Runs the stack as host processes."""
