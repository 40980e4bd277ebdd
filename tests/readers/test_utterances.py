import pytest

from clicklr.readers.samples import utterances
from clicklr.tables import recording_checks
from clicklr.tables.merging import describe_conflicts, merge_codings

HEADER = "speaker,recording,text\n"


def get_rows(batch):
    return batch.utterances[["speaker", "utterance", "text"]].to_numpy().tolist()


def test_utterances_keep_spoken_order_and_text(read_data):
    batch = read_data(HEADER + 'b,r,007\na,r,NA\nb,r,\nb,r,"Well, yes,\nin 1990, I think"\na,r,[laugh]\n')
    assert batch.table.empty
    assert get_rows(batch) == [
        ["a", 1, "NA"],
        ["a", 2, "[laugh]"],
        ["b", 1, "007"],
        ["b", 2, "Well, yes,\nin 1990, I think"],
    ]


def test_commas_in_text_are_not_columns(read_data):
    text = "so, " * 2000 + '""no""'
    assert len(read_data(f'Title\n{HEADER}a,r,"{text}"\n').utterances) == 1


def test_unquoted_tab_separated_text_may_contain_quotation_marks(read_data):
    batch = read_data('speaker\ttext\na\t"Stop it\nb\tno\na\tshe said"\n')
    assert get_rows(batch) == [["a", 1, '"Stop it'], ["a", 2, 'she said"'], ["b", 1, "no"]]


def test_table_with_counts_and_text_is_a_count_table(read_data):
    batch = read_data("speaker,minute,clicks,text\na,1,0,passage\n")
    assert (len(batch.table), len(batch.utterances)) == (1, 0)


@pytest.mark.usefixtures("column_encoding")
def test_session_on_blank_utterance_is_retained(read_data):
    assert read_data("speaker,session,text\na,day 1,\na,,yes\n").utterances["session"].tolist() == ["day 1"]


@pytest.mark.parametrize(
    ("data", "row", "code"),
    [
        (HEADER + 'a,r,"Stop it\nb,r, no\na,r,she said"\n', 2, "stray_quote"),
        ('speaker,text\na,"Stop it\na, she said"\n', 2, "stray_quote"),
        (HEADER + "a,r,well, yes\n", 2, "unnamed_column"),
        (HEADER + "a,r,#NAME?\n", 2, "invalid_cell"),
        (HEADER + "a,r,yes\n,r,no\n", 3, "invalid_cell"),
        (HEADER + "a,r,yes\na,,no\n", 3, "partial_name"),
        (HEADER + "a,r,\n", None, "blank_recording"),
        ("speaker,coder,text\na,T,yes\na,,no\n", 3, "partial_name"),
        ("speaker,session,text\na,1,yes\na,2,no\n", 3, "inconsistent_recording"),
        ("speaker,start,end,text\na,5,4,yes\n", 2, "invalid_cell"),
        ("speaker,start,text\na,soon,yes\n", 2, "invalid_cell"),
    ],
)
@pytest.mark.usefixtures("column_encoding")
def test_invalid_utterance_is_located(get_problems, data, row, code):
    assert [(problem.row, problem.code) for problem in get_problems(data)] == [(row, code)]


@pytest.mark.parametrize(
    ("module", "limit"),
    [(utterances, "MAX_TEXT_CHARACTERS"), (recording_checks, "MAX_TRANSCRIPT_CHARACTERS")],
)
def test_text_over_limit_is_rejected(get_problems, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 4)
    assert get_problems(HEADER + "a,r,yes\na,r,no\n")[0].code == "size_limit"


def test_changed_transcript_conflicts_by_utterance(read_data):
    old, new = (read_data(HEADER + f"a,r,yes\na,r,{word}\n").utterances for word in ("no", "now"))
    (problem,) = describe_conflicts(merge_codings(old, new).conflicts)
    assert "utterance 2" in problem.message
