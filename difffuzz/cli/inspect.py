"""The commands that ask one question and save nothing."""

import sys

import click

from difffuzz.cli import options


@click.command(context_settings={"ignore_unknown_options": True})  # So that -1 is an operand.
@click.argument("op")
@click.argument("words", nargs=-1, metavar="OPERAND... [NAME=VALUE]...")
@options.backend_option
@options.strict_option
@options.json_option
def check(
    op: str, words: tuple[str, ...], backends: tuple[str, ...], strict: bool | None, json_path: str | None
) -> None:
    """Judge one call, such as: check add 'int8:[127]' 1

    An operand is a number, DTYPE:[VALUES], DTYPE:VALUE for a 0-d array, or a .npy file. gradient=1 judges the
    derivative instead, transforms=jvp,vmap judges the call under those, and an OP such as square+sum is a chain.
    """
    from difffuzz.campaign import check as checking
    from difffuzz.operators.operands import build_case, parse_arguments
    from difffuzz.reports.call import check_json, check_text

    project = checking.project()
    strict = project.settings.strict if strict is None else strict
    operands, params = parse_arguments(words)
    keywords = {name: params.pop(name) for name in ("out", "gradient", "cotangent", "transforms") if name in params}
    result = checking.check_case(
        build_case(op, operands, params, **keywords, catalogue=project.catalogue), project.specs(backends)
    )
    options.emit(check_text(result), check_json(result), json_path)
    if not result.outputs and not result.findings:
        options.complain(["no backend took this call"])
        sys.exit(2)
    sys.exit(int(any(each.status == "open" for each in result.findings) or (strict and bool(result.policies))))


@click.command()
@options.backend_option
@click.option("--promotion", is_flag=True, help="Show the dtype pairs that the backends promote differently.")
@options.json_option
def backends(backends: tuple[str, ...], promotion: bool, json_path: str | None) -> None:
    """Show what can run here, and why not otherwise."""
    from difffuzz.backends.spec import BUILT_IN, installed_adapters, parse
    from difffuzz.backends.survey import promotions
    from difffuzz.config import settings
    from difffuzz.reports.finding import printable, table

    project = settings.load()
    specs = project.specs(backends)
    with project.lab() as pool:
        if promotion:
            ready, _ = pool.open(specs)
            labels = [backend.label for backend in ready]
            pairs = {pair: row for pair, row in promotions(ready).items() if len(set(row) - {"-"}) > 1}
            text = table([("add", *labels), *((" + ".join(pair), *row) for pair, row in pairs.items())])
            found = [{"operands": pair, "results": dict(zip(labels, row))} for pair, row in pairs.items()]
            options.emit(text, {"version": 1, "promotion": found}, json_path)
            return
        ready, absent = pool.probe(
            list(dict.fromkeys([*map(parse, () if backends else (*BUILT_IN, *installed_adapters())), *specs]))
        )
    rows = [{"name": b.label, "available": True, "version": b.traits.version, "device": b.traits.device} for b in ready]
    rows += [{"name": name, "available": False, "reason": why} for name, why in absent.items()]
    lines = [(r["name"], r.get("version", "-"), r.get("device") or f"not available: {r['reason']}") for r in rows]
    options.emit(printable(table(lines)), {"version": 1, "backends": rows}, json_path)
    sys.exit(2 if backends and absent else 0)


@click.command()
@options.names("--op", "patterns", help="Operators, families or globs, comma-separated. Default: all.")
@options.backend_option
@options.json_option
def ops(patterns: tuple[str, ...], backends: tuple[str, ...], json_path: str | None) -> None:
    """List the operators, and which backends have each."""
    from difffuzz.backends.survey import support
    from difffuzz.case.dtypes import CLASSES
    from difffuzz.config import settings
    from difffuzz.operators.catalogue import CHAIN, select
    from difffuzz.reports.finding import table

    project = settings.load()
    specs = project.specs(backends)
    chosen = [project.catalogue[name] for name in select(patterns, project.catalogue) if name != CHAIN]
    with project.lab() as pool:
        ready, _ = pool.open(specs)
    offered = {op: {backend.label: support(backend, op) for backend in ready} for op in chosen}
    heading = ("operator", "family", "dtypes", "gradients", *(backend.label for backend in ready))
    lines, rows = [], []
    for op, row in offered.items():
        classes = " ".join(dict.fromkeys(CLASSES[dtype] for dtype in op.takes))
        lines.append((op.name, op.family, classes, op.derivatives or "-", *row.values()))
        record = {"name": op.name, "family": op.family, "aliases": op.aliases, "dtypes": op.takes}
        rows.append(record | {"parameters": dict(op.params), "gradients": op.derivatives, "backends": row})
    options.emit(table([heading, *lines]), {"version": 1, "ops": rows}, json_path)
