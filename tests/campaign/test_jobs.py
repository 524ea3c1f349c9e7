"""How a run is divided among jobs and shards."""

from difffuzz.backends.spec import parse
from difffuzz.campaign.events import Plan, Ready
from difffuzz.campaign.launch import share_of
from difffuzz.campaign.run import Run
from difffuzz.config.selection import cells
from difffuzz.findings.corpus import Corpus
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
