"""Erasure from the files that no manifest lists: the inbox, the settings, and files that users saved."""

import re
import tomllib
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path

from pydantic import ValidationError

from clicklr.readers.sources import read_source
from clicklr.readers.tabular.sheets import read_sheets
from clicklr.schemas.errors import InputError, Problem
from clicklr.schemas.settings import Settings
from clicklr.services.population.admission import create_redactor
from clicklr.services.population.erasure.inspection import compute_purged_content
from clicklr.services.population.erasure.redaction import drop_speaker_lines
from clicklr.storage.files import remove_staged_paths, replace_path, write_atomically
from clicklr.storage.lab import SETTINGS_FILE, Lab
from clicklr.storage.population.snapshots import read_snapshot
from clicklr.storage.population.versions import collect_erased_hashes, load_versions
from clicklr.tables.id_redaction import IdRedactor

_CLAIM_PREFIX = re.compile(r"(?<![^/])\d{8}-\d{6}-\d+(?:_|/|$)")
"""The timestamp and counter that the inbox prepends to the name of a file that it processes."""
_RECEIPT_DIRECTORIES = ("accepted", "rejected", "log")
_TOML_STRING_OR_COMMENT = re.compile(r""""[^"\n]*"|'[^'\n]*'|#.*""")


def _find_unused_path(directory: Path, stem: str, suffix: str) -> Path:
    path, number = directory / f"{stem}{suffix}", 1
    while path.exists():
        number += 1
        path = directory / f"{stem} ({number}){suffix}"
    return path


def _redact_name(name: str, redactor: IdRedactor) -> str:
    submitted_name = _CLAIM_PREFIX.sub("", name)
    return name.removesuffix(submitted_name) + redactor.redact_note(submitted_name)


def _is_receipt(lab: Lab, path: Path) -> bool:
    """Tell a receipt or a log from a submitted .txt file, whose receipt is beside it."""
    directory_name = path.relative_to(lab.inbox_directory).parts[0]
    has_receipt = path.with_name(f"{path.name}.txt").exists()
    return directory_name in _RECEIPT_DIRECTORIES and path.suffix == ".txt" and not has_receipt


def _purge_inbox_file(lab: Lab, path: Path, redactor: IdRedactor, *, is_receipt: bool) -> bool:
    """Redact the content and the name of `path`. Return True if either changed."""
    if is_receipt:
        text = path.read_bytes().decode(errors="replace")
        redacted = drop_speaker_lines(text, redactor)
        data_by_suffix = None if redacted == text else {path.suffix: redacted.encode()}
    else:
        name = _CLAIM_PREFIX.sub("", path.relative_to(lab.inbox_directory).as_posix())
        data_by_suffix = compute_purged_content(path, name, lab.read_settings().columns, redactor)
    new_stem = _redact_name(path.stem, redactor)
    suffix = redactor.redact_text(path.suffix)
    if data_by_suffix is None:
        if new_stem + suffix != path.name:
            replace_path(path, _find_unused_path(path.parent, new_stem, suffix))
        return new_stem + suffix != path.name
    for suffix, data in data_by_suffix.items():
        has_same_name = new_stem + suffix == path.name
        write_atomically(path if has_same_name else _find_unused_path(path.parent, new_stem, suffix), data)
    if all(new_stem + suffix != path.name for suffix in data_by_suffix):
        path.unlink()
    return True


def purge_inbox(lab: Lab, redactor: IdRedactor) -> tuple[list[Path], list[Problem]]:
    """Return the inbox paths that changed, and a problem per file that may still hold the speakers' data."""
    purged_paths: list[Path] = []
    problems: list[Problem] = []
    for directory, _, _ in lab.inbox_directory.walk(top_down=False):
        remove_staged_paths(directory)
        paths = sorted(path for path in directory.iterdir() if path.is_symlink() or path.is_file())
        receipts = {path for path in paths if _is_receipt(lab, path)}
        for path in paths:
            try:
                if path.is_symlink():
                    if redactor.has_id(f"{path.name} {path.readlink()}"):
                        path.unlink()
                        purged_paths.append(path)
                elif _purge_inbox_file(lab, path, redactor, is_receipt=path in receipts):
                    purged_paths.append(path)
            except InputError as error:
                problems += error.problems
        # A directory's name can be all that attributes a file in it, so it stays while that file does.
        has_problems = any(Path(problem.file or "").is_relative_to(directory) for problem in problems)
        redacted_name = redactor.redact_text(directory.name)
        is_user_directory = directory != lab.inbox_directory and directory.name not in _RECEIPT_DIRECTORIES
        if is_user_directory and redacted_name != directory.name and not has_problems:
            replace_path(directory, _find_unused_path(directory.parent, redacted_name, ""))
    return purged_paths, problems


def purge_rejected_file(lab: Lab, file: Path, receipt: Path) -> None:
    """Purge previously erased speakers from a newly rejected `file` and its `receipt`, where possible."""
    if not collect_erased_hashes(load_versions(lab)) or file.is_symlink() or not file.is_file():
        return
    texts = {file.name, *receipt.read_text(encoding="utf-8").splitlines()}
    speakers: set[str] = set()
    with suppress(InputError):
        for sheet in read_sheets(read_source(file), lab.read_settings().columns):
            for name, (_, cells) in zip_longest(sheet.column_names, sheet.cells.items()):
                texts.update(cells.unique())
                if name == "speaker":
                    speakers.update(cells.unique())
    redactor = create_redactor(read_snapshot(lab), texts, speakers)
    if redactor.ids:
        for path in (receipt, file):
            with suppress(InputError):
                _purge_inbox_file(lab, path, redactor, is_receipt=path == receipt)


def _is_valid_settings_text(text: str) -> bool:
    try:
        Settings.model_validate(tomllib.loads(text.removeprefix("\ufeff")))
    except tomllib.TOMLDecodeError, ValidationError:
        return False
    return True


def purge_root_files(lab: Lab, redactor: IdRedactor) -> list[Path]:
    """Redact the recorded reasons, and the strings and comments in the settings. Return changed paths."""
    remove_staged_paths(lab.root)
    purged_paths = [lab.current_file] if lab.redact_reasons(redactor.redact_note) else []
    settings_path = lab.root / SETTINGS_FILE
    original = text = settings_path.read_bytes().decode()
    for match in reversed(list(_TOML_STRING_OR_COMMENT.finditer(original))):
        redacted = text[: match.start()] + redactor.redact_text(match[0]) + text[match.end() :]
        if redacted != text and _is_valid_settings_text(redacted):  # A keyword such as "net" is not an ID.
            text = redacted
    if text != original:
        write_atomically(settings_path, text.encode())
        purged_paths.append(settings_path)
    return purged_paths


def inspect_untracked_files(lab: Lab, redactor: IdRedactor) -> list[Problem]:
    """Report each file that someone saved in `lab` and that may hold the speakers' data. None is modified."""
    problems: list[Problem] = []
    column_mapping = lab.read_settings().columns
    for path in lab.find_untracked_files():
        name = path.relative_to(lab.root).as_posix()
        try:
            if (
                redactor.has_id(name)
                or compute_purged_content(path, path.name, column_mapping, redactor) is not None
            ):
                message = "names an erased speaker, and clicklr did not create it. Remove it from the lab"
                problems.append(Problem(message, str(path), code="unpurged_file"))
        except InputError as error:
            problems += error.problems
    return problems
