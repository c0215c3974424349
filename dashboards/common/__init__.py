"""Charts, units and the base template that pages share."""
