"""Statistical core: functions of NumPy arrays that return frozen dataclasses."""

METHOD_VERSION = 2
"""Increment with any change that alters an LR. Labs then recalibrate, and the gate holds the new run."""
