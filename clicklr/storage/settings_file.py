"""Reading of a lab's clicklr.toml."""

import re
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

lazy from pydantic import ValidationError

from clicklr.schemas.errors import DamageError, InputError, Problem
from clicklr.storage.retries import call_with_retries
lazy from clicklr.schemas.settings import Settings

SETTINGS_FILE = "clicklr.toml"
_TEMPLATE_HEADING = "## The settings of this lab"
_NOTIFY_ASSIGNMENT = re.compile(r"^notify\s*=.*?\]\s*$", re.MULTILINE | re.DOTALL)


def _create_loss_error(path: Path, description: str, code: str) -> DamageError:
    message = (
        f"{description}. Restore it from a backup, or write it again: "
        'the "settings" key in a run\'s manifest.json has the values that the run used.'
    )
    return DamageError([Problem(message, str(path), code=code)])


def _is_truncated_template(text: str, document: dict[str, Any]) -> bool:
    """Return whether `text` began as the settings template, but stops in a comment before its last table."""
    if _TEMPLATE_HEADING not in text or "systems" in document:
        return False
    last_line = text.rstrip().rpartition("\n")[2]
    # Deleting only the final `[systems.default]` is a valid edit.
    return last_line.startswith("#") and not (text.endswith("\n") and "verbal_scale" in text)


def read_settings(path: Path) -> Settings:
    """Parse the settings file at `path`, raising InputError with the key of each invalid setting.

    A missing, empty or truncated file raises DamageError, because defaults would silently replace its values.
    """
    messages: list[tuple[str, str | None]]
    try:
        text = call_with_retries(path.read_text, encoding="utf-8-sig")
        document = tomllib.loads(text)
        if not document:
            raise _create_loss_error(path, "contains no settings", "damaged_file")
        if _is_truncated_template(text, document):
            raise _create_loss_error(
                path, "is truncated: it ends in a comment, without [systems.default]", "damaged_file"
            )
        return Settings.model_validate(document)
    except FileNotFoundError:
        raise _create_loss_error(path, "is missing", "missing_file") from None
    except UnicodeDecodeError:
        messages = [("is not UTF-8 text. Save it as UTF-8.", None)]
    except tomllib.TOMLDecodeError as error:
        messages = [(f"is not valid TOML: {error}", None)]
    except ValidationError as error:
        messages = [
            (
                "there is no such setting" if details["type"] == "extra_forbidden" else details["msg"],
                ".".join(map(str, details["loc"])) or None,
            )
            for details in error.errors()
        ]
    raise InputError(
        [Problem(message, str(path), column=key, code="invalid_settings") for message, key in messages]
    )


def read_notify_urls(path: Path) -> list[str]:
    """Return the `notify` setting even if the rest of the file at `path` is invalid, which is a failure."""
    with suppress(OSError, UnicodeDecodeError):
        text = path.read_text(encoding="utf-8-sig")
        assignment = _NOTIFY_ASSIGNMENT.search(text)
        for candidate in (text, assignment[0] if assignment else ""):
            with suppress(tomllib.TOMLDecodeError):
                urls = tomllib.loads(candidate).get("notify", [])
                return [url for url in (urls if isinstance(urls, list) else [urls]) if isinstance(url, str)]
    return []
