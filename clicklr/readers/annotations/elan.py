"""Parser of ELAN (EAF) files, which resolves the time of every annotation as ELAN displays it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from clicklr.readers.annotations.tiers import Annotation, Tier, TimedLabel, create_format_error
from clicklr.readers.sources import SourceFile

type Span = tuple[float, float]

_MILLISECONDS_PER_UNIT = {"milliseconds": 1, "PAL-frames": 40, "NTSC-frames": 1001 / 30}


def _read_time_slots(root: Element) -> dict[str, float]:
    """Map each time slot id under `root` to seconds, in document order. An unaligned slot maps to NaN."""
    header = root.find("HEADER")
    unit = "milliseconds" if header is None else header.get("TIME_UNITS", "milliseconds")
    if unit not in _MILLISECONDS_PER_UNIT:
        raise ValueError(f'TIME_UNITS must be one of {", ".join(_MILLISECONDS_PER_UNIT)}; got "{unit}"')
    scale = _MILLISECONDS_PER_UNIT[unit]
    return {
        slot.attrib["TIME_SLOT_ID"]: float(slot.get("TIME_VALUE") or "nan") * scale / 1000
        for slot in root.iterfind("TIME_ORDER/TIME_SLOT")
    }


def _interpolate_slots(slot_ids: Sequence[str], seconds_by_slot: dict[str, float]) -> None:
    """Space the unaligned slots among `slot_ids` evenly between their aligned neighbours."""
    seconds = np.array([seconds_by_slot[slot_id] for slot_id in slot_ids])
    aligned = np.flatnonzero(~np.isnan(seconds))
    if 0 < len(aligned) < len(seconds):
        seconds = np.interp(np.arange(len(seconds)), aligned, seconds[aligned])
        seconds_by_slot.update(zip(slot_ids, seconds.tolist(), strict=True))


def _resolve_alignable(elements: Sequence[Element], seconds_by_slot: dict[str, float]) -> dict[str, Span]:
    """Return the spans of one tier's `elements`, and store their interpolated slots in `seconds_by_slot`."""
    slots_by_id = {
        element.attrib["ANNOTATION_ID"]: (element.attrib["TIME_SLOT_REF1"], element.attrib["TIME_SLOT_REF2"])
        for element in elements
    }
    # The annotations of a time subdivision share slots, and so form a chain between two aligned slots.
    next_slots = dict(slots_by_id.values())
    for first_slot in [slot for slot in next_slots if not np.isnan(seconds_by_slot[slot])]:
        chain = [first_slot, next_slots.pop(first_slot)]
        while np.isnan(seconds_by_slot[chain[-1]]) and chain[-1] in next_slots:
            chain.append(next_slots.pop(chain[-1]))
        if len(chain) > 2 and not np.isnan(seconds_by_slot[chain[-1]]):
            _interpolate_slots(chain, seconds_by_slot)
    tier_slots = {slot for slots in slots_by_id.values() for slot in slots}
    _interpolate_slots([slot for slot in seconds_by_slot if slot in tier_slots], seconds_by_slot)
    if any(np.isnan(seconds_by_slot[slot]) for slot in tier_slots):
        raise ValueError("a tier has no annotation with a time")
    return {id_: (seconds_by_slot[start], seconds_by_slot[end]) for id_, (start, end) in slots_by_id.items()}


def _resolve_references(elements: Sequence[Element], span_by_id: Mapping[str, Span]) -> dict[str, Span]:
    """Divide each parent's span evenly among its children in `elements`, in `PREVIOUS_ANNOTATION` order."""
    siblings_by_parent: dict[str, dict[str, str | None]] = defaultdict(dict)
    for element in elements:
        siblings = siblings_by_parent[element.attrib["ANNOTATION_REF"]]
        siblings[element.attrib["ANNOTATION_ID"]] = element.get("PREVIOUS_ANNOTATION")
    spans = {}
    for parent_id, previous_ids in siblings_by_parent.items():
        start, end = span_by_id[parent_id]
        step = (end - start) / len(previous_ids)
        graph = {
            id_: [previous] if previous in previous_ids else [] for id_, previous in previous_ids.items()
        }
        for index, id_ in enumerate(TopologicalSorter(graph).static_order()):
            spans[str(id_)] = start + index * step, start + (index + 1) * step
    return spans


def _parse_tiers(root: Element) -> list[Tier]:
    seconds_by_slot = _read_time_slots(root)
    tiers = {tier.attrib["TIER_ID"]: tier for tier in root.iterfind("TIER")}
    if len(tiers) < len(root.findall("TIER")):
        raise ValueError("two tiers have the same TIER_ID")
    parents = {name: tier.get("PARENT_REF") for name, tier in tiers.items()}
    graph = {name: [parent] if parent and parent in tiers else [] for name, parent in parents.items()}
    span_by_id: dict[str, Span] = {}
    for name in TopologicalSorter(graph).static_order():  # A child's times depend on those of its parent.
        tier = tiers[name]
        span_by_id |= _resolve_alignable(tier.findall("ANNOTATION/ALIGNABLE_ANNOTATION"), seconds_by_slot)
        span_by_id |= _resolve_references(tier.findall("ANNOTATION/REF_ANNOTATION"), span_by_id)

    def read_labels(tier: Element) -> list[TimedLabel]:
        return [
            TimedLabel(*span_by_id[element.attrib["ANNOTATION_ID"]], element.findtext("ANNOTATION_VALUE", ""))
            for element in tier.iterfind("ANNOTATION/*")
        ]

    return [Tier(name, read_labels(tier), parent=parents[name]) for name, tier in tiers.items()]


def is_elan(text: str) -> bool:
    return text.lstrip().startswith("<") and "<ANNOTATION_DOCUMENT" in text[:5000]


def parse_elan(source: SourceFile, text: str) -> Annotation:
    """Parse the EAF document `text`. The first media descriptor gives the media offset."""
    try:
        root = ElementTree.fromstring(text.strip())
        media = root.find("HEADER/MEDIA_DESCRIPTOR")
        origin_milliseconds = 0 if media is None else int(media.get("TIME_ORIGIN") or 0)
        return Annotation(_parse_tiers(root), media_offset=origin_milliseconds / 1000)
    except (ElementTree.ParseError, ValueError, OverflowError) as error:
        raise create_format_error(source, f"is not a readable ELAN file ({error})") from None
    except KeyError as error:
        raise create_format_error(source, f"is an incomplete ELAN file: it lacks {error}") from None
