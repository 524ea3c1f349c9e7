"""A run on a local Dask cluster."""

import json
import subprocess
import sys
import time

import pytest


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
            words = ("-b", "numpy", "--op", "add,negative", "--dtype", "int8", "--budget", "16s", "--seed", "1")
            run = cli.start("run", "--cluster", cluster.scheduler_address, *words, "--json", "-")
            time.sleep(8)
            workers[0].kill()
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
