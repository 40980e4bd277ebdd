"""The scheduled job: ingest inbox files, then recalibrate."""
