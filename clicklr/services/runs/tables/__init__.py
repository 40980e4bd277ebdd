"""Construction of the tables that a run stores."""
