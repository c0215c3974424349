"""Renders report.html."""
