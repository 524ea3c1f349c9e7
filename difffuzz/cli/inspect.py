"""The commands that ask one question and save nothing."""

import sys

import click

from difffuzz.cli import options
from difffuzz.cli.flags import Flags


@click.command(context_settings={"ignore_unknown_options": True})  # So that -1 is an operand.
@click.argument("op")
@click.argument("words", nargs=-1, metavar="OPERAND... [NAME=VALUE]...")
@options.shared(options.backends(), options.STRICT, options.JSON)
def check(flags: Flags, op: str, words: tuple[str, ...]) -> None:
    """Judge one call, such as: check add 'int8:[127]' 1

    An operand is a number, DTYPE:[VALUES], DTYPE:VALUE for a 0-d array, or a .npy file. gradient=1 judges the
    derivative instead, transforms=jvp,vmap judges the call under those, and an OP such as square+sum is a chain.
    """
    from difffuzz.campaign import check as checking
    from difffuzz.campaign.verdict import of_check
    from difffuzz.operators.operands import build_case, parse_arguments
    from difffuzz.reports.call import check_json, check_text
    from difffuzz.reports.finding import printable

    flags.project = checking.project()
    operands, params = parse_arguments(words)
    keywords = {name: params.pop(name) for name in ("out", "gradient", "cotangent", "transforms") if name in params}
    case = build_case(op, operands, params, **keywords, catalogue=flags.project.catalogue)
    specs = flags.focus.including(flags.specs)
    result = checking.check_case(case, specs)
    started = {each.label: each.spec for each in checking.shared_lab().open(specs)[0]}
    named = flags.focus.labels(started) if flags.focus or specs else set()
    verdict = of_check(result, named, flags.is_strict)
    report = check_json(result) | verdict.as_json() if flags.json_path else {}  # It spells out every element.
    flags.emit(f"{check_text(result)}\n\n{printable(str(verdict))}", report)
    sys.exit(verdict.exit_code)


@click.command()
@options.shared(options.backends(), options.JSON)
@click.option("--promotion", is_flag=True, help="Show the dtype pairs that the backends promote differently.")
def backends(flags: Flags, promotion: bool) -> None:
    """Show what can run here, and why not otherwise."""
    from difffuzz.backends.spec import BUILT_IN, installed_adapters, parse
    from difffuzz.reports.finding import printable, table

    if promotion:
        _show_promotion(flags)
        return
    others = () if flags.backends else map(parse, (*BUILT_IN, *installed_adapters()))
    with flags.project.lab() as lab:
        ready, absent = lab.probe(list(dict.fromkeys([*others, *flags.specs])))
    rows = [{"name": b.label, "available": True, "version": b.traits.version, "device": b.traits.device} for b in ready]
    rows += [{"name": name, "available": False, "reason": why} for name, why in absent.items()]
    lines = [(r["name"], r.get("version", "-"), r.get("device") or f"not available: {r['reason']}") for r in rows]
    flags.emit(printable(table(lines)), {"version": 1, "backends": rows})
    sys.exit(2 if flags.backends and absent else 0)


def _show_promotion(flags: Flags) -> None:
    from difffuzz.backends.survey import promotions
    from difffuzz.reports.finding import table

    with flags.project.lab() as lab:
        ready, _ = lab.open(flags.specs)
        pairs = {pair: row for pair, row in promotions(ready).items() if len(set(row) - {"-"}) > 1}
    labels = [backend.label for backend in ready]
    text = table([("add", *labels), *((" + ".join(pair), *row) for pair, row in pairs.items())])
    found = [{"operands": pair, "results": dict(zip(labels, row))} for pair, row in pairs.items()]
    flags.emit(text, {"version": 1, "promotion": found})


@click.command()
@options.names("--op", "patterns", help="Operators, families or globs, comma-separated. Default: all.")
@options.shared(options.backends(), options.JSON)
def ops(flags: Flags, patterns: tuple[str, ...]) -> None:
    """List the operators, and which backends have each."""
    from difffuzz.backends.survey import support
    from difffuzz.case.dtypes import CLASSES
    from difffuzz.operators.catalogue import CHAIN, select
    from difffuzz.reports.finding import table

    project, specs = flags.project, flags.specs
    chosen = [project.catalogue[name] for name in select(patterns, project.catalogue) if name != CHAIN]
    with project.lab() as lab:
        ready, _ = lab.open(specs)
    offered = {op: {backend.label: support(backend, op) for backend in ready} for op in chosen}
    heading = ("operator", "family", "dtypes", "gradients", *(backend.label for backend in ready))
    lines, rows = [], []
    for op, row in offered.items():
        classes = " ".join(dict.fromkeys(CLASSES[dtype] for dtype in op.takes))
        lines.append((op.name, op.family, classes, op.derivatives or "-", *row.values()))
        record = {"name": op.name, "family": op.family, "aliases": op.aliases, "dtypes": op.takes}
        rows.append(record | {"parameters": dict(op.params), "gradients": op.derivatives, "backends": row})
    flags.emit(table([heading, *lines]), {"version": 1, "ops": rows})
