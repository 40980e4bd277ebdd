import json
import shutil

import pytest

import clicklr
from clicklr import DamageError
from clicklr.storage.files import check_files, hash_file


def flip_middle_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def test_status_and_history_list_versions(cli, builder):
    builder.ingest("a,1,2", "b,3")
    clicklr.withdraw(builder.lab, "b", reason="Not a native speaker")
    status = cli("status", builder.lab, "--json").json
    assert (
        status.items()
        >= {"version": 2, "speakers": 1, "recordings": 1, "minutes": 2, "current": None}.items()
    )
    assert "no run is in use" in cli("status", builder.lab).out
    versions = cli("history", builder.lab, "--json").json["versions"]
    assert [(version["action"], version["sources"]) for version in versions] == [
        ("ingest", ["batch-1.csv"]),
        ("withdraw", []),
    ]
    assert "reason: Not a native speaker" in cli("history", builder.lab).out


@pytest.mark.slow
def test_status_and_history_list_runs_and_their_cases(cli, demo_lab, demo_run, builder):
    header = "minute,clicks,uh,um,laughs,coughs,channel\n"
    samples = [
        builder.write_file(
            header + "".join(f"{minute},{minute % period},2,1,0,0,{channel}\n" for minute in range(1, 6))
        )
        for period, channel in ((2, "studio"), (3, "telephone"))
    ]
    clicklr.compare(demo_lab, *samples, case="2027-014")
    run = str(demo_lab / "runs" / demo_run.name)
    assert cli("status", demo_lab, "--json").json["current"] == run
    history = cli("history", demo_lab, "--json").json
    assert (history["runs"][-1]["cases"], history["cases"][0]["run"]) == (["2027-014"], run)
    assert "used by the cases 2027-014" in cli("history", demo_lab).out
    assert cli("verify", demo_lab, "--json").json["ok"]
    flip_middle_bit(path := demo_lab / "cases" / "2027-014" / "control.csv")
    assert [problem.file for problem in clicklr.verify(demo_lab).errors] == [str(path)]


@pytest.mark.slow
def test_verify_reports_flipped_bit_in_any_file(demo_lab):
    stored_files = [
        path for name in ("population", "runs") for path in (demo_lab / name).rglob("*") if path.is_file()
    ]
    assert len(stored_files) > 20
    for path in stored_files:
        flip_middle_bit(path)
        assert str(path) in [problem.file for problem in clicklr.verify(demo_lab).errors]
        flip_middle_bit(path)
    assert clicklr.verify(demo_lab).ok


@pytest.mark.parametrize("name", ["minutes.parquet", "sources/1.csv", "manifest.json"])
def test_damaged_population_is_rejected(cli, builder, name):
    builder.ingest("a,1,2")
    flip_middle_bit(path := builder.lab / "population" / "000001" / name)
    verification = cli("verify", builder.lab, "--json")
    assert (verification.status, verification.json["ok"]) == (1, False)
    for command in (["recalibrate", builder.lab], ["ingest", builder.lab, builder.write_wide("b,1")]):
        outcome = cli(*command)
        assert outcome.status == 1
        assert str(path) in outcome.err


@pytest.mark.slow
def test_verify_reports_missing_version_and_unlisted_table(demo_lab, demo_run):
    pair_file = next((demo_lab / "runs" / demo_run.name).glob("pairs/*/*.parquet"))
    unlisted_file = shutil.copy(pair_file, pair_file.with_stem("copy"))
    shutil.rmtree(max((demo_lab / "population").iterdir()))
    first, second = clicklr.verify(demo_lab).errors
    assert first.file == str(unlisted_file)
    assert second.code == "missing_version"


@pytest.mark.parametrize("command", ["status", "history", "verify", "recalibrate", "ingest"])
def test_newer_format_version_is_rejected(cli, builder, command):
    builder.ingest("a,1,2")
    path = builder.lab / "population" / "000001" / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    files = [builder.write_wide("b,1")] if command == "ingest" else []
    outcome = cli(command, builder.lab, *files)
    assert outcome.status == 2
    assert "format_version 99" in outcome.err


def test_directory_without_settings_is_rejected(cli, tmp_path):
    assert "is not a lab" in cli("status", tmp_path).err


def test_edited_file_with_matching_manifest_hash_is_rejected(builder):
    builder.ingest("Zoe9,1", "bob,2")
    version_directory = builder.lab / "population" / "000001"
    (source_copy := version_directory / "sources" / "1.csv").write_text("speaker,Min.1\nZoe9,1\nbob,9\n")
    manifest = json.loads((version_directory / "manifest.json").read_text())
    manifest["files"]["sources/1.csv"] = hash_file(source_copy)
    (version_directory / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(DamageError, match="does not match its own checksum"):
        check_files(version_directory)


@pytest.mark.parametrize(
    "text", ["[]", "{}", '{"format_version": 1, "systems": {"default": 1}, "log": []}', '{"systems"']
)
def test_malformed_current_file_is_reported_as_damage(cli, builder, text):
    builder.ingest("a,1,2")
    (path := builder.lab / "current.json").write_text(text)
    (problem,) = clicklr.verify(builder.lab).errors
    assert (problem.file, problem.code) == (str(path), "damaged_file")
    assert cli("status", builder.lab).status == 1


def test_manifest_round_trips_undecodable_text(builder):
    reason = b"M\xfcller".decode(errors="surrogateescape")  # As a Latin-1 terminal passes it in argv.
    builder.ingest("a,1,2", reason=reason)
    assert clicklr.history(builder.lab).versions[0]["reason"] == reason
    assert clicklr.verify(builder.lab).ok
