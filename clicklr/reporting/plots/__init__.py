"""Matplotlib figures for reports."""
