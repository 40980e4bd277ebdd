"""Detection of the format of a Praat, ELAN or Audacity file.

A truncated file or an unparsable time is an error, because skipping a label would lower a count.
"""

from clicklr.readers.annotations.audacity import is_audacity, parse_audacity
from clicklr.readers.annotations.elan import is_elan, parse_elan
from clicklr.readers.annotations.praat import is_praat, parse_praat
from clicklr.readers.annotations.tiers import Annotation, check_span, create_format_error
from clicklr.readers.sources import SourceFile

_PARSERS = ((is_praat, parse_praat), (is_elan, parse_elan), (is_audacity, parse_audacity))


def is_binary(source: SourceFile) -> bool:
    """Return whether `source` is not text. Only UTF-16 text has NUL bytes, and never three in a row."""
    return source.is_workbook or source.data.startswith((b"%PDF", b"PAR1")) or b"\0\0\0" in source.data[:4096]


def read_annotation(source: SourceFile) -> Annotation | None:
    """Parse `source`, or return None if its content is not in an annotation format."""
    if source.data.startswith(b"ooBinaryFile"):
        raise create_format_error(source, 'is a binary Praat file. Use "Save as text file" in Praat')
    if is_binary(source):
        return None
    text = source.decode_text()
    for has_format, parse_text in _PARSERS:
        if has_format(text):
            annotation = parse_text(source, text)
            for tier in annotation.tiers:
                for label in tier.labels:
                    check_span(source, label.start, label.end)
            return annotation
    return None


def has_annotation_format(source: SourceFile) -> bool:
    """Return whether `source` begins as a Praat, ELAN or Audacity file does."""
    if is_binary(source):
        return False
    text = source.decode_text()
    return any(has_format(text) for has_format, _ in _PARSERS)
