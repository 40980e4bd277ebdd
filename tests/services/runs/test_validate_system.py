"""`validate_system` on in-memory data, and the run manifest's compatibility with 0.1.0."""

from contextlib import contextmanager

import numpy as np
import pytest

from clicklr.execution.executor import create_executor
from clicklr.schemas.population import RecordingSet
from clicklr.schemas.run_manifest import GateCheck, RunChange
from clicklr.schemas.settings import SystemSettings
from clicklr.services.runs.validate_system import validate_system
from clicklr.services.tools.simulate import simulate_table
from clicklr.tables.performance import load_tallies

FEATURES = ["uh", "um"]
COUNTS = simulate_table(30, 2, seed=0)
SETTINGS = SystemSettings(features=FEATURES, models=["poisson-gamma"])


@pytest.fixture(scope="module")
def population():
    recordings = COUNTS.groupby(["speaker", "recording", "session"]).size().reset_index(name="minutes")
    return RecordingSet(recordings.assign(time_base="net", version=1), COUNTS[FEATURES].astype(float))


@pytest.fixture
def executor():
    with create_executor() as thread_executor:
        yield thread_executor


@pytest.mark.slow
def test_splitter_assigns_folds_and_sink_receives_blocks(population, executor):
    fold_pairs = set()

    @contextmanager
    def open_sink(model_name, named_samples):
        assert (model_name, len(named_samples.names)) == ("poisson-gamma", 60)
        yield lambda block, stages: fold_pairs.add(block.folds)

    def split_round_robin(speaker_ids):
        return np.arange(len(speaker_ids)) % 5

    result = validate_system(population, SETTINGS, split_round_robin, executor, open_sink=open_sink)
    pairing = result.selection.pairing
    np.testing.assert_array_equal(pairing.fold, pairing.speaker % 5)
    assert len(fold_pairs) == 5 * 6 // 2
    loaded_tallies = load_tallies(result.tables["tallies"])
    assert list(loaded_tallies) == list(result.tallies)
    for key, tally in result.tallies.items():
        for field in ("log10_lr", "same", "different"):
            np.testing.assert_array_equal(getattr(loaded_tallies[key], field), getattr(tally, field))


def test_gate_check_without_code_is_accepted():
    stored = {"check": "Cllr has not risen", "passed": None, "detail": "No run is in use yet."}
    assert GateCheck.model_validate(stored).code is None


@pytest.mark.parametrize(("label", "expected_setting"), [("setting where", "where"), ("speakers", None)])
def test_change_without_setting_key_is_migrated(label, expected_setting):
    stored = {"what": label, "before": "1", "after": "2"}
    assert RunChange.model_validate(stored).setting == expected_setting
