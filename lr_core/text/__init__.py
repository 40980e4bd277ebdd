"""Transcripts as token sequences: tokenization, n-gram counts, copy detection and simulation."""
