"""Erasure of speakers from every file in a lab. Each step is idempotent, so a retry can resume it."""
