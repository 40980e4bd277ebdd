"""Prefect flows, one per module, and the tasks, states and local server that they share.

Prefect sends usage data by default and reads these variables when it is imported. Python runs this file
before any module of the package, and no other package of clicklr imports Prefect.
"""

import os

TELEMETRY_OPT_OUT = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}

os.environ |= TELEMETRY_OPT_OUT
