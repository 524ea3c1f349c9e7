"""JUnit XML: a test for each entry, and one for each operator and backend that showed no finding."""

from xml.etree import ElementTree

from difffuzz.reports.digest import Digest
from difffuzz.reports.finding import explain, grouped, headline, printable, refusal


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
