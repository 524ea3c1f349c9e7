"""How many programs a run judges on one core with cold caches: on Inductor beside another commit, and on `aot_eager`.

python benchmarks/compilers.py COMMIT [SECONDS [SEED]]

Programs that stop at an earlier stage are not counted. `aot_eager` is held against a bare loop that only compiles and
calls programs that were drawn beforehand.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

COUNTED = "judged.txt"


def count_programs():
    """Have each job note its programs. This file is the main module of jobs too."""
    from difffuzz.campaign.tally import Tally

    judged = Tally.judged

    def noting(tally, backend, case, verdict):
        if verdict.cases and not getattr(case, "stage", ""):
            with open(COUNTED, "a") as file:
                print(hash((repr(case.calls), len(case.earlier))), file=file)
        judged(tally, backend, case, verdict)

    Tally.judged = noting


def bare_loop(seconds, seed):
    from types import SimpleNamespace

    import numpy as np

    from difffuzz.backends.adapter import traits_of
    from difffuzz.backends.loader import load_adapter
    from difffuzz.backends.runner import Runner
    from difffuzz.backends.spec import parse
    from difffuzz.case.dtypes import NUMBERS
    from difffuzz.strategies.expand import Expander
    from difffuzz.subjects.catalogue.search.programs import ProgramQueue

    np.seterr(all="ignore")
    adapter, expander = load_adapter(parse("torch:aot_eager")), Expander(seed)
    queue = ProgramQueue([SimpleNamespace(traits=traits_of(adapter), label="")], NUMBERS, {}, seed)
    cases = [expander.expand(each, 1) for _ in range(int(20 * seconds)) if (each := queue.take())]
    runner, start, returned = Runner(adapter), time.monotonic(), 0
    while cases and time.monotonic() < start + seconds:
        returned += runner.run(cases.pop())[0].status == "returned"
    print(returned / (time.monotonic() - start))


def side_by_side(runs):
    """Start each checkout's command on a core of its own. Yield what it printed, and how many programs it noted."""
    with tempfile.TemporaryDirectory() as root:
        started = []
        for core, (checkout, command) in enumerate(runs):
            (folder := Path(root, str(core))).mkdir()
            os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / "inductor")
            (folder / COUNTED).touch()
            started.append((folder, checkout.start([__file__, *command], folder, {core})))
        for folder, process in started:
            yield process.communicate()[0], len(set((folder / COUNTED).read_text().split()))


def main(commit, seconds="300", seed="1"):
    from checkouts import ours_and

    def run(backend):
        return "run", "-b", backend, "--op", "programs", "--budget", f"{seconds}s", "--seed", seed, "-j1"

    with ours_and(commit) as (ours, theirs):
        (_, new), (_, old) = side_by_side([(ours, run("torch:compile")), (theirs, run("torch:compile"))])
        print(f"Inductor: {new} programs, and {old} at {commit}: {new / old:.1f} times", flush=True)
        (_, count), (bare, _) = side_by_side([(ours, run("torch:aot_eager")), (ours, ("bare", seconds, seed))])
        rate, bare = count / float(seconds), float(bare)
        print(f"aot_eager: {rate:.1f} programs a second, and {bare:.1f} in a bare loop: {rate / bare:.0%}")


if sys.argv[1:2] == ["run"]:
    count_programs()
if __name__ == "__main__":
    if sys.argv[1] == "run":
        from difffuzz.cli import main as difffuzz

        difffuzz()
    elif sys.argv[1] == "bare":
        bare_loop(float(sys.argv[2]), int(sys.argv[3]))
    else:
        main(*sys.argv[1:])
