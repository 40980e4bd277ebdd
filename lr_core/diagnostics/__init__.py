"""Checks on data and on model assumptions."""
