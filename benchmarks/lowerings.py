"""Which of Inductor's lowerings, decompositions and fusion patterns a run reaches, and which it never does.

python benchmarks/lowerings.py [BUDGET [SEED]]

It counts the functions of those files that a decorator registers. The profiler makes each compile about three times
as slow.
"""

import ast
import cProfile
import os
import subprocess
import sys
import tempfile
import textwrap
from dataclasses import replace
from pathlib import Path

import torch

from difffuzz.backends.loader import load_adapter
from difffuzz.backends.spec import parse

INDUCTOR = Path(torch.__file__).parent / "_inductor"
PASSES = ("joint_graph", "post_grad", "split_cat", "pre_grad")
FILES = ("lowering.py", "decomposition.py", *(f"fx_passes/{each}.py" for each in PASSES))


def adapter():
    base = load_adapter(parse("torch:compile"))

    def profiled(calls):
        with cProfile.Profile() as profile:
            results = base.together(calls)
        codes = (each.code for each in profile.getstats() if hasattr(each.code, "co_name"))
        with open("reached.txt", "a") as file:
            file.writelines(f"{each.co_filename} {each.co_name}\n" for each in codes if "_inductor" in each.co_filename)
        return results

    return replace(base, together=profiled, stages={}, compile_seconds=3.0)


def registered(path):
    functions = (each for each in ast.parse(path.read_text()).body if isinstance(each, ast.FunctionDef))
    return {each.name for each in functions if any("register" in ast.unparse(x) for x in each.decorator_list)}


def main(budget="10m", seed="1"):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "difffuzz", "run", "-b", __file__, "--budget", budget, "--seed", seed, "-j1"]
        environment = os.environ | {"TORCHINDUCTOR_CACHE_DIR": f"{folder}/inductor"}
        subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=False)
        reached = set(Path(folder, "reached.txt").read_text().splitlines())
    for name in FILES:
        every = registered(INDUCTOR / name)
        missed = sorted(each for each in every if f"{INDUCTOR / name} {each}" not in reached)
        print(f"{name}: {len(every) - len(missed)} of {len(every)} reached")
        print(textwrap.indent(textwrap.fill(" ".join(missed), 116), "    "))


if __name__ == "__main__":
    main(*sys.argv[1:])
