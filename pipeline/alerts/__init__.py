"""Notifications from the findings topic, and the heartbeat. docs/how-to/send-alerts.md gives the rules."""

import logging

# Route and heartbeat URLs are secrets, and both libraries log hosts, paths and topics.
for _logger in map(logging.getLogger, ("apprise", "urllib3")):
    _logger.setLevel(logging.WARNING)
    _logger.propagate = False
    _logger.addHandler(logging.NullHandler())
