"""Runs on a real Dask cluster on loopback."""

import shutil
import signal
import socket
from itertools import count

import pytest
lazy from distributed import Client, LocalCluster

import clicklr
from clicklr.execution import cluster
from clicklr.execution.executor import create_executor
from clicklr.services.tools.simulate import simulate_utterance_table

pytestmark = pytest.mark.slow


@pytest.fixture
def scheduler_address():
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, processes=False, **options) as local_cluster:
        yield local_cluster.scheduler_address


@pytest.fixture
def start_workers(scheduler_address, start_process):
    def start_and_wait(worker_count):
        options = ("--host", "127.0.0.1", "--nthreads", 1, "--no-nanny", "--no-dashboard")
        options += ("--dashboard-address", "127.0.0.1:0")
        workers = [
            start_process("distributed.cli.dask_worker", scheduler_address, *options)
            for _ in range(worker_count)
        ]
        with Client(scheduler_address, set_as_default=False) as client:
            client.wait_for_workers(worker_count, timeout=120)
        return workers

    return start_and_wait


def set_dask_scheduler(lab, address):
    settings_path = lab / "clicklr.toml"
    settings_path.write_text(f'dask_scheduler = "{address}"\n{settings_path.read_text()}')


@pytest.mark.usefixtures("skip_report")
def test_tables_match_local_run_when_worker_is_killed(
    make_lab,
    simulate_speakers,
    scheduler_address,
    start_workers,
    tmp_path,
    monkeypatch,
    assert_run_tables_equal,
):
    lab = make_lab(simulate_speakers(40, seed=1), models=("three-level", "poisson-gamma"))
    local_result = clicklr.recalibrate(shutil.copytree(lab, tmp_path / "local-lab"))
    killed_worker, _ = start_workers(2)
    set_dask_scheduler(lab, scheduler_address)
    call_counter, fetch_result = count(), cluster.DaskCluster._fetch_result

    def kill_worker_and_fetch_result(self, future):
        if next(call_counter) == 35:  # A block job: the fits and the same-speaker pairs come first.
            killed_worker.kill()
        return fetch_result(self, future)

    monkeypatch.setattr(cluster.DaskCluster, "_fetch_result", kill_worker_and_fetch_result)
    assert_run_tables_equal(clicklr.recalibrate(lab).run, local_result.run)
    assert killed_worker.wait(10) == -signal.SIGKILL


@pytest.mark.usefixtures("skip_report")
def test_ngram_tables_match_local_run(scheduler_address, start_workers, tmp_path, assert_run_tables_equal):
    lab = tmp_path / "lab"
    clicklr.ingest(lab, simulate_utterance_table(speakers=30, recordings=2, seed=1, words=(400, 450)))
    local_result = clicklr.recalibrate(shutil.copytree(lab, tmp_path / "local-lab"))
    start_workers(1)
    set_dask_scheduler(lab, scheduler_address)
    assert local_result.headline.model == "ngram"
    assert_run_tables_equal(clicklr.recalibrate(lab).run, local_result.run)


def test_mapper_preserves_order_and_reports_job_and_cluster_errors(
    scheduler_address, start_workers, monkeypatch
):
    (worker,) = start_workers(1)
    with create_executor(scheduler_address) as executor:
        mapper = executor.create_mapper("Testing")
        assert list(mapper(len, [(), (len, "ab"), (0, 1, 2)], 3)) == [0, 2, 3]
        assert next(mapper(abs, count(-5), 0)) == 5  # The jobs are infinite, so submission must be bounded.
        with pytest.raises(ValueError, match="invalid literal"):
            list(mapper(int, ["x"], 1))
        with monkeypatch.context() as patch:
            patch.setattr(cluster, "_get_release_id", lambda: "clicklr 0.0.1")
            with pytest.raises(clicklr.ClicklrError, match="Install the same release"):
                list(mapper(abs, [1], 1))

        monkeypatch.setattr(cluster, "WORKER_TIMEOUT_SECONDS", 0)
        results = mapper(abs, range(50), 50)
        next(results)
        worker.kill()
        with pytest.raises(clicklr.ClicklrError, match="no workers"):
            list(results)


def test_recalibrate_fails_if_cluster_has_no_workers(cli, lab, scheduler_address, monkeypatch):
    monkeypatch.setattr(cluster, "WORKER_TIMEOUT_SECONDS", 0)
    set_dask_scheduler(lab, scheduler_address)
    output = cli("recalibrate", lab)
    assert output.status == 1
    assert "has had no workers" in output.err
    assert list(lab.glob("runs/*")) == []


def test_recalibrate_fails_if_scheduler_is_unreachable(cli, lab, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        set_dask_scheduler(lab, f"tcp://127.0.0.1:{non_listening_socket.getsockname()[1]}")
        output = cli("recalibrate", lab)
    assert output.status == 1
    assert "does not respond" in output.err


def test_recalibrate_fails_if_dask_extra_is_missing(lab, scheduler_address, start_process, tmp_path):
    # `python -m` puts the working directory first on the path, so this module shadows the installed one.
    (tmp_path / "distributed.py").write_text("raise ModuleNotFoundError('distributed')\n")
    set_dask_scheduler(lab, scheduler_address)
    process = start_process("clicklr", "recalibrate", lab)
    assert process.wait(120) == 2
    assert "needs the dask extra" in process.log_path.read_text()
