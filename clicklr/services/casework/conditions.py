"""Checks of the recordings' attributes against the conditions under which a system was validated."""

from collections.abc import Iterator

import numpy as np

from clicklr.reporting.formats import format_list
from clicklr.schemas.case import ROLES, Role
from clicklr.schemas.settings import AttributeFilter
from clicklr.schemas.system_file import Scope, ValidatedCondition
from clicklr.services.casework.recordings import CaseRecordings, Violation
from clicklr.tables.filters import format_filter, match_column, normalize_attribute_value
from lr_core.arrays import Bools, Ints
from lr_core.validation.pairing import MIN_SPEAKERS

_ID_COLUMNS = ("speaker", "recording")
_PROVENANCE_ATTRIBUTES = ("origin", "coder")
_USE_ANOTHER_SYSTEM = "Use a system that was validated under the case's conditions."
_MAX_LISTED_CONDITIONS = 6


def _drop_id_filters(conditions: AttributeFilter) -> AttributeFilter:
    """Remove the `conditions` that select reference recordings by name, which say nothing about a case."""
    return {name: values for name, values in conditions.items() if name not in _ID_COLUMNS}


def list_required_attributes(scope: Scope) -> list[str]:
    """List the attributes that every sample must state to be within `scope`."""
    names = (*scope.where, *scope.control, *scope.recovered, *scope.varying_match_on)
    return [name for name in dict.fromkeys(map(str.casefold, names)) if name not in (*_ID_COLUMNS, "session")]


def check_attributes(recordings: CaseRecordings, role: Role, scope: Scope) -> Iterator[Violation]:
    """Yield the violations of `recordings`, in `role`, of the filters and attributes of `scope`."""

    def create_mismatch(mask: Bools, actual: str, validated: str) -> Violation:
        return Violation(
            "condition_mismatch",
            mask,
            f"{recordings.format_subject(role, int(mask.argmax()))} states that its {actual}, but this "
            f"system was validated on {role} samples whose {validated}. {_USE_ANOTHER_SYSTEM}",
        )

    role_filter, other_role_filter = (
        (scope.control, scope.recovered) if role == "control" else (scope.recovered, scope.control)
    )
    constant_attributes: AttributeFilter = {
        name: values
        for name, values in scope.attributes.items()
        if len(values) == 1 and name not in _PROVENANCE_ATTRIBUTES
    }
    for conditions in (scope.where, role_filter, constant_attributes):
        for name, allowed_values in _drop_id_filters(conditions).items():
            values = recordings.get_attribute(name)
            if (mask := (values.notna() & ~match_column(values, allowed_values)).to_numpy()).any():
                actual = f"{name} is {values[mask].iloc[0]}"
                yield create_mismatch(mask, actual, format_filter({name: allowed_values}))
    if not role_filter and (excluded := _drop_id_filters(other_role_filter)):
        matches = [match_column(recordings.get_attribute(name), values) for name, values in excluded.items()]
        if (mask := np.all(matches, axis=0)).any():
            yield create_mismatch(mask, format_filter(excluded), "condition is different")

    for name in list_required_attributes(scope):
        if (mask := recordings.get_attribute(name).isna().to_numpy()).any():
            examples = (
                f", such as {format_list(values[:3], 'or')}" if (values := scope.attributes.get(name)) else ""
            )
            yield Violation(
                "unstated_attribute",
                mask,
                f"{recordings.format_subject(role, int(mask.argmax()))} does not state its {name}, on which "
                f"this system's validation depends. Give it{examples}, in a column of that name or with "
                f"`{role}_attributes={name}=VALUE`.",
            )


def _get_normalized_values(recordings: CaseRecordings, name: str) -> np.ndarray:
    return np.array([normalize_attribute_value(value) for value in recordings.get_attribute(name).fillna("")])


def match_condition(recordings: CaseRecordings, expected: dict[str, str]) -> Bools:
    """Mark the `recordings` whose stated attributes have the `expected` values.

    An unstated attribute matches: `check_attributes` has refused it if it varies in the population.
    """
    matches = [
        np.isin(_get_normalized_values(recordings, name), ("", value)) for name, value in expected.items()
    ]
    return np.all([np.ones(len(recordings), dtype=bool), *matches], axis=0)


def check_condition_pairs(
    recordings: CaseRecordings, control: Ints, recovered: Ints, scope: Scope
) -> Iterator[Violation]:
    """Yield the violations of the pairs (`control`, `recovered`) with unvalidated `match_on` values."""
    columns = {name: _get_normalized_values(recordings, name) for name in scope.match_on if name != "coder"}

    if columns:
        mask = np.ones(len(control), dtype=bool)
        for condition in scope.conditions:
            is_control, is_recovered = (
                match_condition(recordings, values) for values in (condition.control, condition.recovered)
            )
            mask &= ~(is_control[control] & is_recovered[recovered])
        if mask.any():
            control_values, recovered_values = (
                {name: str(values[side[mask.argmax()]]) for name, values in columns.items()}
                for side in (control, recovered)
            )
            actual = ValidatedCondition(control=control_values, recovered=recovered_values, speakers=0)
            validated = "; ".join(condition.label for condition in scope.conditions[:_MAX_LISTED_CONDITIONS])
            yield Violation(
                "unvalidated_conditions",
                mask,
                f"Fewer than {MIN_SPEAKERS} reference speakers have a pair like this case's: {actual.label}. "
                f"Validated pairs: {validated or 'none'}. Add such recordings to the population, and "
                "recalibrate.",
            )

    if "coder" in scope.match_on and scope.different_coder_speakers < MIN_SPEAKERS:
        coders = _get_normalized_values(recordings, "coder")
        is_stated = coders != ""
        mask = is_stated[control] & is_stated[recovered] & (coders[control] != coders[recovered])
        if mask.any():
            yield Violation(
                "unvalidated_coders",
                mask,
                f"The two samples have different coders, and fewer than {MIN_SPEAKERS} reference speakers "
                "have recordings by two coders. Have one person code both samples.",
            )


def describe_attribute_differences(recordings: dict[Role, CaseRecordings], scope: Scope) -> Iterator[str]:
    """Yield a sentence for each attribute value of the admitted `recordings` that the population lacks."""
    known_coders = scope.attributes.get("coder", ())
    coders = np.unique(
        [value for role in ROLES for value in _get_normalized_values(recordings[role], "coder")]
    )
    if len(coders) == 1 and coders[0] and coders[0] not in map(normalize_attribute_value, known_coders):
        yield (
            "One coder coded both samples, and is not known to have coded the reference recordings. The LR "
            "is corrected for coding habits that both samples share."
        )
    for name, validated_values in scope.attributes.items():
        if name == "coder" and len(coders) == 1:
            continue
        for role in ROLES:
            values = recordings[role].get_attribute(name).dropna()
            for value in values[~match_column(values, validated_values)].unique():
                yield (
                    f"The {role} sample's {name} is {value}. "
                    f"The population has only {format_list(validated_values)}."
                )
    for name in ("coder", "channel", "task"):
        values = {value for role in ROLES for value in _get_normalized_values(recordings[role], name)} - {""}
        if name not in scope.match_on and len(values) > 1:
            yield (
                f"The samples differ in their {name}, which validation did not take into account. The LR has "
                "only the general correction for unknown conditions."
            )
