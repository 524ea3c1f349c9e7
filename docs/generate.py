"""Write the generated parts of the docs.

python docs/generate.py                  the lists of known bugs, from the shipped corpus and the policy table
python docs/generate.py SWEEP.json ...   the table in accuracy.md
"""

import json
import sys
from pathlib import Path

from difffuzz.findings.corpus import shipped
from difffuzz.oracle.policies import DOCUMENTED
from difffuzz.reports.finding import what_failed
from difffuzz.reports.markdown import table, text

DOCS = Path(__file__).parent
TABLE = "## Worst error in ULP\n"


def groups_by_harm():
    groups = {}
    for entry in sorted(shipped().values(), key=lambda entry: entry.rank):
        groups.setdefault(entry.group, []).append(entry)
    return list(groups.values())


def by_framework(groups):
    for framework in ("numpy", "torch", "jax"):
        own = [entries for entries in groups if entries[0].backend.startswith(framework)]
        rows = [
            (
                first.severity,
                ", ".join(dict.fromkeys(what_failed(each) for each in (first, *rest))),
                first.backend,
                first.note,
                first.id + (f" and {len(rest)} more" if rest else ""),
            )
            for first, *rest in own
        ]
        versions = " and ".join(sorted({entries[0].answers[0].version for entries in own}))
        yield f"## {framework} {text(versions)}"
        yield table(("severity", "operators", "backend", "what is wrong", "entry"), rows)


def pages():
    """Return the text of each generated page, by its path from this folder."""
    groups = groups_by_harm()
    high = [group for group in groups if group[0].severity == "high"]
    milder = [group for group in groups if group[0].severity != "high"]
    head = [
        "# Known upstream bugs",
        f"{len(groups)} root causes, in {sum(map(len, groups))} entries of [`corpus/`](../corpus), ship with\n"
        f"difffuzz, so a run reports them as known. This page has the {len(high)} of\n"
        f"[high severity](corpus.md#severity), crashes first. [The other {len(milder)}](../corpus/README.md) are\n"
        "listed beside their entries. The triage is model-labelled: most causes are inferred from behaviour, not\n"
        "from the kernels' source. They were seen on x86-64 CPUs, where some need AVX-512 or its BF16\n"
        "extension, and on an NVIDIA H100. In a checkout, `difffuzz show ID --script` prints a reproducer.\n"
        "`python docs/generate.py` writes this page.",
    ]
    rows = [(each.name, each.backend, each.behaviour, each.source) for each in DOCUMENTED]
    policies = "## Policies", table(("policy", "backend", "behaviour", "source"), rows)
    tail = (
        "# Milder known bugs",
        "[The manual](../docs/findings.md) has those of high severity, and says how this list is made.",
    )
    return {
        "findings.md": "\n\n".join([*head, *by_framework(high), *policies]) + "\n",
        "../corpus/README.md": "\n\n".join([*tail, *by_framework(milder)]) + "\n",
    }


def accuracy_table(paths):
    results = [row for path in paths for row in json.loads(Path(path).read_text())["results"] if row["inputs"]]
    cells = {(row["op"], row["dtype"], row["backend"]): row for row in results}
    columns = list(dict.fromkeys((row["dtype"], row["backend"]) for row in results))

    def cell(row):
        if not row:
            return ""
        mark = " †" if row["over_budget"] else ""
        return f"{row['max_ulp']:.3g}{mark}"

    rows = (
        [op, *(cell(cells.get((op, *column))) for column in columns)] for op in sorted({row["op"] for row in results})
    )
    return table(("operator", *(f"{dtype} {backend}" for dtype, backend in columns)), rows)


if __name__ == "__main__":
    if sys.argv[1:]:
        page = DOCS / "accuracy.md"
        page.write_text(f"{page.read_text().partition(TABLE)[0]}{TABLE}\n{accuracy_table(sys.argv[1:])}\n")
    else:
        for name, page in pages().items():
            (DOCS / name).write_text(page)
