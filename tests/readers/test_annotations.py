"""Annotation formats. Each expected value is worked out from the times in the test's own file."""

import pytest

import clicklr
from clicklr import InputError
from clicklr.readers.annotations.count_table import is_timed_file, read_annotation_table
from clicklr.readers.sources import SourceFile
from clicklr.schemas.settings import AnnotationRules

CHRONOLOGICAL = """"Praat chronological TextGrid text file"
0 120   ! Time domain.
2   ! Number of tiers.
"IntervalTier" "speech" 0 120
"TextTier" "events" 0 120
! speech:
1 0 100
"well ! 2 3"
! events:
2 61
"click"
1 100 120
""
"""


def format_textgrid(points, end=120, tier_end=None):
    """Return a short-format TextGrid with one point tier of (time, label) `points`."""
    header = (
        f'"ooTextFile" "TextGrid" 0 {end} <exists> 1 "TextTier" "events" 0 {tier_end or end} {len(points)}'
    )
    return "\n".join([header, *(f'{time} "{label}"' for time, label in points)])


def format_elan(slots, tiers, header='<HEADER TIME_UNITS="milliseconds"/>'):
    time_slots = "".join(
        f'<TIME_SLOT TIME_SLOT_ID="{name}" TIME_VALUE="{"" if value is None else value}"/>'
        for name, value in slots.items()
    )
    return f"<ANNOTATION_DOCUMENT>{header}<TIME_ORDER>{time_slots}</TIME_ORDER>{tiers}</ANNOTATION_DOCUMENT>"


def format_tier(name, *annotations, parent=None):
    parent_attribute = f' PARENT_REF="{parent}"' if parent else ""
    return f'<TIER TIER_ID="{name}"{parent_attribute}>{"".join(annotations)}</TIER>'


def format_aligned(id_, start, end, text):
    return (
        f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="{id_}" '
        f'TIME_SLOT_REF1="{start}" TIME_SLOT_REF2="{end}">'
        f"<ANNOTATION_VALUE>{text}</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>"
    )


def format_reference(id_, parent, text, previous=""):
    return (
        f'<ANNOTATION><REF_ANNOTATION ANNOTATION_ID="{id_}" ANNOTATION_REF="{parent}" '
        f'PREVIOUS_ANNOTATION="{previous}">'
        f"<ANNOTATION_VALUE>{text}</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>"
    )


@pytest.fixture
def count_text(tmp_path):
    """Return a function that gives the whole-minute counts of a file with the given content."""

    def count_minutes(text, label="click", **options):
        (tmp_path / "file.txt").write_text(text)
        return clicklr.count(tmp_path / "file.txt", label, **options).files[0].counts

    return count_minutes


def test_duration_cannot_extend_textgrid(count_text):
    text = format_textgrid([(5, "click")], end=119.6)
    assert count_text(text, duration=60) == count_text(text, duration=120) == [1]
    with pytest.raises(InputError, match=r"annotates only 119\.6 s"):
        count_text(text, duration=240)


def test_time_outside_tier_domain_is_not_counted_as_zeros(count_text):
    assert count_text(format_textgrid([(5, "click")], end=300, tier_end=120)) == [1, 0]


@pytest.mark.parametrize("label", ["ʘ", r"\O."])
def test_trigraph_equals_its_character(count_text, label):
    assert count_text(format_textgrid([(1, "ʘ"), (2, r"\O."), (61, r"\O."), (62, r"\|2")]), label) == [2, 1]


def test_chronological_textgrid_is_read_unless_truncated(count_text):
    assert count_text(CHRONOLOGICAL) == [0, 1]
    with pytest.raises(InputError, match="ends in the middle"):
        count_text(CHRONOLOGICAL.partition("! events")[0])


