"""A three-phase grid connection with fuses, a vehicle charger, a battery and a load manager."""
