"""JUnit XML: a test for each entry, and one for each operator and backend that showed no finding."""

from collections import Counter
from xml.etree import ElementTree

from difffuzz.reports.digest import Digest
from difffuzz.reports.finding import explain, headline, printable, refusal


def junit(digest: Digest) -> str:
    suite = ElementTree.Element("testsuite", name="difffuzz", time=f"{digest.data.get('seconds', 0):.2f}")

    def add(group: str, name: str, verdict: str = "", message: str = "", body: str = "") -> None:
        test = ElementTree.SubElement(suite, "testcase", classname=printable(group), name=printable(name))
        if verdict:
            ElementTree.SubElement(test, verdict, message=printable(message)).text = body

    for entry, state, fails, detail in digest.rows:
        if fails:
            body = explain(entry, digest.policies, detail)
            add(entry.backend, entry.id, "failure", f"{state}: {headline(entry)}", body)
        else:
            verdict = "" if state == "fixed" else "skipped"
            add(entry.backend, entry.id, verdict, f"{state}: {entry.note or headline(entry)}")
    for row in digest.data.get("refusing", ()):
        add(row["backend"], f"{row['op'] or 'all operators'} gives results", "failure", refusal(row))
    coverage: dict[tuple[str, str], Counter[str]] = {}
    for row in digest.data.get("coverage", ()):
        coverage.setdefault((row["backend"], row["op"]), Counter()).update(
            {m: row.get(m, 0) for m in ("values", "finding")}
        )
    for (backend, op), counts in coverage.items():
        if not counts["finding"]:
            add(backend, op, "" if counts["values"] else "skipped", "no case was judged")
    for name, tag in (
        ("tests", "testcase"),
        ("failures", "*/failure"),
        ("errors", "*/error"),
        ("skipped", "*/skipped"),
    ):
        suite.set(name, str(len(suite.findall(tag))))
    suites = ElementTree.Element("testsuites")
    suites.append(suite)
    ElementTree.indent(suites)
    return ElementTree.tostring(suites, encoding="unicode", xml_declaration=True)
