"""Random sequences of changes give the same population as a plain in-memory model.

Every recording and attribute has a unique value, so that a search can tell whose data a file holds.
"""

import os
import random
from itertools import count

import pandas as pd
import pytest

import clicklr
from clicklr import InputError

SEED_COUNT = int(os.environ.get("STATEFUL_SEEDS", "1"))
STEP_COUNT = int(os.environ.get("STATEFUL_STEPS", "25"))
EXPECTED_CODES = {
    *("revert_conflict", "irreversible_version", "renamed_speaker", "invalid_speaker_id", "conflict"),
    *("unknown_speaker", "unknown_recording"),
}


class PopulationModel:
    """`states[n]` is version n: the value of each (speaker, item), and the withdrawn IDs."""

    def __init__(self):
        self.states = [({}, frozenset())]
        self.erased_ids = set()
        self.owners = {}
        """The present ID of the person who has, or last had, each value."""
        self.renames = {}

    @property
    def values(self):
        return self.states[-1][0]

    @property
    def withdrawn_ids(self):
        return self.states[-1][1]

    @property
    def visible_values(self):
        return {key: value for key, value in self.values.items() if key[0] not in self.withdrawn_ids}

    def commit_state(self, values, withdrawn_ids):
        if (values, withdrawn_ids) != self.states[-1]:
            self.states.append((values, frozenset(withdrawn_ids)))
            self.owners |= {value: speaker for (speaker, _), value in values.items()}

    def rename_speaker(self, old, new):
        values = {key: value for key, value in self.values.items() if key[0] != old}
        reserved_items = {item for speaker, item in self.values if speaker in (old, new)}
        for speaker, item in sorted(self.values):
            if speaker == old:
                free_names = (
                    name for number in count(2) if (name := f"{item} ({number})") not in reserved_items
                )
                new_item = next(free_names) if (new, item) in self.values else item
                values[new, new_item] = self.values[speaker, item]
        moved_values = {value for value, owner in self.owners.items() if owner == old}
        self.renames[len(self.states)] = (old, new, moved_values)
        self.owners |= dict.fromkeys(moved_values, new)
        self.commit_state(values, self.withdrawn_ids)

    def revert_version(self, number):
        (before, withdrawn_before), (after, withdrawn_after) = self.states[number - 1 : number + 1]
        values = dict(self.values)
        for key in before.keys() | after.keys():
            if before.get(key) != after.get(key):
                assert values.pop(key, None) in (before.get(key), after.get(key)), "a later change was lost"
                values |= {key: before[key]} if key in before else {}
        if number in self.renames and values != self.values:
            old, new, moved_values = self.renames[number]
            self.renames[len(self.states)] = (new, old, moved_values)
            self.owners |= dict.fromkeys(moved_values, old)
        reinstated_ids = withdrawn_after - withdrawn_before - self.erased_ids
        self.commit_state(
            values, (self.withdrawn_ids - reinstated_ids) | (withdrawn_before - withdrawn_after)
        )

    def erase_speaker(self, speaker):
        erased_values = {value for value, owner in self.owners.items() if owner == speaker}
        self.states = [
            ({key: value for key, value in values.items() if value not in erased_values}, withdrawn_ids)
            for values, withdrawn_ids in self.states
        ]
        self.erased_ids.add(speaker)
        self.states.append((self.values, self.withdrawn_ids | {speaker}))
        return erased_values


def read_values(lab):
    table = clicklr.read_population(lab)
    values = {}
    for row in table.itertuples():
        values[row.speaker, row.recording] = row.clicks
        if pd.notna(getattr(row, "code", None)):
            values[row.speaker, "code"] = int(row.code)
    return values


def read_stored_text(lab):
    tables = [pd.read_parquet(path).to_csv() for path in lab.glob("population/**/*.parquet")]
    return "".join(tables + [path.read_text() for path in lab.glob("population/*/sources/*.csv")])


def apply_random_change(rng, lab, model, new_values):
    """Apply one change to `lab` and then to `model`. A rejected change raises before `model` changes."""
    speakers = sorted({speaker for speaker, _ in model.visible_values})
    actions = ["ingest", "revert", "rename", "recording", "withdraw", "reinstate", "erase"]
    action = rng.choices(actions, [5, 6, 5, 1, 1, 1, 1])[0] if len(speakers) > 2 else "ingest"
    free_ids = [name for number in range(99) if (name := f"speaker{number}") not in model.withdrawn_ids]
    any_id, speaker = rng.choice(free_ids[:6]), rng.choice(speakers or [None])
    if action == "ingest":
        keys = {(name, rng.choice("ab")) for name in (any_id, rng.choice(free_ids[:9]))}
        added = {key: next(new_values) for key in sorted(keys)}
        table = pd.DataFrame([(*key, 1, value) for key, value in added.items()])
        table.columns = ["speaker", "recording", "minute", "clicks"]
        attributes = None
        if rng.random() < 0.3:
            added[any_id, "code"] = next(new_values)
            attributes = pd.DataFrame({"speaker": [any_id], "code": [added[any_id, "code"]]})
        result = clicklr.ingest(lab, table, speakers=attributes, replace=True, reason="Test", dry_run=True)
        if any("withdrawn" in warning for warning in result.warnings):  # A withdrawn speaker's former ID.
            return action
        clicklr.ingest(lab, table, speakers=attributes, replace=True, reason="Test")
        model.commit_state(model.values | added, model.withdrawn_ids)
    elif action == "revert":
        number = rng.randint(max(1, len(model.states) - 5), len(model.states) - 1)
        clicklr.revert(lab, number, reason="Test")
        model.revert_version(number)
    elif action == "rename":
        clicklr.rename(lab, speaker, any_id, merge=True, reason="Test")
        model.rename_speaker(speaker, any_id)
    elif action == "recording":
        key = rng.choice(sorted(model.visible_values))
        clicklr.withdraw(lab, key[0], recording=key[1], reason="Test")
        model.commit_state(
            {other: model.values[other] for other in model.values if other != key}, model.withdrawn_ids
        )
    elif action == "withdraw":
        clicklr.withdraw(lab, speaker, reason="Test")
        model.commit_state(model.values, model.withdrawn_ids | {speaker})
    elif action == "reinstate":
        speaker = rng.choice(sorted(model.withdrawn_ids) or [speaker])
        clicklr.reinstate(lab, speaker, reason="Test")
        assert speaker not in model.erased_ids
        model.commit_state(model.values, model.withdrawn_ids - {speaker})
    else:
        clicklr.withdraw(lab, speaker, reason="Test", erase=True)
        stored_text = read_stored_text(lab)
        assert not [value for value in model.erase_speaker(speaker) if str(value) in stored_text]
    return action


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_population_equals_model_after_each_change(tmp_path, seed):
    rng, lab, model, new_values = random.Random(seed), tmp_path / "lab", PopulationModel(), count(7001)
    applied_actions = []
    for _ in range(STEP_COUNT):
        try:
            applied_actions.append(apply_random_change(rng, lab, model, new_values))
        except InputError as error:
            assert error.problems[0].code in EXPECTED_CODES  # noqa: PT017
        recorded_ids = {speaker for speaker, item in model.visible_values if item != "code"}
        expected = {key: value for key, value in model.visible_values.items() if key[0] in recorded_ids}
        assert read_values(lab) == expected, applied_actions
        assert clicklr.status(lab).version == len(model.states) - 1, applied_actions
    assert len(applied_actions) > STEP_COUNT / 2
    assert clicklr.verify(lab).ok
    clicklr.ingest(copy := tmp_path / "copy", clicklr.read_population(lab))
    assert read_values(copy) == read_values(lab)
