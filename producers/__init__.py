"""Sources of observations: simulated farms, closed-loop plants and recorded files."""
