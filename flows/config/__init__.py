"""Loads rule files and other YAML."""
