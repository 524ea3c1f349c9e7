"""The Markdown report."""

import re

import numpy as np

from difffuzz.campaign.check import case_of
from difffuzz.case.notation import notation
from difffuzz.oracle.discrepancy import Discrepancy
from difffuzz.reports import markdown
from difffuzz.reports.finding import measure


def test_a_link_in_markdown_keeps_its_fragment():
    link = "https://example.org/a_b.html#c"
    assert markdown.text(f"# see {link}") == f"&#35; see {link}"


def test_a_report_has_a_plain_title_and_says_how_the_bug_fares_here(cli, corpus):
    shown = [cli("show", "add-integer-9a0768", "--markdown", faults=faults).stdout for faults in ("saturate", "")]
    assert re.match(r"# numpy: add\(.+\) returns 127 in int8, not -66\n", shown[0])
    assert f"It reproduces here, with numpy {np.__version__}" in shown[0] and "simd_extensions" in shown[0]
    assert "It does not reproduce here" in shown[1]


def test_an_error_beside_zero_is_not_counted_in_ulp():
    failure = Discrepancy("value", got="-2.0", want="0.0", ulps=1.4e45, bound=0.5, rms=1e300, wrong=1, total=2)
    assert measure(failure) == "1 of 2 elements are wrong; shown is []; -2.0, where 0 is right"


def test_a_call_shows_the_size_that_a_library_requires():
    assert notation(case_of("interpolate_nearest", [np.ones((1, 1, 1), "float32")])).endswith("scale_factor=2.0)")
