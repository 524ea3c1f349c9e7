"""Ids that a release gave stay the same, as users' accepted entries depend on them."""

import itertools
from pathlib import Path

import pytest

from difffuzz.findings.corpus import SHIPPED, open_corpus
from difffuzz.findings.identity import policy_id
from difffuzz.findings.stored import restore
from difffuzz.operators.catalogue import BUILT_IN
from difffuzz.subject import subject_of
from difffuzz.subjects.opinfo import causes
from difffuzz.triage.causes import Cause
from tests.conftest import FIXTURE

VARIANTS = [
    "".join(words)
    for n in range(8)
    for words in itertools.product((" regressed", " worse", " another cause"), repeat=n)
]
OPINFO_CAUSES = {each.words: each for each in vars(causes).values() if isinstance(each, Cause)}


def possible_ids(entry):
    """Yield the id that an entry would get, and those that a release gave it if accepted entries held that one."""
    case = restore(entry.case, BUILT_IN)
    if entry.status == "policy":
        yield policy_id(entry.discrepancy.policy, entry.backend)
    elif entry.case.subject == "opinfo":
        identity = causes.identity_of(entry.backend, case, entry.discrepancy, [OPINFO_CAUSES[w] for w in entry.why])
        yield from (identity._replace(variant=identity.variant + " another" * count).id for count in range(5))
    else:
        identity = subject_of(case).identity(entry.backend, case, entry.discrepancy)
        yield from (identity._replace(variant=each).id for each in VARIANTS)


def test_every_released_id_is_shipped_and_follows_from_its_entry():
    released = Path(__file__).with_name("ids.txt").read_text().split()
    assert len(set(released)) == 1171
    shipped = open_corpus(SHIPPED).entries
    entries = (*(shipped[key] for key in released), *open_corpus(FIXTURE).entries.values())
    assert [entry.id for entry in entries if entry.id not in possible_ids(entry)] == []


@pytest.mark.parametrize(
    ("file", "kernel", "found"),
    [
        ("in_numpy.py", "kernel", {}),
        ("in_numpy.py", "drops_the_tail", {"in_numpy-float-6d93f8": "size"}),
        ("in_numpy.py", "ignores_strides", {"in_numpy-float-48e312": "layout"}),
        ("in_numpy.py", "rounds_to_half", {"in_numpy-float-2ce197": "unknown", "in_numpy-float-5913bd": "like-tf32"}),
        ("in_numpy.py", "clips", {"in_numpy-float-327a52": "values"}),
        ("in_numpy.py", "changes_its_input", {"in_numpy-float-0d0fc1": "changed-input"}),
        ("in_numpy.py", "remembers", {"in_numpy-float-ab039b": "cached"}),
        ("in_numpy.py", "crashes", {"in_numpy-float-b82589": "size"}),
        ("in_torch.py", "halves_a_gradient", {"in_torch-float-88a21c": "gradient"}),
        ("in_torch.py", "leaves_a_column", {"in_torch-float-cc2be2": "never-written"}),
    ],
)
@pytest.mark.slow
def test_a_pairs_fault_gets_the_id_that_it_got_in_the_release(compare, file, kernel, found):
    _, report = compare(file, "--kernel", kernel, cases=150 if "numpy" in file else 100)
    given = {each["id"]: each["cause"] for each in report["findings"]}  # More may lie outside those entries' scopes.
    assert found.items() <= given.items() and bool(given) == bool(found)
