"""The half that runs in a worker."""

import numpy as np

from difffuzz.backends.adapter import traits_of
from difffuzz.backends.loader import load_adapter
from difffuzz.backends.worker import Worker
from difffuzz.case.model import Data, Outcome


def run(case):
    x, y = map(case.read, case.inputs)
    return [Outcome(tuple(range(case.rows)), "returned", outputs=(Data(case.dtype, np.add(x, y) - y),))]


class RoundTripWorker(Worker):
    def __init__(self, spec, file):
        self._traits = traits_of(load_adapter(spec))._replace(subject="roundtrip")

    def requests(self):
        return {"traits": lambda: self._traits, "start": lambda: self._traits, "run": run}


WORKER = RoundTripWorker
