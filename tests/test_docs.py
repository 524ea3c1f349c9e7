"""The manual agrees with the code, the examples and the shipped corpus."""

import re
import runpy

from difffuzz.findings.corpus import SHIPPED, open_corpus
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.reports.finding import explain
from tests.conftest import EXAMPLES, ROOT


def test_the_guide_shows_the_examples_as_they_are():
    pages = [EXAMPLES.parent / "docs" / f"{name}.md" for name in ("your-backend", "your-kernel", "pytest", "commands")]
    blocks = re.findall(r"(?s)```(?:python|toml)\n(.*?)```", "".join(page.read_text() for page in pages))
    files = [path.read_text() for path in EXAMPLES.glob("*.*")]
    assert len(blocks) == 5 and [block for block in blocks if not any(block in text for text in files)] == []


def test_the_page_of_known_bugs_is_current():
    docs = ROOT / "docs"
    for name, page in runpy.run_path(str(docs / "generate.py"))["pages"]().items():
        assert page == (docs / name).read_text()
    groups = {entry.group for entry in open_corpus(SHIPPED).entries.values()}
    assert f"[{len(groups)} root causes]" in (docs.parent / "README.md").read_text()
    assert f"{len(BUILT_IN)} operators" in (docs.parent / "README.md").read_text()


def test_the_readme_shows_a_shipped_finding_as_it_is_printed():
    shown = (ROOT / "README.md").read_text().split("```text\n")[-1].split("```")[0]
    assert explain(open_corpus(SHIPPED).entries["max-float-ff6b3e"], ()).startswith(shown)
