"""Salted hashes that identify a speaker without storing the speaker ID."""

import hashlib


def hash_speaker_id(salt: str, speaker: str) -> str:
    """Return the hash by which a lab recognizes `speaker` after a withdrawal or an erasure."""
    return hashlib.sha256(f"{salt}:{speaker}".encode(errors="backslashreplace")).hexdigest()


def create_pseudonym(salt: str, speaker: str) -> str:
    """Return the label of a reference `speaker` in case files: opaque, but an erasure can recompute it."""
    return f"reference-{hash_speaker_id(salt, speaker)[:12]}"
