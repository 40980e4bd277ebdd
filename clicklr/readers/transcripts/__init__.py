"""Readers of transcripts: captions, recognizer output, CHAT, annotation tiers, text and Word."""
