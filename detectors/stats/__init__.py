"""Streaming statistics, timers and neighbour selection that the checks share."""
