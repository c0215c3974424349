"""Results in InfluxDB, through line protocol and InfluxQL, which versions 1 and 2 both support."""
