"""Measures where the shipped elementwise bugs show, and writes their lines of corpus/regions.tsv.

python benchmarks/known_regions.py FRAMEWORK [OPERATOR ...]
"""

import csv
import sys
from collections import defaultdict

import numpy as np

from difffuzz.backends.spec import parse
from difffuzz.case.dtypes import CLASSES, FORMATS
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

GRIDS = 6
MARGIN = 1.5


def cases(op, gradient, examples):
    """Yield the entries' own cases, and all of the search's values in plain calls and in calls like theirs."""
    expander, classes = Expander(1), {CLASSES[each.dtype] for each in examples}
    yield from (each for each in examples if each.op == op.name)
    if classes & {"float", "half"}:
        classes |= {"float", "half"}
    for dtype in (each for each in op.dtypes if CLASSES[each] in classes):
        for _ in range(GRIDS):
            grid = value_grid(op, dtype, gradient, expander.pick, expander.rng)
            yield grid.plain()
            if sys.argv[1] != "jax":  # Strides get the scalar loop.
                yield grid.rearrange(Goal(layout="step 2"), expander.pick, expander.rng, 1)[0]
        steps = dict(alike(op, each, dtype) for each in examples if (each.dtype in FORMATS) == (dtype in FORMATS))
        templates = [Template((step,), form, gradient=gradient) for (_, form), step in steps.items()]
        traits = {
            goal.trait for goal in goals(op, dtype, BY_GRADIENT[gradient], False) if goal.trait and not goal.size_class
        }
        settings = [trait for trait in traits if trait[0] in op.params]
        templates += [
            template_for(expander.pick, op, dtype, gradient, Goal(trait=t)) for t in sorted(settings, key=str)
        ]
        for template in filter(None, templates):
            yield expander.cover(template, shortcuts=True)
            yield expander.expand(template, 60, 16)


def alike(op, example, dtype):
    """Return a key and a step with the example's scalars, parameters and form."""

    def slot(view):
        own = example.dtype_of(view)
        if not view.shape:
            return Slot((), own, view.scalar)
        return Slot((512,), dtype if own == example.dtype else own, view.scalar)

    step = Step(op, tuple(view and slot(view) for view in example.call.args), example.call.params)
    return (repr(step), "operator" if example.call.form == "operator" else "function"), step


def runs(backend, cases):
    """Run each case. Once one has hung, the later ones get more ordinary values."""
    level = 2
    for case in cases:
        case = up_to_trigger(case, level) if level < 2 else case
        outcomes = backend.run(case)
        if outcomes[0].status == "hang":
            level -= 1
        yield References(case), outcomes
        if level < 0:
            return


def wrong_elements(lab, backend, references, outcomes):
    for outcome in outcomes:
        verdict = lab.judge(backend, references, outcome).verdict
        if verdict.wrong:
            comparison = Comparison(references, outcome)
            for output, (wrong, excused) in enumerate(zip(comparison.wrong, verdict.excused)):
                yield comparison.reading.dtype, errors_at(comparison, output, np.nonzero(wrong & ~excused))


def spans(values):
    """Write the span of the values in each sign. One that reaches the extreme sizes goes on to the dtype's limit."""
    words = [f"{each:g}" for each in (-np.inf, 0, np.inf) if each in values]
    if np.isnan(values).any():
        words.append("nan")
    for sign in -1, 1:
        if (sizes := np.abs(values[np.isfinite(values) & (sign * values > 0)])).size:
            low, high = sizes.min(), sizes.max()
            low = "min" if low < ORDINARY[0] else f"{min(low, low**0.9) / MARGIN:.2g}"
            high = "max" if high > ORDINARY[1] else f"{max(high, high**0.9) * MARGIN:.2g}"
            words.append(f"{low}..{high}" if sign > 0 else f"-{high}..-{low}")
    return " ".join(words)


def measure(lab, backend, op, gradient, examples):
    """Yield an operator's lines: one for each dtype, symptom and class of input."""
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
        if entry.backend == framework and needs_a_region(entry, case):
            for name in entry.op, *entry.also_in:
                if name in chosen or not chosen:
                    examples[name, entry.gradient].append(case)
    with Project().lab() as lab, np.errstate(all="ignore"):
        backend = lab.get(parse(framework))
        rows = []
        for (name, gradient), own in examples.items():
            rows += measure(lab, backend, BUILT_IN[name], gradient, own)
    with REGIONS.open() as file:
        rows += [r for r in csv.reader(file, delimiter="\t") if r[0] != framework or (chosen and r[1] not in chosen)]
    REGIONS.write_text("".join("\t".join(row) + "\n" for row in sorted(rows)))


if __name__ == "__main__":
    main(*sys.argv[1:])
