"""Check a recording's times, duplicates and stations, and account for every row and column."""
