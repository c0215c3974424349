"""Rebuild the input table with flags, reasons and estimates. `flows/clean.py` is the entry point."""
