"""What a run of a pair varied, what it held fixed, and what the kernel refused."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from difffuzz.campaign.run import Run
from difffuzz.case.dtypes import FLOATS, INTEGERS
from difffuzz.errors import counted
from difffuzz.reports.finding import table
from difffuzz.subject import Section
from difffuzz.subjects.measured.subject import INVALID
from difffuzz.subjects.pair.causes import HUGE_STRIDE
from difffuzz.subjects.pair.domain import VALUE, Domain
from difffuzz.subjects.pair.limits import is_limited_to_its_scale
from difffuzz.subjects.pair.record import CONFIGURATIONS, OPCHECK, THE_EXAMPLE
from difffuzz.triage.causes import LAYOUT

ENOUGH = 6  # Refusals of one kind of input, and not a tenth as many results, before it is said to be refused.
WIDTH = 90


def section(run: Run) -> Section:
    """Summarise each pair of a run."""
    pairs = [
        {"scaled": dict(traits.details.scaled.lengths) if traits.details.scaled else {}}
        | {"full_size": _was_judged_at_full_size(run, label, traits.details)}
        | {"backend": label, "varied": _varied(run, label, traits.details), "refused": _refused(run, label)}
        | {"fixed": _fixed(run, label, traits.details), "closeness": _closeness(run, label)}
        | {"layers": [each._asdict() for each in run.tally.measurements.get(label, (True, ()))[1]]}
        for label, traits in run.backends.items()
        if isinstance(traits.details, Domain)
    ]
    return Section("\n\n".join(map(_text, pairs)), {"pairs": pairs})


def doubts(run: Run) -> Iterator[str]:
    """Yield what keeps a pair from passing: its example and most inputs must be judged, and most values decided."""
    totals = run.tally.totals()
    for label in sorted(run.counted):
        judged, domain = totals[label, "cases"], run.backends[label].details
        if not (judged and isinstance(domain, Domain)):  # The verdict speaks of any target that judged nothing.
            continue
        if domain.scaled and not (domain.scaled.may_fit or is_limited_to_its_scale(domain, run.specs[label].limits)):
            yield (
                f"The example of {label} is too large to run here, so only a scaled-down one was. Give a smaller "
                f"example, or settle for shorter lengths with --size 1..{domain.longest}."
            )
        elif not run.tally.tried[label, *THE_EXAMPLE, False]:
            was_run = run.tally.tried[label, *THE_EXAMPLE, True]
            advice = "See why under Skipped" if was_run else "Give the run more time or more cases"
            yield f"The example of {label} was not judged. {advice}."
        yield from (each.replace("{}", label, 1) for each in domain.doubts)
        if left := domain.configurations - len(_counts(run, label, False)[CONFIGURATIONS]):
            yield (
                f"Of the {domain.configurations} configurations that {label} is tuned among, {left} went unjudged. "
                "Give the run more time or more cases."
            )
        if domain.has_operators and not (run.tally.tried[label, *OPCHECK, False] or run.hits):
            yield f"The operators of {label} did not get opcheck. Give the run more time or more cases."
        if (skipped := totals[label, "skipped"] - run.tally.skips[label, INVALID]) > judged:
            yield f"Most inputs of {label} were not judged: {skipped:,} were skipped, against {judged:,}."
        if (undecided := totals[label, "undecided"]) > (decided := totals[label, "values"]):
            yield (
                f"Rounding in the reference leaves most values of {label} open: {undecided:,} are undecided, "
                f"against {decided:,}. Narrow the inputs with --range."
            )


def _was_judged_at_full_size(run: Run, label: str, domain: Domain) -> bool:
    return bool((not domain.scaled or domain.scaled.may_fit) and run.tally.tried[label, *THE_EXAMPLE, False])


def _text(pair: dict[str, Any]) -> str:
    rows = [
        ("" if number else topic, line)
        for topic, values in pair["varied"].items()
        for number, line in enumerate(textwrap.wrap(", ".join(values), WIDTH))
    ]
    lines = [pair["closeness"], ""] if pair["closeness"] else []
    if changes := ", ".join(f"{old:,} to {new:,}" for old, new in pair["scaled"].items()):
        judged = " It was judged at its own size too." * pair["full_size"]
        lines.append(textwrap.fill(f"For the search, the example was scaled down: {changes}.{judged}", 120))
    lines += [f"Varied in {pair['backend']}", table(rows, indent="  ")] if rows else []
    for title, items in ("Held fixed", pair["fixed"]), ("The kernel refused", pair["refused"]):
        if items:
            lines.append(textwrap.fill(f"{title}: {'; '.join(items)}.", 120, subsequent_indent="  "))
    return "\n".join(lines)


def _closeness(run: Run, label: str) -> str:
    """Say how near to its tolerance a kernel came that has no finding."""
    is_the_example, errors = run.tally.measurements.get(label, (True, []))
    causes = {each.entry.cause for each in run.findings if label in each.seen_on}
    if causes and causes <= {LAYOUT.name, HUGE_STRIDE.name}:
        return "It is right on packed inputs: each finding needs another layout. If it never gets one, use --packed."
    if causes or not (right := [x for x in errors if not x.wrong]):
        return ""
    worst = max(right, key=lambda each: each.times)
    place = f", at `{worst.name}`" if worst.is_a_layer else f", in {worst.name}"
    others = len(errors) - len(right)
    return (
        f"Within rounding: on {'the example' if is_the_example else 'a small case'}, "
        f"at most {worst.times:.2g} times the noise{place if worst.times else ''}."
    ) + (f" Left out: {counted(others, 'submodule')} that the kernel gives other values." if others else "")


def _counts(run: Run, label: str, refused: bool) -> dict[str, dict[str, int]]:
    """Count the cases that were judged, or else those that were refused, by topic and value."""
    counts: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for (backend, topic, value, was_refused), count in sorted(run.tally.tried.items()):
        if (backend, was_refused) == (label, refused):
            counts[topic][value] = count
    return counts


def _varied(run: Run, label: str, domain: Domain) -> dict[str, list[str]]:
    counts, varied = _counts(run, label, False), {}
    for axis in (each for each in domain.axes if each.places):
        if lengths := [*map(int, counts.pop(domain.name(axis), ()))]:
            step = axis.step * axis.factor
            span = f"{len(lengths)} lengths from {min(lengths):,} to {max(lengths):,}"
            if len(lengths) == 1:
                span = f"only {lengths[0]:,}"
            elif step > 1:
                span += f" in steps of {step}"
            varied[domain.name(axis)] = [span, *_tied(domain, axis.places)]
    if tuned := counts.pop(CONFIGURATIONS, None):
        varied[CONFIGURATIONS] = [f"{len(tuned)} of the {domain.configurations} that it is tuned among"]
    return varied | {topic: list(values) for topic, values in counts.items()}


def _tied(domain: Domain, places: tuple[tuple[int, int, int], ...]) -> list[str]:
    others = [domain.args[i].name + ("" if axis == VALUE else f".shape[{axis}]") for i, axis, _ in places[1:]]
    return [f"with {' and '.join(others)}"] if others else []


def _fixed(run: Run, label: str, domain: Domain) -> list[str]:
    counts, own = _counts(run, label, False), len(domain.args) - len(domain.pair.held)
    axes = (each for each in domain.axes if each.places and not each.varies and each.places[0][0] < own)
    numbers = [
        each for each in domain.args if each.scalar and each.longest is None and each.name not in counts["numbers"]
    ]
    dtypes = dict.fromkeys(arg.dtype for arg in domain.args if arg.dtype in FLOATS and not arg.scalar)
    of_the_state = {
        "each side's own weights": domain.pair.module and not counts["state"],
        "forward only: the parameters get no gradients": domain.state.forward_only,
    }
    facts = of_the_state | {
        f"{' and '.join(dtypes)} (see --dtype)": bool(dtypes) and not domain.dtypes,
        "the layouts": not counts["layouts"],
        "no gradients (see --gradient)": not counts["gradients"],
        "finite values (see --specials)": not domain.specials,
    }
    if domain.drawn:
        return [words for words, holds in of_the_state.items() if holds]
    return [
        *(f"{domain.name(axis)} = {axis.least * axis.factor:,}" for axis in axes),
        *(f"{arg.name} = {arg.example}" for arg in numbers),
        *(f"the values of {arg.name}" for arg in domain.args[:own] if arg.fixed and not arg.scalar),
        *(f"{arg.name} as {' and '.join(arg.kind_names)}" for arg in domain.args if arg.kind_names and not arg.fixed),
        *(f"{x.name} {'from 0 to 1' if x.needs[1] == 1 else 'not negative'}" for x in domain.args if x.needs[0] == 0),
        *_integer_ranges(domain),
        *(words for words, holds in facts.items() if holds),
    ]


def _integer_ranges(domain: Domain) -> Iterator[str]:
    """Describe the integer arrays that stay within the example's values, as they may be labels or counts."""
    for arg in domain.args:
        is_data = not (arg.scalar or arg.indexes or arg.span or arg.fixed or arg.levels) and arg.ends is None
        if arg.dtype in INTEGERS and arg.example.size and is_data:
            yield f"{arg.name} only from {arg.example.min()} to {arg.example.max()} (see --range {arg.name}=LOW..HIGH)"


