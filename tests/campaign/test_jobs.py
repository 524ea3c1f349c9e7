"""How a run is divided among jobs and shards."""

import functools
import gc
import pickle
import time
from collections import Counter, deque

from difffuzz.backends.spec import parse
from difffuzz.campaign.events import Plan, Ready
from difffuzz.campaign.fuzz import fuzz
from difffuzz.campaign.parallel.jobs import gather
from difffuzz.campaign.run import Run
from difffuzz.campaign.shares import share_of
from difffuzz.campaign.tally import UNFINISHED, Tally
from difffuzz.config.selection import cells
from difffuzz.findings.corpus import Corpus, shipped
from difffuzz.operators.catalogue import BUILT_IN, CHAIN


def test_a_backend_counts_if_any_job_has_it(tmp_path):
    run, gpu, cpu = Run(Plan((), (), 1, 0, None), Corpus(tmp_path)), parse("torch:cuda"), parse("torch")
    events = Ready({}, {"torch:cuda": gpu, "torch": cpu}, {}), Ready({}, {"torch": cpu}, {"torch:cuda": "no memory"})
    list(run.follow(events))
    assert (run.counted, run.absent) == ({"torch", "torch:cuda"}, {})


def test_shards_divide_the_cells():
    for ops in [], ["add", "subtract"]:
        everything = [cell for cell in cells(ops, [], BUILT_IN) if cell[0] != CHAIN]
        assert sorted(cell for number in range(3) for cell in share_of(everything, number, 3)) == sorted(everything)


def test_a_job_knows_the_shipped_bugs_without_being_sent_them():
    plan = Plan((), (), 1, 0, None, knows_shipped=True)
    assert plan.shipped.keys() == shipped().keys()
    assert len(sent := pickle.dumps(plan)) < 10_000 and pickle.loads(sent).shipped


def states_of_the_collector():
    yield gc.isenabled()
    yield gc.isenabled()


def test_a_job_collects_garbage_once_it_has_started():
    assert list(gather(deque([states_of_the_collector]), lambda: False)) == [False, True]


def hanging_job(file):
    plan = Plan((parse(file),), (("abs", "float32"),), 1, time.monotonic(), 600)
    return fuzz(plan)


def test_a_hang_is_announced_before_its_cause_is_looked_for(tmp_path):
    (file := tmp_path / "mine.py").write_text(HANGS.format(log=tmp_path / "log"))
    for event in gather(deque([functools.partial(hanging_job, str(file))]), lambda: False):
        if isinstance(event, Tally) and event.dismissed[UNFINISHED] > 0:
            break
    assert (tmp_path / "log").read_text() in ("x", "xx")  # The second may have begun.
    assert event == Tally(dismissed=Counter({UNFINISHED: 1}))


HANGS = """
import difffuzz, time
def mine(x):
    open("{log}", "a").write("x")
    time.sleep(60)
adapter = difffuzz.Adapter(name="mine", version="1", load="{{data}}", calls={{"abs": "mine({{0}})"}})
"""
