"""Rewrite a run's pair files with pyarrow and clicklr's writer options, and print the elapsed seconds.

Only the writing is timed: each table is in memory first, and its ids are dictionaries already.

Usage: python pyarrow_script.py PAIRS_DIRECTORY OUT_DIRECTORY THREADS
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path

import pyarrow.parquet as pq

from clicklr.storage.runs.pair_files import PAIR_SCHEMA, write_pairs

pairs_directory, output_directory, thread_count = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
seconds = 0.0
with ThreadPoolExecutor(thread_count) as pool:
    for files in batched(
        sorted(pairs_directory.iterdir(), key=lambda path: path.stat().st_size), thread_count, strict=False
    ):
        tables = [[pq.ParquetFile(path, read_dictionary=PAIR_SCHEMA.names[:4]).read()] for path in files]
        start = time.perf_counter()
        list(pool.map(write_pairs, [output_directory / path.name for path in files], tables))
        seconds += time.perf_counter() - start
print(seconds)
