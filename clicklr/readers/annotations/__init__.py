"""Readers of Praat, ELAN and Audacity annotations."""
