"""Export a farm's data as a directory of files that can be verified and replayed."""
