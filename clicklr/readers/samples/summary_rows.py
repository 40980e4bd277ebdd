"""Detection of rows that summarize other rows, such as totals, from their labels and values together."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from clicklr.schemas.cells import map_unique, match_pattern, to_numbers
from clicklr.schemas.errors import Problem
from clicklr.tables import codings
from clicklr.tables.codings import ROW
from clicklr.tables.recording_checks import describe_rows
from lr_core.arrays import Bools, Ints

# Several of these labels are also names, so a label alone is no proof.
_LABELS_BY_STATISTIC = {
    "sum": "(?:sub)?totals?|tot|totale|totaal|sum|sums|summe|somme|suma|soma|som|summa|gesamt|insgesamt|σ|∑",
    "mean": "mean|means|average|avg|mittelwert|mittel|durchschnitt|gemiddelde|moyenne|media|promedio",
    "median": "median|mediaan|médiane|mediana|mdn",
    "max": "max|maximum|highest|máximo|massimo",
    "min": "min|minimum|lowest|mínimo|minimo",
    "count": "count|n|number|anzahl|aantal|nombre",
    "std": r"sd|std|stdev|std\.? ?dev|s\.d|standard deviation",
    "var": "var|variance",
}
_GENERIC_LABELS = "overall|all|everyone|group|combined|summary|alle"
_SUMMARY_LABEL_PATTERN = (
    r"(?:.*[ _(])?(?:(?:sub)?totals?|sum|mean|average|median|max|maximum|minimum|overall|all)"
    r"(?:[ _)].*)?[.:]?"
    rf"|(?:{'|'.join(_LABELS_BY_STATISTIC.values())}|{_GENERIC_LABELS})[.:]?"
)
_NEVER_A_NAME_PATTERN = (
    r"(?:grand|sub)[ _-]?totals?.*|(?:totals|averages?|median|mittelwert|durchschnitt):?|total:"
)
_PROBLEM = Problem(
    "looks like a row of totals, averages or other statistics. "
    "Delete the row, or change the id if it is a speaker",
    code="summary_row",
)
_MAX_CANDIDATE_COUNT = 50
_FOOTER_LENGTH = 10
_MIN_UNLABELLED_TOTAL = 10


def _match_labels(labels: pd.Series, pattern: str) -> Bools:
    return map_unique(labels, lambda text: match_pattern(text, pattern, ignore_case=True)).to_numpy(bool)


def check_summary_labels(cells: pd.DataFrame, integer_columns: Sequence[str] = ()) -> list[Problem]:
    """Report rows of the text table `cells` that have a summary label and cannot be data.

    Such a row has a label that is never a name, no valid minute, or a fraction in `integer_columns`.
    """
    label_columns = [name for name in ("speaker", "recording", "minute") if name in cells]
    is_labelled = np.any(
        [_match_labels(cells[name], _SUMMARY_LABEL_PATTERN) for name in label_columns], axis=0
    )
    if not is_labelled.any():
        return []
    rows = cells[is_labelled]
    is_summary = np.any([_match_labels(rows[name], _NEVER_A_NAME_PATTERN) for name in label_columns], axis=0)
    if "minute" in rows:
        is_summary |= to_numbers(rows["minute"]).isna().to_numpy()
    for name in integer_columns:
        is_summary |= (to_numbers(rows[name]) % 1 > 0).to_numpy()
    return describe_rows(pd.DataFrame({ROW: rows.index[is_summary]}), lambda row: _PROBLEM)


def _list_statistics(label: str) -> list[str]:
    """Return the statistics that the summary `label` may name."""
    words = [label.rstrip(".:"), *re.split(r"[\W_]+", label)]
    statistics = [
        statistic
        for statistic, pattern in _LABELS_BY_STATISTIC.items()
        if any(re.fullmatch(pattern, word, re.IGNORECASE) for word in words)
    ]
    return statistics or ["sum", "mean"]


def _is_statistic(values: pd.DataFrame, reference: pd.DataFrame, statistic: str, *, is_exact: bool) -> bool:
    """Return whether `values` is the `statistic` of `reference`. Both are indexed by minute."""
    candidates = [reference.groupby(level=0).agg(statistic).reindex(values.index).to_numpy(float)]
    if len(values) == 1:
        candidates.append(reference.agg(statistic).to_numpy(float)[None])
    actual = values.to_numpy(float)
    tolerance = 1e-9 * np.abs(actual)
    if statistic in ("mean", "median", "std", "var") and not is_exact:
        # The row may be rounded to its last decimal.
        decimals = next((n for n in range(9) if np.allclose(actual, actual.round(n), 0, 1e-12, True)), 9)
        tolerance += 0.5 * 10.0**-decimals
    for expected in candidates:
        is_equal = np.abs(actual - expected) <= tolerance
        if is_equal.any() and (is_equal | np.isnan(actual) | (np.isnan(expected) & (actual == 0))).all():
            return True
    return False


def _is_stale_total(label: str, values: pd.DataFrame, reference: pd.DataFrame) -> bool:
    """Return whether `values` is a total of `reference` that was not updated after an edit."""
    by_minute = reference.groupby(level=0)
    maxima, sums = (by_minute.agg(name).reindex(values.index).to_numpy() for name in ("max", "sum"))
    actual = values.to_numpy()
    if np.count_nonzero((actual == sums) & (sums > maxima)) > actual.size / 2:
        return True
    # "Total" is hardly a name, so it suffices that the values are nearly as large as the sum.
    return "total" in label.lower() and np.nansum(actual) > max(np.nansum(maxima), 0.75 * np.nansum(sums))


class _Codings:
    """The codings of one file in input order, for comparing one of them with others."""

    def __init__(self, rows: pd.DataFrame, value_columns: Sequence[str]) -> None:
        summary = codings.summarize_codings(rows[[*codings.CODING_KEY, ROW]])
        self._values = rows[list(value_columns)].set_axis(rows["minute"])
        starts = summary["START"].to_numpy()
        totals = sum(np.nan_to_num(np.add.reduceat(rows[name].to_numpy(), starts)) for name in value_columns)
        self.summary = summary.assign(TOTAL=totals).sort_values(ROW, ignore_index=True)

    def take_values(self, indices: Ints | Sequence[int]) -> pd.DataFrame:
        return self._values.take(codings.get_row_indices(self.summary.take(indices)))

    def iter_references(self, index: int, is_candidate: Bools) -> Iterator[Ints]:
        """Yield the groups that coding `index` may summarize: all, its speaker's, and the block above it."""
        regular = np.flatnonzero(~is_candidate)
        above = regular[regular < index]
        breaks = np.flatnonzero(np.diff(above) > 1)
        speakers = self.summary["speaker"]
        groups = [
            regular,
            regular[(speakers.take(regular) == speakers[index]).to_numpy()],
            above[breaks[-1] + 1 :] if len(breaks) else above,
            above[above > np.flatnonzero(is_candidate[:index]).max(initial=-1)],
        ]
        yield from {group.tobytes(): group for group in groups if len(group)}.values()


