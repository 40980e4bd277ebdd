"""Runs on synthetic transcripts."""

import shutil

import pandas as pd
import pytest

import clicklr
from clicklr.services.tools.simulate import simulate_utterance_table

pytestmark = pytest.mark.slow

UTTERANCES = simulate_utterance_table(52, 2, seed=0).drop(columns="channel")
IS_FIRST_BATCH = UTTERANCES["speaker"] <= "synthetic-0-0040"
PAIR_KEY = ["control_speaker", "control_recording", "recovered_speaker", "recovered_recording"]


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    lab = tmp_path_factory.mktemp("transcripts") / "lab"
    clicklr.ingest(lab, UTTERANCES[IS_FIRST_BATCH])
    result = clicklr.recalibrate(lab)
    assert (result.status, result.headline.model) == ("promoted", "ngram")
    return result.run


def test_export_rebuilds_pairs_from_stored_tokens(first_run, tmp_path):
    exported = pd.read_parquet(clicklr.export(first_run.parents[1], tmp_path / "pairs.parquet").out)
    written = pd.read_parquet(first_run / "pairs" / "model=ngram")
    pd.testing.assert_frame_equal(
        *(table.sort_values(PAIR_KEY, ignore_index=True) for table in (exported, written))
    )


def test_report_shows_ngrams_and_lengths_in_words(first_run):
    page = (first_run / "report.html").read_text()
    for expected in ("Speaker comparison by word use", "What the model learned", "Recovered words"):
        assert expected in page
    assert "Checks of assumptions" not in page


def test_copied_transcript_and_other_conventions_are_held(first_run, tmp_path, skip_report):
    lab = shutil.copytree(first_run.parents[1], tmp_path / "lab")
    frequent_words = UTTERANCES["text"].str.split().explode().value_counts().index[:12]
    batch = UTTERANCES[~IS_FIRST_BATCH]
    texts = batch["text"].map(
        lambda text: " ".join(f"x{word}" if word in frequent_words else word for word in text.split())
    )
    original = UTTERANCES[(UTTERANCES["speaker"] == "synthetic-0-0001") & (UTTERANCES["recording"] == "1")]
    copy = original.assign(recording="copy", session="later", text=original["text"].str.upper())
    clicklr.ingest(lab, pd.concat([batch.assign(text=texts), copy]))
    result = clicklr.recalibrate(lab)
    flagged = pd.DataFrame(result.flagged).groupby("check")["recording"].agg(list)
    assert flagged["duplicate_recordings"] == ["copy"]
    assert len(flagged["transcript_conventions"]) >= 20
    assert "per 100 words" in result.drift[0]
