"""A lab's on-disk format: population versions, runs, cases, the inbox and their locks."""
