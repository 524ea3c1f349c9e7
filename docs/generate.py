"""Writes the generated parts of the docs.

python docs/generate.py                  findings.md, from the shipped corpus and the policy table
python docs/generate.py SWEEP.json ...   the table in accuracy.md
"""

import json
import sys
from pathlib import Path

from difffuzz.findings.corpus import shipped
from difffuzz.oracle.policies import DOCUMENTED
from difffuzz.reports.finding import subject
from difffuzz.reports.markdown import table, text

DOCS = Path(__file__).parent
TABLE = "## Worst error in ULP\n"


def findings_page():
    groups = {}
    for entry in sorted(shipped().values(), key=lambda entry: entry.rank):
        groups.setdefault(entry.group, []).append(entry)
    parts = [
        "# Known upstream bugs",
        f"These {len(groups)} root causes, in {len(shipped())} entries of [`corpus/`](../corpus), ship with difffuzz,\n"
        "so a run reports them as known. The triage is model-labelled: most causes are inferred from behaviour, not\n"
        "from the kernels' source. All were seen on x86-64 CPUs. Some need AVX-512, or its BF16\n"
        "extension. In a checkout, `difffuzz show ID --script` prints a reproducer.\n"
        "`python docs/generate.py` writes this page.",
    ]
    for framework in ("numpy", "torch", "jax"):
        own = [entries for entries in groups.values() if entries[0].backend.startswith(framework)]
        rows = [
            (
                first.severity,
                ", ".join(dict.fromkeys(subject(each) for each in (first, *rest))),
                first.backend,
                first.note,
                first.id + (f" and {len(rest)} more" if rest else ""),
            )
            for first, *rest in own
        ]
        versions = ", ".join(sorted({entries[0].answers[0].version for entries in own}))
        parts += [
            f"## {framework} {text(versions)}",
            table(("severity", "operators", "backend", "what is wrong", "entry"), rows),
        ]
    rows = [(each.name, each.backend, each.behaviour, each.source) for each in DOCUMENTED]
    return "\n\n".join([*parts, "## Policies", table(("policy", "backend", "behaviour", "source"), rows)]) + "\n"


def accuracy_table(paths):
    results = [row for path in paths for row in json.loads(Path(path).read_text())["results"] if row["inputs"]]
    cells = {(row["op"], row["dtype"], row["backend"]): row for row in results}
    columns = list(dict.fromkeys((row["dtype"], row["backend"]) for row in results))

    def cell(row):
        return f"{row['max_ulp']:.3g}{' †' * bool(row['over_budget'])}" if row else ""

    rows = (
        [op, *(cell(cells.get((op, *column))) for column in columns)] for op in sorted({row["op"] for row in results})
    )
    return table(("operator", *(f"{dtype} {backend}" for dtype, backend in columns)), rows)


if __name__ == "__main__":
    if sys.argv[1:]:
        page = DOCS / "accuracy.md"
        page.write_text(f"{page.read_text().partition(TABLE)[0]}{TABLE}\n{accuracy_table(sys.argv[1:])}\n")
    else:
        (DOCS / "findings.md").write_text(findings_page())
