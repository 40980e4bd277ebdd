"""In-memory operations on validated tables."""
