"""Weather from NASA POWER and Open-Meteo."""
