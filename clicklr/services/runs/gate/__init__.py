"""The promotion gate: the checks that a run must pass to become current without a manual decision."""
