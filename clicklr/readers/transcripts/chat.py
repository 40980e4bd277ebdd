"""Parser of TalkBank's CHAT format, which keeps what was audibly said: fillers, repetitions and fragments."""

import re

lazy from rustling.chat import CHAT

from clicklr.readers.sources import SourceFile
from clicklr.readers.transcripts.utterances import Transcript, Utterance, create_transcript_error

_FRAGMENT = re.compile(r"(?<![^\s<])&\+(\w+)")
_INTERPOSED_WORD = re.compile(r"&\*(\w+):([^\s>]+)")
_EVENT = re.compile(r"&=(\S+)")
_UNINTELLIGIBLE = re.compile(r"\b(?:xxx|yyy|www)\b")
# Conversation-analysis marks of pitch, tempo, volume and lengthening, which occur inside words.
_PROSODY_MARK = re.compile(r"[∆∇°↑↓⌈⌉⌊⌋≈≋⁎⁇◉▁▔☺♋∬∮§⇗↗→↘⇘∞≡∙↫^:ːˈˌ]")
_NON_WORD = re.compile(r"(?<!\S)(?:0|\+\S*)(?!\S)")


def is_chat(text: str) -> bool:
    return bool(re.match(r"\s*@(UTF8|Begin|PID|Font|Window|Languages|Participants)\b", text))


def _clean_text(text: str) -> str:
    text = _UNINTELLIGIBLE.sub("[unintelligible]", _EVENT.sub(r"[\1]", text))
    return _NON_WORD.sub("", _PROSODY_MARK.sub("", text))


def parse_chat(source: SourceFile, text: str) -> Transcript:
    """Parse the main tiers of `text`. An interposed word (`&*MOT:mhm`) belongs to the speaker it names."""
    if not re.search(r"^@End\s*$", text, re.MULTILINE) and re.search(r"^@Begin\s*$", text, re.MULTILINE):
        raise create_transcript_error(source, "has @Begin but no @End, so it may be truncated")
    # The library requires a tab after the speaker code, which editors often replace with spaces.
    text = re.sub(r"^([*%][^\s:]+:) +", "\\1\t", _FRAGMENT.sub(r"\1-", text), flags=re.MULTILINE)
    text = re.sub(r"^ +", "\t", text, flags=re.MULTILINE)
    try:
        chat_utterances = CHAT.from_strs([text], strict=False, parallel=False).utterances()
    except ValueError as error:
        raise create_transcript_error(source, f"is not valid CHAT: {error}") from None
    utterances = []
    for utterance in chat_utterances:
        if utterance.participant is None:
            continue
        start, end = (mark / 1000 for mark in utterance.time_marks) if utterance.time_marks else (None, None)
        words = [word for word in (utterance.audible or "").split() if not word.lstrip("&").startswith("*")]
        utterances.append(Utterance(utterance.participant, _clean_text(" ".join(words)), start, end))
        utterances += [
            Utterance(label, _clean_text(word), end, end)
            for label, word in _INTERPOSED_WORD.findall(utterance.annotated or "")
        ]
    return Transcript(utterances)
