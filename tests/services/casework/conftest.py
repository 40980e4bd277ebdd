import shutil

import pytest

import clicklr
from clicklr.services.tools.simulate import simulate_table

FEATURES = ("uh", "um", "laughs")


@pytest.fixture(scope="package")
def population():
    return simulate_table(60, 3, 0, FEATURES, speaker_sd=1)


@pytest.fixture(scope="package")
def new_speakers():
    """Eight speakers who are not in `population`, with four recordings each."""
    return simulate_table(8, 4, 1, FEATURES, speaker_sd=1)


@pytest.fixture(scope="package")
def get_recording(new_speakers):
    """Return a function that selects recordings, by name, of the first of `new_speakers`."""
    first_speaker = new_speakers[new_speakers["speaker"] == new_speakers["speaker"].iloc[0]]
    return lambda *names: first_speaker[first_speaker["recording"].isin(names)]


@pytest.fixture(scope="package")
def shared_lab(tmp_path_factory, population):
    """A lab with a promoted run of `population`, which tests must not modify."""
    lab = tmp_path_factory.mktemp("casework") / "lab"
    path = lab.with_name("population.csv")
    population.to_csv(path, index=False)
    clicklr.ingest(lab, path, features=FEATURES, models=["poisson-gamma"])
    assert clicklr.recalibrate(lab).status == "promoted"
    return lab


@pytest.fixture
def case_lab(shared_lab, tmp_path):
    """A writable copy of `shared_lab`."""
    return shutil.copytree(shared_lab, tmp_path / "case-lab")


@pytest.fixture
def get_refusal(shared_lab, get_recording):
    """Return a function that runs `compare` and returns the problem with which it refuses."""

    def compare_expecting_refusal(control=None, recovered=None, lab=shared_lab, **options):
        control = get_recording("1") if control is None else control
        recovered = get_recording("2") if recovered is None else recovered
        with pytest.raises(clicklr.RefusalError) as error:
            clicklr.compare(lab, control, recovered, **options)
        return error.value.problems[0]

    return compare_expecting_refusal
