"""The tables of a population version that record removals, renames and declarations."""

import pandera.pandas as pa

_OPTIONAL_TEXT = pa.Column(str, nullable=True)

STORED_REMOVED_SCHEMA = pa.DataFrameSchema(
    {
        "table": pa.Column(str, pa.Check.isin(("minutes", "utterances", "attributes"))),
        "speaker": pa.Column(str),
        "recording": _OPTIONAL_TEXT,
        "coder": _OPTIONAL_TEXT,
        "attribute": _OPTIONAL_TEXT,
    }
)
"""One row per coding or speaker attribute that the version removed from `table`."""

STORED_RENAMED_SCHEMA = pa.DataFrameSchema(
    {
        "speaker": pa.Column(str),
        "recording": _OPTIONAL_TEXT,
        "attribute": _OPTIONAL_TEXT,
        "new_speaker": pa.Column(str),
        "new_recording": _OPTIONAL_TEXT,
    }
)
"""One row per recording or attribute that moved to another speaker ID.

A further row with neither says that the whole speaker moved. The revert of a merge has no such row."""

STORED_DISTINCT_SCHEMA = pa.DataFrameSchema(
    {
        "speaker": pa.Column(str),
        "recording": _OPTIONAL_TEXT,
        "other_speaker": pa.Column(str),
        "other_recording": _OPTIONAL_TEXT,
    }
)
"""One row per pair of speakers (null recordings) or of recordings that a user declared distinct."""
