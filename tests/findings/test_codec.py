"""An entry is written in the oldest format that holds it, and its tags become fields again."""

import json
from dataclasses import replace

import msgspec
import pytest

from difffuzz.findings.codec import ADDED_IN, NEWEST, decode, encode, format_for
from difffuzz.findings.corpus import open_corpus
from difffuzz.findings.schema import StoredCall, StoredCase
from difffuzz.oracle.discrepancy import ON_THE_EXAMPLE, USABLE_PROCESS, Discrepancy
from tests.conftest import FROZEN
from tests.released import format1

ENTRIES = open_corpus(FROZEN).entries
PLAIN, PAIR, MAPPED = (ENTRIES[key] for key in ("add-integer-9a0768", "in_numpy-float-6d93f8", "argmax-float-0e0f20"))
CHAIN = (PLAIN.case.calls[0], StoredCall("negative", (0,)))


def with_case(**changes):
    return replace(PLAIN, case=msgspec.structs.replace(PLAIN.case, **changes))


NEEDS = {
    "nothing": (1, PLAIN),
    "a chain": (1, with_case(calls=CHAIN)),
    "64 earlier calls": (1, with_case(earlier=(PLAIN.case,) * 64)),
    "65 earlier calls": (2, with_case(earlier=(PLAIN.case,) * 65)),
    "rate": (2, replace(PLAIN, rate=0.5)),
    "times": (2, with_case(earlier=(with_case(times=3).case,))),
    "pair": (3, replace(PAIR, why=())),
    "why": (3, PAIR),
    "transforms": (4, MAPPED),
    "an earlier call's transforms": (4, with_case(earlier=(MAPPED.case,))),
    "returns": (5, with_case(calls=CHAIN, returns=(0,))),
    "constants": (5, with_case(constants=True)),
    "outside": (5, ENTRIES["multiply-float-9fa271"]),
    "threads": (6, with_case(threads=3)),
    "stage": (6, with_case(stage="aot_eager")),
    "contexts": (6, with_case(contexts=("no_grad",))),
    "model": (6, replace(PAIR, case=msgspec.structs.replace(PAIR.case, model={"module": True}))),
    "kernel": (6, replace(PAIR, case=msgspec.structs.replace(PAIR.case, kernel={"configuration": 2}))),
    "a chain that writes": (5, with_case(calls=(msgspec.structs.replace(CHAIN[0], form="inplace"), CHAIN[1]))),
}


@pytest.mark.parametrize("need", NEEDS)
def test_an_entry_is_written_in_the_oldest_format_that_holds_it(need):
    version, entry = NEEDS[need]
    fields = json.loads(text := encode(entry))
    assert fields["format"] == format_for(entry) == version and decode(text) == entry
    later = {name for name, added in ADDED_IN.items() if added > version}
    assert not any(later & set(each) for each in (fields, fields["case"], *fields["case"]["earlier"]))


def test_each_field_that_format_1_lacks_has_its_format_and_is_tested():
    ours = {*StoredCase.__struct_fields__, *vars(PLAIN)}
    first = {*format1.Case.__struct_fields__, *format1.Entry.__struct_fields__}
    assert ours - first - {"extent", "scope", "where", "releases"} == set(ADDED_IN) <= set(NEEDS)


def test_words_for_people_need_no_newer_format():
    assert "extent" not in json.loads(encode(replace(PLAIN, extent=())))
    entry = replace(PLAIN, extent=("On all inputs.",))
    assert format_for(entry) == 1 and decode(encode(entry)) == entry


@pytest.mark.parametrize("version", [0, NEWEST + 1])
def test_an_unknown_format_is_refused(version):
    with pytest.raises(ValueError, match=f"it has format {version}"):
        decode(json.dumps(json.loads(encode(PLAIN)) | {"format": version}))


@pytest.mark.parametrize(
    ("failure", "tag"),
    [
        (Discrepancy("value", dtype="int8", want="1", inconsistent=True), ("exact", "twin")),
        (
            Discrepancy("error", want=USABLE_PROCESS, poisons=True),
            ("want", "a result, or an error that leaves the process usable"),
        ),
        (Discrepancy("error", want=ON_THE_EXAMPLE, on_example=True), ("want", "a result, as the input is the example")),
        (Discrepancy("memory", side_effect="changed-input"), ("want", "changed-input")),
        (Discrepancy("memory", dtype="int8", want="7"), ("want", "7")),  # A stray write, which has no tag.
    ],
)
def test_a_fact_is_stored_as_its_tag_and_read_as_a_field(failure, tag):
    text = encode(replace(PLAIN, discrepancy=failure))
    stored = json.loads(text)["discrepancy"]
    assert tag in stored.items() and set(stored) == set(format1.Discrepancy.__struct_fields__)
    assert decode(text).discrepancy == failure


def test_a_stage_is_stored_in_the_backends_name():
    entry = replace(PLAIN, answers=(replace(PLAIN.answers[0], backend="torch:compile", stage="inductor"),))
    (stored,) = json.loads(encode(entry))["answers"]
    assert stored["backend"] == "torch:compile up to inductor" and "stage" not in stored
    assert decode(encode(entry)) == entry


def test_a_file_cannot_claim_that_its_failure_is_known():
    fields = json.loads(encode(replace(PLAIN, discrepancy=replace(PLAIN.discrepancy, known="an id"))))
    assert "known" not in fields["discrepancy"]
    fields["discrepancy"]["known"] = "an id"
    assert not decode(json.dumps(fields)).discrepancy.known
