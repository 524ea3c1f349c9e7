"""Telling a hung worker from one that waits for a core."""

import numpy as np
import psutil
import pytest

from difffuzz.operators.operands import build_case


@pytest.mark.slow
def test_a_worker_that_gets_no_core_is_not_hung(backend):
    numpy, case = backend("numpy"), build_case("negative", [np.ones(3)], {})
    numpy.run(case)
    worker = numpy._worker
    worker.suspend()
    waker = psutil.Popen(["sh", "-c", f"sleep 1; kill -CONT {worker.pid}"])
    assert numpy.run(case, patience=0.2)[0].status == "returned"
    waker.wait()


def test_a_worker_that_seems_to_run_for_ever_is_given_up(backend):
    numpy, case = backend("numpy"), build_case("negative", [np.ones(3)], {})
    numpy.run(case)
    numpy._worker.suspend()  # It neither computes nor sleeps, as a deadlocked process seems on macOS.
    assert numpy.run(case, patience=0.05)[0].status == "hang"
