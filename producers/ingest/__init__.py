"""Decode weather stations' uploads and LoRaWAN webhooks into observations. No I/O."""
