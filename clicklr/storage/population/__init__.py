"""The population store: one numbered directory per version, holding only what that version changed."""

from clicklr.storage.population.versions import (
    check_version_files,
    collect_withdrawn_hashes,
    count_withdrawals_since,
    get_version_directory,
    list_corrections_since,
    load_latest_version,
    load_versions,
)
lazy from clicklr.storage.population.loading import load_population, read_population_table
lazy from clicklr.storage.population.speakers import (
    DistinctPairs,
    find_erased_ids,
    format_distinct_argument,
    list_speaker_ids,
    read_distinct_pairs,
    read_lineage,
)

__all__ = [
    "DistinctPairs",
    "check_version_files",
    "collect_withdrawn_hashes",
    "count_withdrawals_since",
    "find_erased_ids",
    "format_distinct_argument",
    "get_version_directory",
    "list_corrections_since",
    "list_speaker_ids",
    "load_latest_version",
    "load_population",
    "load_versions",
    "read_distinct_pairs",
    "read_lineage",
    "read_population_table",
]
