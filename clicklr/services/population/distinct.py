"""Declarations that two similar IDs are different people, or that two recordings are not copies."""

from collections.abc import Collection, Sequence
from itertools import combinations

import pandas as pd

from clicklr.readers.tabular.sheets import normalize_text
from clicklr.schemas.errors import InputError
from clicklr.schemas.input_tables import quote_value
from clicklr.tables.change_set import DISTINCT_COLUMNS, create_text_table
from clicklr.tables.ids import normalize_id
from clicklr.tables.lineage import SpeakerItem

type DistinctGroups = Sequence[Sequence[str]]


def parse_distinct_groups(groups: DistinctGroups | Sequence[str] | None) -> list[list[str]]:
    """Normalize the names in `groups`. A flat sequence of names is one group."""
    if not groups:
        return []
    is_flat = all(isinstance(group, str) for group in groups)
    parsed = [
        normalize_text(pd.Series(group, dtype="str")).unique().tolist()
        for group in ([groups] if is_flat else groups)
    ]
    for names in parsed:
        if len(names) < 2 or "" in names:
            message = (
                f"`distinct=` needs two or more different names; got {', '.join(map(quote_value, names))}."
            )
            raise InputError(message, code="invalid_argument")
    return parsed


def _resolve_name(name: str, speakers: Collection[str], recordings: pd.DataFrame) -> SpeakerItem:
    """Interpret `name` as "speaker/recording" if that is one of `recordings`, or else as a speaker ID."""
    if name not in speakers:
        matches = recordings[recordings["speaker"] + "/" + recordings["recording"] == name]
        if len(matches):
            return SpeakerItem(*matches[["speaker", "recording"]].iloc[0])
    return SpeakerItem(name)


def list_distinct_pairs(
    groups: DistinctGroups, speakers: Collection[str], recordings: pd.DataFrame
) -> pd.DataFrame:
    """List the pairs within each of `groups`, whose names are among `speakers` or `recordings`.

    An unknown ID is accepted if it is a spelling of another one in its group, so that it can be added later.
    """
    rows = []
    for names in groups:
        items = [_resolve_name(name, speakers, recordings) for name in names]
        normalized_ids = [normalize_id(name) for name in names]
        for item in items:
            is_spelling = normalized_ids.count(normalize_id(item.speaker)) > 1
            if item.recording is None and item.speaker not in speakers and not is_spelling:
                raise InputError(
                    f"`distinct=` names {quote_value(item.speaker)}, which is neither a speaker nor a "
                    "recording. Write a recording as SPEAKER/RECORDING.",
                    code="unknown_speaker",
                )
        if len({item.recording is None for item in items}) > 1:
            raise InputError("`distinct=` must name either speakers or recordings.", code="invalid_argument")
        rows += [(*first[:2], *second[:2]) for first, second in combinations(items, 2)]
    return create_text_table(DISTINCT_COLUMNS, pd.DataFrame(rows, columns=DISTINCT_COLUMNS))


def merge_distinct_pairs(*tables: pd.DataFrame) -> pd.DataFrame:
    """Concatenate `tables` with each pair once, in a canonical order, and no pair of equal members."""
    pairs = set()
    for row in create_text_table(DISTINCT_COLUMNS, *tables).fillna("").itertuples(index=False):
        first, second = sorted((tuple(row[:2]), tuple(row[2:])))
        if first != second:
            pairs.add((*first, *second))
    table = pd.DataFrame(sorted(pairs), columns=DISTINCT_COLUMNS, dtype="str")
    return table.mask(table == "")
