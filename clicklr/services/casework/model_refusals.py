"""Codes and messages for the refusals that a fitted model decides."""

from clicklr.reporting.formats import format_length, format_list
from clicklr.schemas.errors import RefusalError
from clicklr.schemas.system_file import Scope
from lr_core.validation.casework import Refusal

MODEL_REFUSAL_ALIASES = {"too_short": "sample_too_short"}
"""The public code of each model refusal whose reason `admission` also checks."""


def create_model_refusal(refusal: Refusal, recovered_subject: str, scope: Scope) -> RefusalError:
    """Explain `refusal`. `recovered_subject` names the recovered side as the subject of a sentence."""
    subject = "The control sample" if refusal.role == "control" else recovered_subject
    min_length = format_length(refusal.min_length or 0, "word" if scope.control_words else "minute")
    quoted_features = format_list(f'"{feature}"' for feature in refusal.features)
    if refusal.role is None:
        subject = f"{recovered_subject}, like the control sample,"
    match refusal.code:
        case "too_short":
            message = (
                f"{subject} is shorter than any sample that was validated. This system needs at least "
                f"{min_length}. Use a longer recording, or compare without this one and report that it was "
                "too short."
            )
        case "uninformative_length":
            message = (
                f"{subject} has a length at which validation did not show this system to be informative. The "
                f"next length that it covers is {min_length}. Use a longer recording or a system with more "
                "features, or compare without this recording and report that it was too short."
            )
        case "shared_zero_counts":
            message = (
                f"{subject} has no {format_list(refusal.features)} at all, which is rare in the population "
                "and usually means that the events were not marked or have other labels. Check the "
                "annotation, or use a system without these features."
            )
        case "transcript_conventions":
            message = (
                f"{subject} lacks words that the population's transcripts almost always have, such as "
                f"{quoted_features}. Transcribe it verbatim, to the population's conventions."
            )
        case "unfamiliar_wording":
            examples = f", as in its use of {quoted_features}" if refusal.features else ""
            message = (
                f"{subject} is worded unlike the population's transcripts{examples}. The language, the "
                "setting or the transcription may differ. Check the transcript, or use a population of "
                "such speech."
            )
        case _:
            message = (
                f"{subject} is far outside the population, most of all in {format_list(refusal.features)}. "
                "Check that it was counted as the population was, or use a population that has such speakers."
            )
    return RefusalError(message, code=MODEL_REFUSAL_ALIASES.get(refusal.code, refusal.code))