def test_audacity_tracks_are_separate_tiers(count_text):
    text = "3\t3\tclick\n90\t90\tclick\n3.1\t3.1\tclick\n50\t50\tclick\n"
    with pytest.raises(InputError, match='"labels 1", "labels 2"'):
        count_text(text, duration=120)
    assert count_text(text, duration=120, tier="labels 1") == [1, 1]
    assert count_text(text, duration=120, tier="labels 2") == [2, 0]


@pytest.mark.parametrize(
    ("unit", "time"), [("milliseconds", 61_000), ("PAL-frames", 1501), ("NTSC-frames", 1799)]
)
def test_elan_time_units(count_text, unit, time):
    tier = format_tier("events", format_aligned("a", "s", "e", "click"))
    text = format_elan({"s": time, "e": time + 1}, tier, f'<HEADER TIME_UNITS="{unit}"/>')
    assert count_text(text, duration=120) == [0, 1]
    with pytest.raises(InputError, match="TIME_UNITS must be"):
        count_text(text.replace(unit, "hours"))


def test_elan_time_origin_shortens_duration(count_text):
    tier = format_tier("events", format_aligned("a", "s", "e", "click"))
    text = format_elan({"s": 0, "e": 10}, tier, '<HEADER><MEDIA_DESCRIPTOR TIME_ORIGIN="60000"/></HEADER>')
    assert count_text(text, duration=180) == [1, 0]
    with pytest.raises(InputError, match="starts 60 s into its media"):
        count_text(text, duration=50)


def test_elan_symbolic_subdivision_divides_parent_in_link_order(count_text):
    words = [("w3", "u", "click", "w2"), ("w1", "u", "so", ""), ("w2", "u", "then", "w1")]
    tiers = (
        format_tier("gloss", format_reference("g", "w2", "click"), parent="words")
        + format_tier("words", *(format_reference(*word) for word in words), parent="utterance")
        + format_tier("utterance", format_aligned("u", "s", "e", "text"))
    )
    text = format_elan({"s": 0, "e": 180_000}, tiers)
    assert count_text(text, tier="words") == [0, 0, 1]
    assert count_text(text, tier="gloss") == [0, 1, 0]


def test_elan_unaligned_slots_are_interpolated_within_their_tier(count_text):
    slots = {"s": 0, "x": 1000, "b": None, "a": None, "y": 2000, "e": 180_000}
    words = [("w1", "s", "a", "so"), ("w2", "a", "b", "click"), ("w3", "b", "e", "then")]
    tiers = (
        format_tier("utterance", format_aligned("u", "s", "e", "text"))
        + format_tier("words", *(format_aligned(*word) for word in words), parent="utterance")
        + format_tier("other", format_aligned("o", "x", "y", "mhm"))
    )
    assert count_text(format_elan(slots, tiers)) == [0, 1, 0]


def test_rules_give_long_table_with_partial_minute():
    source = SourceFile("S1_call.TextGrid", format_textgrid([(5, "click"), (70, "Um, so")], end=90).encode())
    rules = AnnotationRules(labels={"clicks": "click"}, features={"um": "um"}, speaker_pattern="^[^_]+")
    table, warnings = read_annotation_table(source, rules)
    assert table[["speaker", "minute", "clicks", "um", "seconds"]].to_numpy().tolist() == [
        ["S1", 1, 1, 0, 60],
        ["S1", 2, 0, 1, 30],
    ]
    assert not warnings


def test_text_table_is_distinguished_from_audacity_labels():
    assert is_timed_file(SourceFile("a.txt", b"1.5\t2\tclick\n"))
    assert not is_timed_file(SourceFile("a.txt", b"speaker\tminute\tclicks\n1\t2\t3\n"))


def test_audacity_labels_below_a_title_are_not_read_as_a_transcript(count_text):
    with pytest.raises(InputError, match="row 1: is not an Audacity label"):
        count_text("Labels\n1.0\t2.0\tclick\n3.0\t4.0\tclick\n5.0\t70.0\tclick\n")
