"""On-disk format of a run: its manifest, tables, pair files and system.json."""
