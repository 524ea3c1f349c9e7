"""The Markdown report."""

from difffuzz.reports import markdown


def test_a_link_in_markdown_keeps_its_fragment():
    link = "https://example.org/a_b.html#c"
    assert markdown.text(f"# see {link}") == f"&#35; see {link}"
