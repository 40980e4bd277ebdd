"""Redaction of the JSON and HTML files that clicklr writes."""

import html
import re
from pathlib import Path

from clicklr.storage.files import MANIFEST_FILE, read_json, read_manifest, write_json, write_manifest
from clicklr.tables.id_redaction import IdRedactor

_USER_TEXT_KEYS = (
    *("description", "where", "control", "recovered", "coders", "left_out", "notes", "reasons", "detail"),
    *("before", "after", "drift", "statement", "differences", "case", "source", "label", "report"),
    *("details", "exhibits", "warnings", "recording", "overrides", "conditions", "failed_criteria"),
    *("attributes", "laboratory", "reason", "sources"),
)
"""The keys in the JSON files of runs and cases that hold user-supplied text, at any depth."""
_HTML_PART_PATTERN = re.compile(r"(?s)<style.*?</style>|<[^>]*>|(?P<text>[^<]+)")


def redact_json_file(path: Path, redactor: IdRedactor) -> bool:
    """Redact the user-supplied text in the file at `path`. Return True if it changed."""
    is_manifest = path.name == MANIFEST_FILE
    original = read_manifest(path.parent) if is_manifest else read_json(path)
    redacted = redactor.redact_document(original, text_keys=_USER_TEXT_KEYS)
    if redacted == original:
        return False
    if is_manifest:
        write_manifest(path.parent, redacted)
    else:
        write_json(path, redacted)
    return True


def redact_html_file(path: Path, redactor: IdRedactor) -> None:
    """Redact the text of the page at `path`, and the quoted strings in its tags and style sheets."""

    def redact_text(escaped_text: str) -> str:
        text = html.unescape(escaped_text)
        redacted = redactor.redact_text(text)
        return escaped_text if redacted == text else html.escape(redacted)

    def redact_part(match: re.Match[str]) -> str:
        if match["text"]:
            return redact_text(match[0])
        # Only text that a reader sees: a class name or the data of an image can match an ID by chance.
        pattern = r'(\b(?:content: *|title=|alt=|aria-label=)")([^"]*)'
        return re.sub(pattern, lambda string: string[1] + redact_text(string[2]), match[0])

    path.write_bytes(_HTML_PART_PATTERN.sub(redact_part, path.read_bytes().decode()).encode())
