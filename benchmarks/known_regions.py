"""Measures where the shipped elementwise bugs show, and writes their lines of corpus/regions.tsv.

python benchmarks/known_regions.py FRAMEWORK [OPERATOR ...]
"""

import csv
import sys
from collections import defaultdict

import numpy as np

from difffuzz.backends.spec import parse
from difffuzz.case.dtypes import CLASSES, COMPLEX, FLOATS, FORMATS
from difffuzz.config.settings import Project
from difffuzz.findings.corpus import REGIONS, shipped
from difffuzz.findings.stored import restore
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.oracle.classify import trigger_levels
from difffuzz.oracle.comparison import Comparison, References
from difffuzz.oracle.discrepancy import ORDINARY
from difffuzz.oracle.regions import SYMPTOMS, errors_at
from difffuzz.strategies.expand import Expander
from difffuzz.strategies.goal_calls import template_for
from difffuzz.strategies.goals import BY_GRADIENT, Goal, goals
from difffuzz.strategies.template import Slot, Step, Template
from difffuzz.strategies.value_grid import value_grid
from difffuzz.subjects.catalogue.recognise import needs_a_region
from difffuzz.subjects.catalogue.shrink.values import up_to_trigger
from difffuzz.triage.known import Known

TABLES = 6
MARGIN = 1.5


def cases(op, gradient, examples):
    """The entries' own cases, and all of the search's values in plain calls and in calls like theirs."""
    expander, classes = Expander(1), {CLASSES[each.dtype] for each in examples}
    yield from (each for each in examples if each.op == op.name)
    inexact = FLOATS * bool(classes & {"float", "half"}) + COMPLEX * ("complex" in classes)
    for dtype in (each for each in op.dtypes if each in inexact or CLASSES[each] in classes):
        for _ in range(TABLES):
            made = value_grid(op, dtype, gradient, expander.pick, expander.rng)
            yield made.plain()
            if sys.argv[1] != "jax":  # Strides get the scalar loop.
                yield made.rearrange(Goal(layout="step 2"), expander.pick, expander.rng, 1)[0]
        steps = dict(alike(op, each, dtype) for each in examples if (each.dtype in FORMATS) == (dtype in FORMATS))
        sketches = [Template((step,), form, gradient=gradient) for (_, form), step in steps.items()]
        traits = {
            aim.trait for aim in goals(op, dtype, BY_GRADIENT[gradient], False) if aim.trait and not aim.size_class
        }
        settings = [trait for trait in traits if trait[0] in op.params]
        sketches += [template_for(expander.pick, op, dtype, gradient, Goal(trait=t)) for t in sorted(settings, key=str)]
        for sketch in filter(None, sketches):
            yield expander.cover(sketch, shortcuts=True)
            yield expander.expand(sketch, 60, 16)


def alike(op, example, dtype):
    """With the example's scalars, parameters and form."""

    def slot(view):
        own = example.dtype_of(view)
        return Slot((512,) * bool(view.shape), dtype if own == example.dtype and view.shape else own, view.scalar)

    step = Step(op, tuple(view and slot(view) for view in example.call.args), example.call.params)
    return (repr(step), "operator" if example.call.form == "operator" else "function"), step


def runs(backend, cases):
    """Once a case has hung, the later ones get tamer values."""
    wildest = 2
    for case in cases:
        case = up_to_trigger(case, wildest) if wildest < 2 else case
        outcomes = backend.run(case)
        wildest -= outcomes[0].status == "hang"
        yield References(case), outcomes
        if wildest < 0:
            return


def wrong_elements(lab, backend, references, outcomes):
    for outcome in outcomes:
        verdict = lab.judge(backend, references, outcome).verdict
        if verdict.wrong:
            c = Comparison(references, outcome)
            for output, (wrong, excused) in enumerate(zip(c.wrong, verdict.excused)):
                yield c.reading.dtype, errors_at(c, output, np.nonzero(wrong & ~excused))


def spans(values):
    """In each sign, from the least to the most. What reaches the extreme sizes goes on to the dtype's limit."""
    words = [f"{each:g}" for each in (-np.inf, 0, np.inf) if each in values] + ["nan"] * bool(np.isnan(values).any())
    for sign in -1, 1:
        if (sizes := np.abs(values[np.isfinite(values) & (sign * values > 0)])).size:
            low, high = sizes.min(), sizes.max()
            low = "min" if low < ORDINARY[0] else f"{min(low, low**0.9) / MARGIN:.2g}"
            high = "max" if high > ORDINARY[1] else f"{max(high, high**0.9) * MARGIN:.2g}"
            words.append(f"{low}..{high}" if sign > 0 else f"-{high}..-{low}")
    return " ".join(words)


def measure(lab, backend, op, gradient, examples):
    found = defaultdict(list)
    for references, outcomes in runs(backend, cases(op, gradient, examples)):
        for dtype, (inputs, symptoms, ulps, sizes) in wrong_elements(lab, backend, references, outcomes):
            classes = symptoms * 3 + np.max([trigger_levels(each, "float64") for each in inputs], 0)
            for each in np.unique(classes):
                found[dtype, each, len(inputs)].append(np.array([ulps, sizes, *inputs])[:, classes == each])
    for (dtype, each, _), parts in sorted(found.items()):
        ulps, sizes, *inputs = np.concatenate(parts, 1)
        worst = (f"{min(measures.max(), 1e300):.2g}" for measures in (ulps, sizes))
        yield [backend.name, op.name, str(gradient), dtype, SYMPTOMS[each // 3], *worst, *map(spans, inputs)]


def main(framework, *chosen):
    examples = defaultdict(list)
    for entry in Known({}, shipped()).shipped_for("catalogue").values():
        case = restore(entry.case, BUILT_IN)
        for name in (entry.op, *entry.also_in) if entry.backend == framework and needs_a_region(entry, case) else ():
            examples[name, entry.gradient] += [case] * (name in chosen or not chosen)
    with Project().lab() as lab, np.errstate(all="ignore"):
        backend = lab.get(parse(framework))
        rows = [
            row
            for (name, gradient), own in examples.items()
            for row in (measure(lab, backend, BUILT_IN[name], gradient, own) if own else ())
        ]
    with REGIONS.open() as file:
        rows += [r for r in csv.reader(file, delimiter="\t") if r[0] != framework or (chosen and r[1] not in chosen)]
    REGIONS.write_text("".join("\t".join(row) + "\n" for row in sorted(rows)))


if __name__ == "__main__":
    main(*sys.argv[1:])
