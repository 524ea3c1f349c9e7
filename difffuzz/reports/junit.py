"""JUnit XML: a test for the verdict, for each entry, and for each operator and backend that showed no finding."""

from xml.etree import ElementTree

from difffuzz.reports.digest import Digest
from difffuzz.reports.finding import explain, grouped, headline, printable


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
    if whole := digest.verdict:
        outcome = {"pass": "", "fail": "failure", "inconclusive": "error"}[whole.ending]
        add("difffuzz", "verdict", outcome, " ".join(whole.reasons))
    for cells in grouped(digest.data.get("coverage", ()), lambda row: (row["backend"], row["op"])):
        if not any(row.get("finding") for row in cells):
            verdict = "" if any(row.get("values") for row in cells) else "skipped"
            add(cells[0]["backend"], cells[0]["op"], verdict, "no case was judged")
    tags = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    suite.attrib |= {name: str(len(suite.findall(tag))) for name, tag in tags.items()}
    suites = ElementTree.Element("testsuites")
    suites.append(suite)
    ElementTree.indent(suites)
    return ElementTree.tostring(suites, encoding="unicode", xml_declaration=True)
