"""A real scheduler and two worker processes, on loopback."""

import dataclasses
import shutil
import socket
import subprocess
import sys

import distributed
import psutil
import pytest

from harness.batch import cluster, cluster_worker
from harness.batch.judging import Options
from tests import ROOT
from tests.harness.batch.checking import above, check, wait_until, while_held

WORKER = "distributed.cli.dask_worker"


@pytest.fixture
def scheduler():
    on_loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=0, scheduler_kwargs={"dashboard": False}, **on_loopback
    ) as running:
        yield running


def start_worker(scheduler, folder):
    options = ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--no-dashboard"]
    return subprocess.Popen(
        [
            sys.executable,
            "-m",
            WORKER,
            scheduler.scheduler_address,
            *options,
            "--dashboard-address=127.0.0.1:0",
        ],
        cwd=folder,
        env={"PYTHONPATH": str(ROOT), "TMPDIR": str(folder), "HOME": str(folder)},
    )


def test_a_cluster_gives_the_same_results_though_a_worker_is_killed(
    project, alone, descendants, scheduler, tmp_path, monkeypatch
):
    workers = [start_worker(scheduler, tmp_path) for _ in range(2)]
    scheduler.wait_for_workers(2, timeout=120)
    dask = ("--dask", scheduler.scheduler_address)

    with monkeypatch.context() as patched:
        patched.setattr(cluster_worker, "installed_versions", lambda: {"langgraph": "0.1"})
        code, output = project.run("check", "s", *dask)
    assert code == 2 and "the worker tcp://127.0.0.1:" in output and "is refused" in output

    with while_held(project, lambda replay: above(replay, WORKER).kill()):
        assert check(project, "s", *dask) == alone
    (survivor,) = (psutil.Process(worker.pid) for worker in workers if worker.poll() is None)
    wait_until(lambda: descendants() == [survivor])
    assert list(tmp_path.glob("agno-port-*")) == []

    def lose_the_cluster(*arguments):
        survivor.kill()
        wait_until(lambda: not scheduler.scheduler.workers)
        return answers(*arguments)

    answers = cluster.Cluster.answers
    monkeypatch.setattr(cluster.Cluster, "answers", lose_the_cluster)
    monkeypatch.setattr(cluster, "_SECONDS_FOR_A_WORKER", 0)
    results = check(project, "s", *dask)
    warning, _, output = results.output.partition("\n")
    assert "the rest is checked here" in warning and results._replace(output=output) == alone


def test_an_empty_cluster_and_an_unreachable_one_are_refused(project, scheduler, monkeypatch):
    monkeypatch.setattr(cluster, "_SECONDS_FOR_THE_FIRST_WORKER", 0.1)
    code, output = project.run("check", "s", "--dask", scheduler.scheduler_address)
    assert code == 2 and "has no worker" in output

    monkeypatch.setattr(cluster, "_SECONDS_TO_CONNECT", 0.1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        code, output = project.run("check", "s", "--dask", f"127.0.0.1:{closed.getsockname()[1]}")
    assert code == 2 and "no scheduler answers there" in output


@pytest.mark.parametrize("address", ["web://127.0.0.1:1", "127.0.0.1", "127.0.0.1:port"])
def test_a_malformed_address_is_refused(project, address):
    code, output = project.run("check", "s", "--dask", address)

    assert code == 2 and output.startswith(f"error: --dask {address}: ")


def test_without_dask_the_install_line_is_printed(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, cluster.__name__)
    monkeypatch.delattr("harness.batch.cluster")

    code, output = project.run("check", "s", "--dask", "127.0.0.1:1")
    assert code == 2 and "pip install 'agno-port[dask]'" in output


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda there: shutil.rmtree(there), "it has no folder"),
        (lambda there: (there / "s/a/trace.json").unlink(), r"it cannot read .*trace\.json"),
        (lambda there: (there / "s/a/recording.json").write_text("{}"), r"recording\.json differs"),
        (lambda there: (there / "app.py").write_text(""), "Python files under .* differ"),
        (lambda there: (there / "outside.py").write_text(""), "Python files under .* differ"),
    ],
)
def test_a_worker_with_other_files_is_unfit(project, tmp_path, monkeypatch, change, message):
    there = shutil.copytree(project.root, tmp_path / "project")
    monkeypatch.setattr(cluster_worker, "software", dict)
    with monkeypatch.context() as patched:
        patched.chdir(there)
        expected = {path: cluster_worker.digest(path) for path in cluster_worker.paths_behind("s/a", None)}
    before = cluster_worker.ClusterCheck(str(tmp_path), str(there), Options(), {})
    cluster_worker.verify(before, expected)
    change(there)

    with pytest.raises(cluster_worker.WorkerMismatch, match=message):
        cluster_worker.judge(dataclasses.replace(before, id=f"{tmp_path} later"), expected, "s/a")


def test_a_worker_with_another_checkout_is_unfit():
    ours = cluster_worker.software() | {"agno-port code": "0" * 12}

    with pytest.raises(cluster_worker.WorkerMismatch, match=r"agno-port code is \w{12} there and 0{12} here"):
        cluster_worker.verify(cluster_worker.ClusterCheck("other code", ".", Options(), ours), {})
