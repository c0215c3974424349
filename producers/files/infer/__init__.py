"""Infer units, the catalog and missing options."""
