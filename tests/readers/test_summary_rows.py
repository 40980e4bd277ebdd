import pytest

HEADER = "speaker,Min.1,Min.2,Min.3,Min.4\n"
ROWS = "p1,2,0,5,1\np2,6,3,1,1\np3,1,3,0,7\n"


def to_long(rows):
    recordings = [line.split(",") for line in rows.splitlines()]
    lines = [
        f"{name},{minute},{count}" for name, *counts in recordings for minute, count in enumerate(counts, 1)
    ]
    return "\n".join(["speaker,minute,clicks", *lines])


@pytest.mark.parametrize(
    ("footer", "expected_rows"),
    [
        ("All speakers,9,6,6,9\nn,3,3,3,3", [5, 6]),
        ("Highest,6,3,5,7\nMIN,1,0,0,1", [5, 6]),
        ("Mean,3,2,2,3\nSD,2.6,1.7,2.6,3.5", [6]),
        ("Mean,3,2,2,3", [5]),
        ("Median,2,3,1,1", [5]),
        ("Total,8,6,6,8", [5]),
        ("Sum,9,6,6,8", [5]),
        ("Összesen,9,6,6,9\nDarab,3,3,3,3", [5, 6]),
        ("Sum A,9,6,6,9\np4,1,1,0,2\np5,0,1,4,0\nSum B,1,2,4,2", [5, 8]),
    ],
)
def test_summary_rows_are_rejected(get_problems, footer, expected_rows):
    problems = get_problems(HEADER + ROWS + footer)
    assert [(problem.row, problem.code) for problem in problems] == [
        (row, "summary_row") for row in expected_rows
    ]


def test_summary_recording_in_long_layout_is_rejected(get_problems):
    assert [problem.code for problem in get_problems(to_long(ROWS + "Max,6,3,5,7"))] == ["summary_row"]


@pytest.mark.usefixtures("column_encoding")
def test_total_of_one_speaker_is_rejected(get_problems):
    (problem,) = get_problems("speaker,recording,minute,clicks\na,r,1,2\na,r,2,3\na,total,1,5\nb,r,1,4\n")
    assert (problem.row, problem.code) == (4, "summary_row")


def test_speaker_named_sum_with_high_counts_is_read(read_data):
    assert "Sum" in set(read_data(f"{HEADER}{ROWS}Sum,12,7,10,8").table["speaker"])


@pytest.mark.parametrize("name", ["Sum", "Max", "Min", "Mean", "N", "Total"])
def test_speaker_with_summary_name_and_ordinary_values_is_read(read_data, name):
    assert name in set(read_data(f"{HEADER}{ROWS}{name},0,2,1,0").table["speaker"])
