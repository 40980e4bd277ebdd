"""Tokenization that is invariant to punctuation and letter case, in any script."""

import unicodedata

import regex

_CHARACTER_MAP = str.maketrans(
    dict.fromkeys("\N{RIGHT SINGLE QUOTATION MARK}\N{LEFT SINGLE QUOTATION MARK}`\N{ACUTE ACCENT}", "'")
    | {"\N{MODIFIER LETTER APOSTROPHE}": "'", "\N{ZERO WIDTH SPACE}": " "}
    | dict.fromkeys("\N{HYPHEN}\N{NON-BREAKING HYPHEN}", "-")
)
_FORMAT_CHARACTERS = regex.compile(r"[\p{Cf}\p{Variation_Selector}]")
_UNSPACED_SCRIPTS = (
    r"\p{Han}\p{Hiragana}\p{Katakana}\N{KATAKANA-HIRAGANA PROLONGED SOUND MARK}"
    r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
)
_SPACED_LETTER = rf"[[\p{{L}}\p{{N}}]--[{_UNSPACED_SCRIPTS}]]"
_LETTER_RUN = rf"{_SPACED_LETTER}[{_SPACED_LETTER}\p{{M}}]*"
_WORD = regex.compile(rf"{_LETTER_RUN}(?:['-]{_LETTER_RUN})*|[\p{{L}}\p{{N}}]\p{{M}}*", regex.VERSION1)
_EVENT = regex.compile(r"\[([^\[\]]{0,60})\]")
_EVENT_LABEL_PART = regex.compile(r"\p{L}[\p{L}\p{M}]*")


def _normalize_text(text: str) -> str:
    if text.isascii():
        return text.replace("`", "'").lower()
    text = _FORMAT_CHARACTERS.sub("", text.translate(_CHARACTER_MAP))
    text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    # casefold() alone is not invariant to upper() for the Turkish dotted and dotless i.
    return text.replace("\N{LATIN SMALL LETTER DOTLESS I}", "i").replace("i\N{COMBINING DOT ABOVE}", "i")


def _split_words(text: str) -> list[str]:
    words = []
    for chunk in text.split():
        if chunk.isascii() and chunk.isalnum():  # Most chunks need no regular expression.
            words.append(chunk)
        else:
            words += _WORD.findall(chunk)
    return words


def tokenize(text: str) -> list[str]:
    """Split `text` into case-folded words and bracketed events.

    An apostrophe or hyphen between two letters is spelling and stays (``don't``, ``uh-huh``). All other
    punctuation is dropped, including the hyphen of a cut-off word. In scripts without spaces (Chinese,
    Japanese, Thai, Lao, Khmer, Burmese) each character is a token, with its combining marks.

    Parameters
    ----------
    text : str
        Transcript text. Up to 60 characters in square brackets are one event, of which only the letters
        are kept: ``[Clears throat 0:12]`` becomes ``[clears_throat]``.

    Returns
    -------
    list of str
        Tokens in the order of `text`.
    """
    first_span, *spans = _EVENT.split(_normalize_text(text))
    tokens = _split_words(first_span)
    for label, span in zip(spans[::2], spans[1::2], strict=True):
        if label_parts := _EVENT_LABEL_PART.findall(label):
            tokens.append(f"[{'_'.join(label_parts)}]")
        tokens += _split_words(span)
    return tokens
