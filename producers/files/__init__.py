"""Read farm data files. `recording.Recording` is the entry point; see docs/reference/files.md."""
