"""Writes and reads an output directory."""
