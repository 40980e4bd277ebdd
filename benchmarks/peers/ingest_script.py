"""Baseline script: read a CSV, check it with pandera, and store it as Parquet.

Usage: python ingest_script.py COUNTS.csv OUT.parquet
"""

import sys

import pandas as pd
import pandera.pandas as pa

schema = pa.DataFrameSchema(
    {
        "speaker": pa.Column(str),
        "recording": pa.Column(str),
        "minute": pa.Column(int, pa.Check.ge(1)),
        "clicks": pa.Column(int, pa.Check.ge(0)),
    },
    unique=["speaker", "recording", "minute"],
)
schema.validate(pd.read_csv(sys.argv[1], dtype={"speaker": str, "recording": str})).to_parquet(sys.argv[2])
