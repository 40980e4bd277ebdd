"""Contracts of the tables, manifests and settings that clicklr reads or writes, and its error classes."""
