"""Read-only queries on a lab."""

lazy from clicklr.services.status.events import history
lazy from clicklr.services.status.run_list import list_runs
lazy from clicklr.services.status.state import status
lazy from clicklr.services.status.verification import verify

__all__ = ["history", "list_runs", "status", "verify"]
