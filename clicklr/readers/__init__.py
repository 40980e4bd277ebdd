"""Readers of input files: sample tables, LR tables and annotations."""