def _find_labelled_summaries(table: _Codings) -> Iterator[int]:
    """Yield the codings whose label names a statistic, or is unlike the other ids, and whose values agree."""
    speakers, recordings = table.summary["speaker"], table.summary["recording"]
    has_recording_label = _match_labels(recordings, _SUMMARY_LABEL_PATTERN)
    is_labelled = has_recording_label | _match_labels(speakers, _SUMMARY_LABEL_PATTERN)
    # In any language, a summary label is a word among ids that have digits.
    is_word = _match_labels(speakers, r"\D+")
    is_candidate = (
        is_labelled | is_word if is_word.sum() <= min(_FOOTER_LENGTH, len(is_word) / 2) else is_labelled
    )
    for index in np.flatnonzero(is_candidate)[-_MAX_CANDIDATE_COUNT:].tolist():
        values = table.take_values([index])
        label = recordings[index] if has_recording_label[index] else speakers[index]
        if is_labelled[index]:
            statistics, min_group_size = _list_statistics(label), 1 if len(values) == 1 else 2
        elif values.size >= 3 and table.summary.at[index, "TOTAL"] >= _MIN_UNLABELLED_TOTAL:
            statistics, min_group_size = ["sum", "mean", "max", "count"], 3
        else:
            continue
        for group in table.iter_references(index, is_candidate):
            reference = table.take_values(group)
            if len(group) < min_group_size or len(reference) < 2:
                continue
            is_exact = not is_labelled[index]
            is_match = any(_is_statistic(values, reference, name, is_exact=is_exact) for name in statistics)
            if is_match or (statistics == ["sum"] and _is_stale_total(label, values, reference)):
                yield index


def _find_unlabelled_totals(table: _Codings) -> Iterator[int]:
    """Yield the codings that are the sum of all others, or that end the table and sum all above them."""
    totals = table.summary["TOTAL"].to_numpy()
    indices = np.arange(len(totals))
    # With small counts, a row can equal the sum of others by chance.
    is_eligible = (totals >= _MIN_UNLABELLED_TOTAL) & (table.summary["minutes"].to_numpy() > 1)
    is_total_of_all = np.isclose(2 * totals, totals.sum())
    is_total_of_above = np.isclose(2 * totals, totals.cumsum()) & (
        indices >= max(3, len(totals) - _FOOTER_LENGTH)
    )
    for index in np.flatnonzero(is_eligible & (is_total_of_all | is_total_of_above)).tolist():
        group = indices[indices != index] if is_total_of_all[index] else indices[:index]
        values, reference = table.take_values([index]), table.take_values(group)
        if np.count_nonzero(totals[group]) > 1 and _is_statistic(values, reference, "sum", is_exact=True):
            yield index


def check_summary_values(rows: pd.DataFrame, value_columns: Sequence[str]) -> list[Problem]:
    """Report the codings of the sorted long table `rows` that are a statistic of other codings."""
    if not value_columns or codings.mark_group_starts(rows).sum() < 2:
        return []
    table = _Codings(rows, value_columns)
    indices = sorted({*_find_labelled_summaries(table), *_find_unlabelled_totals(table)})
    return describe_rows(table.summary.take(indices), lambda row: _PROBLEM)
