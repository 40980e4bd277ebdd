"""Splits, pairing, training, calibration, bounds and block scoring."""
