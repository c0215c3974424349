"""The Prefect flow that verifies every night that the alarms still work. See docs/how-to/run-nightly-drills.md."""

import os

# Disable telemetry. Prefect reads these at import time, and the flow's subprocesses inherit them.
os.environ.update(
    DO_NOT_TRACK="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
)
