"""What the user knows about a recording: maintenance, replacements, bad spans, false alarms and calibrations."""
