"""The ledger: an append-only, hash-chained list of everything that a lab has committed.

A manifest proves that its own directory is intact. The ledger proves that no directory, and no promotion,
has been lost or replaced by an older copy.
"""
