"""The text of the receipts that tell a submitter whether a file was accepted."""

from collections.abc import Sequence

from clicklr.execution.errors import format_error
from clicklr.schemas.errors import InputError
from clicklr.storage.inbox.claims import ClaimedFile
lazy from clicklr.reporting.formats import format_count, format_list
lazy from clicklr.services.population.results import IngestResult

_CHANGE_LABELS = {
    "added": "New recordings or codings",
    "extended": "Recordings that gained minutes or columns",
    "already_stored": "Recordings that were already stored",
}
_DIRECTORY_OPTIONS_HELP = (
    "To set an option in the inbox, use a subdirectory: for recording 2, put the file in a directory named "
    "recording=2, and likewise coder=B, session=NAME, time_base=clock, sheet=NAME or features=NAME. "
    "Only the maintainer of the population can correct stored data, with `clicklr ingest --replace`."
)


def _join_paragraphs(claim: ClaimedFile, *paragraphs: str) -> str:
    """Join the non-empty `paragraphs`, and name the file by its submitted path."""
    text = "\n\n".join(paragraph for paragraph in paragraphs if paragraph)
    return text.replace(str(claim.path), str(claim.submitted_path)) + "\n"


def _format_section(heading: str, items: Sequence[object]) -> str:
    return "\n".join([heading, *(f"  {item}" for item in items)]) if items else ""


def format_acceptance(
    claim: ClaimedFile, result: IngestResult, copy_version: int | None, *, keep_file: bool
) -> str:
    """Return the receipt of an accepted file. `copy_version` is the version that stores a copy of it."""
    name = claim.submitted_path
    if result.changed:
        outcome = f"{name} was accepted. Version {result.version} of the population holds a copy of it."
    elif copy_version:
        outcome = f"{name} is already in the population. Version {copy_version} holds a copy of it."
    elif keep_file:
        outcome = (
            f"{name} added nothing new to the population. If you expected new data, check that it is "
            "the correct file. It is stored beside this receipt until you delete it."
        )
    else:
        outcome = f"{name} added nothing new. It was deleted because it contains a withdrawn speaker."
    changes = [
        f"{label}: {result.changes[key]:,}"
        for key, label in _CHANGE_LABELS.items()
        if result.changes.get(key)
    ]
    counts = {
        "speaker": result.speakers,
        "recording": result.recordings,
        "minute": result.minutes,
        "utterance": result.utterances,
    }
    sizes = [format_count(count, noun) for noun, count in counts.items() if count]
    return _join_paragraphs(
        claim,
        outcome,
        _format_section("Warnings:", result.warnings),
        _format_section(f"Content of the {claim.path.stat().st_size:,} bytes that were read:", changes),
        _format_section("Columns:", [f"{column}: {role}" for column, role in result.columns.items()]),
        f"The population now has {format_list(sizes)}.",
    )


def format_rejection(claim: ClaimedFile, error: Exception) -> str:
    """Return the receipt of a file whose ingest raised `error`."""
    name = claim.submitted_path
    if not isinstance(error, InputError):
        return _join_paragraphs(
            claim,
            f"{name} was rejected because of an internal error in clicklr. The file is beside this receipt.",
            "The file may be valid. Send this traceback to the maintainer of the population:",
            format_error(error),
        )
    location = f"the inbox's subdirectory {name.parent}" if name.parent.parts else "the inbox"
    return _join_paragraphs(
        claim,
        f"{name} was rejected, and none of its data was stored. The file is beside this receipt.",
        _format_section("Errors:", error.problems),
        f"Correct the file and submit it again. It was submitted in {location}.",
        _DIRECTORY_OPTIONS_HELP,
    )
