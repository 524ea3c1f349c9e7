"""Write the generated parts of the docs.

python docs/generate.py                  the lists of known bugs, from the shipped corpus and the policy table
python docs/generate.py SWEEP.json ...   the table in accuracy.md
"""

import json
import sys
from pathlib import Path

from difffuzz.findings.corpus import shipped
from difffuzz.findings.entry import release
from difffuzz.oracle.policies import DOCUMENTED
from difffuzz.reports.finding import what_failed
from difffuzz.reports.markdown import table

DOCS = Path(__file__).parent
TABLE = "## Worst error in ULP\n"


def groups_by_harm():
    groups = {}
    for entry in sorted(shipped().values(), key=lambda entry: entry.rank):
        groups.setdefault(entry.group, []).append(entry)
    return list(groups.values())


SECTIONS = (
    "Regressions that the newest release still has",
    "Older bugs that the newest release still has",
    "Not replayed on the newest release",
    "Fixed",
)


def section_and_releases(group):
    """Return a group's section, and its releases in words. It is fixed only if all of its bisected entries are."""
    ranged = [each for each in group if each.releases]
    still = [each for each in ranged if not each.is_fixed_in(each.releases.newest)]
    newest = max((each.releases.newest for each in still), key=release, default="")
    if not ranged or newest == group[0].answers[0].version.partition("+")[0]:  # Later ones refuse its call.
        return SECTIONS[2], group[0].answers[0].version
    oldest = min((each.releases for each in ranged), key=lambda each: release(each.first_bad))
    start = oldest.first_bad if oldest.last_good else f"{oldest.first_bad} or earlier"
    if not still:
        return SECTIONS[3], f"from {start}, fixed in {max((each.fixed_in for each in ranged), key=release)}"
    return SECTIONS[0 if oldest.last_good else 1], f"from {start}, still in {newest}"


def by_section(groups):
    for section in SECTIONS:
        rows = [
            (
                first.severity,
                ", ".join(dict.fromkeys(what_failed(each) for each in (first, *rest))),
                first.backend,
                releases,
                first.note,
                first.id + (f" and {len(rest)} more" if rest else ""),
            )
            for first, *rest in groups
            for own, releases in [section_and_releases([first, *rest])]
            if own == section
        ]
        if rows:
            yield f"## {section}"
            yield table(("severity", "operators", "backend", "releases", "what is wrong", "entry"), rows)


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
        "The releases come from [bisecting](regressions.md#bisect) each entry's case, on one x86-64 CPU and no GPU.\n"
        "`python docs/generate.py` writes this page.",
    ]
    rows = [(each.name, each.backend, each.behaviour, each.source) for each in DOCUMENTED]
    policies = "## Policies", table(("policy", "backend", "behaviour", "source"), rows)
    tail = (
        "# Milder known bugs",
        "[The manual](../docs/findings.md) has those of high severity, and says how this list is made.",
    )
    return {
        "findings.md": "\n\n".join([*head, *by_section(high), *policies]) + "\n",
        "../corpus/README.md": "\n\n".join([*tail, *by_section(milder)]) + "\n",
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