def _refused(run: Run, label: str) -> list[str]:
    """Describe the kinds of input that the kernel refused, each with the flag that would leave it out."""
    took, found, totals = _counts(run, label, False), [], run.tally.totals()
    # Where many inputs are refused for another reason, chance alone gives a few in a row.
    enough = ENOUGH * (1 + totals[label, "skipped"] / max(totals[label, "cases"], 1)) ** 1.5
    for topic, counts in _counts(run, label, True).items():
        if ".shape[" not in topic:
            alike = [value for value, count in counts.items() if count >= max(enough, 10 * took[topic].get(value, 0))]
            if alike and topic != "values":
                found.append(f"{topic} that are {', '.join(alike)}")
        elif len(taken := [*map(int, took[topic])]) == 1 and len(counts) > ENOUGH and totals[label, "cases"] > enough:
            found.append(f"{topic} unless it is {taken[0]:,} (see --size)")
        elif len(taken) > 2:
            step, longest = math.gcd(*taken), max(taken)
            if sum(count for value, count in counts.items() if int(value) % step) >= ENOUGH:
                found.append(f"{topic} unless it is a multiple of {step} (see --multiple-of)")
            if sum(count for value, count in counts.items() if int(value) > 2 * longest) >= 2 * ENOUGH:
                found.append(f"{topic} above {longest:,} (see --size)")
    return found
