"""A run on a local Dask cluster."""

import json
import subprocess
import sys

import pytest

from tests.conftest import until


def slices_of(cluster):
    """Return the keys of the tasks that the cluster's workers have been given."""
    return {task.key for task in list(cluster.scheduler.tasks.values()) if task.state == "processing"}


@pytest.mark.slow
def test_a_cluster_finds_a_fault_and_survives_a_lost_worker(cli, tmp_path):
    distributed = pytest.importorskip("distributed")
    (tmp_path / "elsewhere").mkdir()
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, local_directory=str(tmp_path)
    ) as cluster:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--nthreads", "1"]
        command += ["--no-nanny", "--no-dashboard", "--host", "127.0.0.1"]
        workers = [
            subprocess.Popen(command, cwd=tmp_path / "elsewhere", env=cli.environment("saturate,crash"))
            for _ in range(2)
        ]
        try:
            cluster.wait_for_workers(2, timeout=60)
            words = ("-b", "numpy", "--op", "add,negative", "--dtype", "int8", "--budget", "1h", "--seed", "1")
            words += ("--cluster", cluster.scheduler_address, "--json", "-")
            run = cli.start("run", *words, spent="os.path.exists('spent')")
            try:
                until(lambda: len(slices_of(cluster)) == 2)
                before = slices_of(cluster)
                workers[0].kill()
                until(lambda: slices_of(cluster) - before)
                until(lambda: any(tmp_path.glob("corpus/add-*")) and any(tmp_path.glob("corpus/negative-*")))
            finally:
                (tmp_path / "spent").touch()
            report = json.loads(run.communicate()[0])
            assert workers[1].poll() is None
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert run.returncode == 1 and {"saturates", "unknown"} <= {each["cause"] for each in report["findings"]}
    assert "crash" in {each["kind"] for each in report["findings"]}
    assert len(list(tmp_path.glob("corpus/*.json"))) == len(report["findings"])
    assert not any((tmp_path / "elsewhere").glob("corpus"))


@pytest.mark.slow
def test_a_cluster_that_loses_its_only_worker_is_inconclusive(cli, tmp_path):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, local_directory=str(tmp_path)
    ) as cluster:
        words = ("-b", "numpy", "--op", "add", "--dtype", "int8", "--budget", "1h", "--json", "-")
        run = cli.start("run", *words, "--cluster", cluster.scheduler_address, spent="os.path.exists('spent')")
        try:
            until(lambda: slices_of(cluster))
            first = slices_of(cluster)
            until(lambda: slices_of(cluster) - first)
            cluster.scale(0)
            until(lambda: not cluster.scheduler.workers)
        finally:
            (tmp_path / "overdue").touch()
        report = json.loads(run.communicate()[0])
    assert report["backends"][0]["cases"] and run.returncode == 3 and "never came back" in report["doubts"][0]
