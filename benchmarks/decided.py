"""The share of each operator's drawn cases in which some element is judged.

python benchmarks/decided.py BACKEND [OP ...]
"""

import random
import sys

from difffuzz.backends.spec import parse
from difffuzz.config.settings import Project
from difffuzz.operators.catalogue import BUILT_IN, select
from difffuzz.strategies.calls import CallSupport, choose_form_and_layouts, plain_call
from difffuzz.strategies.expand import Expander

ROWS = 5
LARGEST = 2000  # Elements.


def verdicts(lab, backend, op):
    """Yield the verdicts on drawn calls that gave a result which is not empty."""
    pick, expander = random.Random(op.name).choice, Expander(1, writes=False)
    for _ in range(8 if backend.traits.compile_seconds else 24):
        support = CallSupport(False, backend.traits.derivatives)
        template = choose_form_and_layouts(pick, plain_call(pick, op, pick(op.dtypes)), support)
        batch = expander.expand(template, ROWS, ROWS) if template.size <= LARGEST else None
        for row in range(batch.rows) if batch else ():
            outcome, verdict = lab.examine(backend, batch.take([row]))
            if any(values.size for _, values in outcome.outputs):
                yield verdict


def main(name, *ops):
    with Project().lab() as lab:
        backend = lab.get(parse(name))
        for op in (BUILT_IN[each] for each in select(ops, BUILT_IN) if each in BUILT_IN):
            found = list(verdicts(lab, backend, op)) if backend.traits.spells(op.name) else []
            if found:
                decided = sum(bool(each.values or each.discrepancies) for each in found)
                print(f"{decided / len(found):4.0%} of {len(found):3}  {op.name}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
