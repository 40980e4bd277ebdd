import numpy as np
import pandas as pd
import pytest

from clicklr.readers.lr_table import read_lr_table
from clicklr.schemas.errors import InputError

PAIRS = pd.DataFrame(
    {
        "control_speaker": ["007", "7", "007", "NA"],
        "recovered_speaker": ["007", "7", "7", "007"],
        "log10_lr": [1.125, 0.5, -2.0, -np.inf],
        "same_source": [True, True, False, False],
    }
)
WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "index.csv": lambda table, path: table.to_csv(path),
    "german.csv": lambda table, path: table.replace({"same_source": {True: "WAHR", False: "FALSCH"}}).to_csv(
        path, index=False, sep=";", decimal=","
    ),
    "utf16.txt": lambda table, path: table.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "titled.csv": lambda table, path: path.write_text(f"Our LRs\n\n{table.to_csv(index=False).upper()}"),
    "savetxt.csv": lambda table, path: table.astype({"same_source": float}).to_csv(
        path, index=False, float_format="%.18e"
    ),
    "lr.csv": lambda table, path: table.assign(lr=10 ** table.pop("log10_lr")).to_csv(path, index=False),
    "xlsx": lambda table, path: table.to_excel(path, index=False),
    "parquet": lambda table, path: table.to_parquet(path, row_group_size=3),
    "typed.parquet": lambda table, path: table.astype(
        {"log10_lr": "float32", "same_source": "int8", "control_speaker": "category"}
    ).to_parquet(path),
    "text.parquet": lambda table, path: table.astype(str).to_parquet(path),
    "lr.parquet": lambda table, path: table.assign(LR=10 ** table.pop("log10_lr")).to_parquet(path),
}


def write_table(directory, variant, table):
    WRITERS[variant](table.copy(), path := directory / f"lrs.{variant}")
    return path


@pytest.mark.parametrize("variant", WRITERS)
def test_file_variant_gives_expected_lrs(tmp_path, variant):
    table = read_lr_table(write_table(tmp_path, variant, PAIRS))
    assert table.log10_lr == pytest.approx([1.125, 0.5, -2, -np.inf])
    assert table.same_source.tolist() == [True, True, False, False]
    assert np.array(table.speakers).tolist() == [[0, 1, 0, 2], [0, 1, 1, 0]]


def test_numeric_speaker_ids_are_accepted(tmp_path):
    numbered = PAIRS.assign(control_speaker=[1, 2, 1, 3], recovered_speaker=[1, 2, 2, 1])
    speakers = read_lr_table(write_table(tmp_path, "parquet", numbered)).speakers
    assert np.array(speakers).tolist() == [[0, 1, 0, 2], [0, 1, 1, 0]]


def test_lr_outside_float_range_has_finite_log(tmp_path):
    (path := tmp_path / "lrs.csv").write_text("lr,same_source\n1e400,1\n1e-400,0\n0,0\nInf,1\n")
    assert read_lr_table(path).log10_lr.tolist() == [400, -400, -np.inf, np.inf]


@pytest.mark.parametrize("variant", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("log10_lr", [1, 1, np.nan, 1], "blank"),
        ("same_source", [1, 1, 2, 0], "neither same source"),
        ("same_source", [1, 1, None, 0], "blank"),
        ("control_speaker", ["007", "7", None, "NA"], "blank"),
        ("control_speaker", ["007", "7", "", "NA"], "blank"),
        ("same_source", [1, 1, 1, 0], "same source, but names two speakers"),
        ("control_speaker", ["007", "7", "7", "NA"], "names one speaker twice"),
    ],
)
def test_invalid_row_is_located(tmp_path, variant, column, values, message):
    with pytest.raises(InputError, match=message) as error:
        read_lr_table(write_table(tmp_path, variant, PAIRS.assign(**{column: values})))
    assert [problem.row for problem in error.value.problems] == [4]


@pytest.mark.parametrize("variant", ["csv", "parquet"])
def test_problem_list_is_truncated(tmp_path, variant):
    table = pd.DataFrame({"lr": -np.arange(1.0, 5000), "same_source": True})
    with pytest.raises(InputError, match="is negative") as error:
        read_lr_table(write_table(tmp_path, variant, table))
    assert len(error.value.problems) < 30


def test_corrupt_or_empty_parquet_raises_input_error(tmp_path):
    path = write_table(tmp_path, "parquet", PAIRS)
    path.write_bytes(b"PAR1" + bytes(200) + path.read_bytes()[204:])
    with pytest.raises(InputError, match="not a readable Parquet table"):
        read_lr_table(path)
    with pytest.raises(InputError, match="has no same-source LRs"):
        read_lr_table(write_table(tmp_path, "parquet", PAIRS.head(0)))


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (
            "score,same_source\n1,1\n",
            'has no header with "log10_lr" (or "lr") and "same_source". This row has "score", "same_source"',
        ),
        ("lr,LR,same_source\n1,1,1\n", 'has 2 columns named "lr"'),
        ("a,5,1\nid,lr,same_source\nb,1,0\n", "looks like data, but is above the header in row 2"),
    ],
)
def test_header_error_names_lr_columns(tmp_path, content, expected_message):
    (path := tmp_path / "lrs.csv").write_text(content)
    with pytest.raises(InputError) as error:
        read_lr_table(path)
    assert [problem.message for problem in error.value.problems] == [expected_message]


def test_mixed_decimal_marks_are_located(tmp_path):
    (path := tmp_path / "lrs.csv").write_text("log10_lr;same_source\n2,25;1\n-0,5;0\n3.125;1\n")
    with pytest.raises(InputError, match=r'"3\.125" is ambiguous') as error:
        read_lr_table(path)
    assert [problem.row for problem in error.value.problems] == [4]


@pytest.mark.parametrize("dtypes", [{}, str])
def test_dataframe_gives_expected_lrs(dtypes):
    assert read_lr_table(PAIRS.astype(dtypes)).log10_lr.tolist() == [1.125, 0.5, -2, -np.inf]


def test_title_row_and_minute_column_do_not_affect_header_detection(tmp_path):
    (path := tmp_path / "lrs.csv").write_text("LR\nlr,same_source,Min.99998\n10,1,7\n0.1,0,7\n")
    assert read_lr_table(path).log10_lr.tolist() == [1, -1]


@pytest.mark.slow
def test_directory_with_several_models_is_rejected(demo_run):
    with pytest.raises(InputError, match=r"several models.*model=bernoulli"):
        read_lr_table(demo_run)
