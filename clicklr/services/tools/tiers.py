"""The `list_tiers` use case: the tiers and labels that `count` can select."""

from collections import Counter
from dataclasses import dataclass

from clicklr.readers.annotations.count_table import read_timed_file
from clicklr.readers.annotations.labels import TierIndex
from clicklr.readers.sources import PathOrPaths, read_source
from clicklr.readers.transcripts.formats import find_transcript_files


@dataclass(frozen=True)
class FileTiers:
    """The tiers of one file.

    Attributes
    ----------
    file : str
        Path of the file.
    tiers : dict of str to dict of str to int
        For each tier, the occurrences of each label, most frequent first. The tiers of a transcript are its
        speaker labels, and their labels are words and events.
    """

    file: str
    tiers: dict[str, dict[str, int]]


@dataclass(frozen=True)
class TierListResult:
    """The result of `list_tiers`.

    Attributes
    ----------
    files : list of FileTiers
        The tiers of each file.
    warnings : list of str
        Skipped files.
    """

    files: list[FileTiers]
    warnings: list[str]


def list_tiers(files: PathOrPaths) -> TierListResult:
    """List the tiers and labels of annotations and timed transcripts, as `clicklr count --list` does.

    Parameters
    ----------
    files : Path, str or sequence of these
        Files, or directories of them.

    Returns
    -------
    TierListResult
        The frequency of each label on each tier.

    Raises
    ------
    InputError
        If a file is invalid or has no times.
    """
    paths, warnings = find_transcript_files(files)
    results = []
    for path in paths:
        file = read_timed_file(read_source(path))
        label_counts: dict[str, Counter[str]] = {}
        for index in map(TierIndex, file.annotation.tiers):
            counts = label_counts.setdefault(index.tier.name, Counter())
            if file.is_transcript:
                counts.update(token.text for run in index.token_runs for token in run)
            else:
                counts.update({text: count for text, count in index.label_counts.items() if text.strip()})
        tiers = {name: dict(counts.most_common()) for name, counts in label_counts.items()}
        results.append(FileTiers(file.source.name, tiers))
    return TierListResult(results, warnings)
