"""Recognition of speaker labels at the start of lines, as in `NAME: text`."""

import re
from collections import Counter
from collections.abc import Sequence

_MAX_LABEL_WORDS = 6
_MAX_CASELESS_LENGTH = 20
_NAME_PARTICLES = {"al", "bin", "da", "de", "del", "der", "di", "du", "la", "le", "van", "von"}
_MIN_LABELLED_FRACTION = 0.8
_DISCOURSE_WORDS = {
    "again",
    "answer",
    "example",
    "first",
    "listen",
    "look",
    "note",
    "remember",
    "second",
    "well",
}
_PREFIX = re.compile(
    r"""[\u200e\u200f]?(?:>>\ ?|-\ )?
    (?: \[(?P<bracketed>[^\[\]\n]{1,60})\]:
      | \[(?P<diarized>(?i:speaker)[ _]?\w{1,3})\]
      | (?P<examination>[QA])\.(?=\s)
      | \*{0,2}(?P<plain>[^\W_][^:：\t\n\[\]?!"]{0,59}) (?: :(?![0-9/]) | ： | \t )
    )\**\s*""",
    re.VERBOSE,
)
_GENERIC_LABEL = re.compile(
    r"""(?: (?:unknown|unidentified)(?:\ speaker)? | speaker | spkr? | sp | participant | par | subject
      | interviewer | interviewee | int | inv | exp | respondent | caller | suspect | witness | officer
      | guest | host | moderator | male | female | man | woman | voice | channel | chi | mot | fat | me | you
      | words? | text | speech | utterances? | transcript(?:ion)? | default | tier | labels | ortho?
    )[ _#-]*(?:[0-9]{1,2}|(?<=[ _-])[a-z])? | [a-z][0-9]? | [0-9]""",
    re.VERBOSE | re.IGNORECASE,
)


def is_generic_label(label: str) -> bool:
    """Return whether `label` is a role or a number that denotes different people in different files."""
    return bool(_GENERIC_LABEL.fullmatch(label))


def is_name(text: str) -> bool:
    """Return whether `text` has the form of a name or a code, as opposed to the start of a sentence."""
    if text.upper() == text.lower():
        return len(text) <= _MAX_CASELESS_LENGTH
    words = re.sub(r"\(.*\)", "", text).split()
    is_code = len(words) == 1 and bool(re.search(r"[0-9_]", text))
    return is_code or all(not word[0].islower() or word in _NAME_PARTICLES for word in words)


def _select_labels(prefixes: Sequence[str | None]) -> set[str]:
    """Select the labels among the `prefixes` of all lines. Speech has colons too, so the file decides."""
    counts = Counter(prefix for prefix in prefixes if prefix)
    if not counts:
        return set()
    recurring = {
        prefix
        for prefix, count in counts.items()
        if count > 1 and (is_name(prefix) or len(prefix.split()) <= 2 or prefix == prefixes[0] or count > 3)
    }
    is_every_line_labelled = counts.total() >= _MIN_LABELLED_FRACTION * len(prefixes)

    def is_label(prefix: str) -> bool:
        if is_generic_label(prefix):
            return True
        if prefix.lower() in _DISCOURSE_WORDS:
            return False
        return is_name(prefix) or (is_every_line_labelled and len(prefix.split()) <= 2)

    labels = recurring | set(filter(is_label, counts))
    is_sparse = prefixes[0] not in labels and not recurring and 3 * len(labels) < len(prefixes)
    return set() if is_sparse else labels


def split_labels(lines: Sequence[str]) -> list[tuple[str | None, str]]:
    """Split each of `lines` into its speaker label, or None, and its text."""
    candidates: list[tuple[str | None, str]] = []
    for line in lines:
        match = _PREFIX.match(line)
        words = match[match.lastgroup or 0].strip("*").split() if match else []
        if match and 0 < len(words) <= _MAX_LABEL_WORDS:
            candidates.append((" ".join(words), line[match.end() :]))
        else:
            candidates.append((None, line))
    labels = _select_labels([prefix for prefix, _ in candidates])
    return [
        (label, text) if label in labels else (None, line)
        for (label, text), line in zip(candidates, lines, strict=True)
    ]
