"""A damaged or edited entry is refused by name, and does no harm."""

import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from difffuzz.campaign.replay import replay_on
from difffuzz.errors import InputError
from difffuzz.findings.codec import decode
from difffuzz.findings.corpus import read
from difffuzz.findings.stored import restore
from difffuzz.operators.catalogue import BUILT_IN
from tests.conftest import FIXTURE

ENTRY = json.loads(next(FIXTURE.glob("add-*.json")).read_text())


def changed(*path, to):
    entry = json.loads(json.dumps(ENTRY))
    place = entry
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = to
    return json.dumps(entry)


VIEW = ("case", "calls", 0, "args", 0)
DAMAGE = {
    "truncated": (json.dumps(ENTRY)[:200], "truncated"),
    "newer": (changed("format", to=99), "format 99"),
    "outside": (changed(*VIEW, "offset", to=5), "outside its buffer"),
    "backwards": (changed(*VIEW, to={"buffer": 0, "shape": [2], "strides": [-1]}), "outside its buffer"),
    "huge-view": (changed(*VIEW, to={"buffer": 0, "shape": [10**6] * 2, "strides": [0, 0]}), "elements"),
    "huge-buffer": (changed("case", "buffers", 0, "values", to="1*99999999999"), "elements"),
    "bad-number": (changed("case", "buffers", 0, "values", to="one"), "one"),
    "code": (changed("case", "calls", 0, "op", to="__import__('os')"), "unknown operator"),
    "escape": (changed("id", to="../escape"), "plain name"),
    "relabelled": (changed("rate", to=0.5), "says format 1"),
    "no-pair": (changed("case", "pair", to={"file": "catalogue"}), "describes no pair"),
    "nested": ("[" * 100_000, ""),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_entry_is_refused_by_name_in_little_memory(tmp_path, name):
    content, reason = DAMAGE[name]
    (tmp_path / f"{name}.json").write_text(content)
    tracemalloc.start()
    with pytest.raises(InputError, match=f"{name}.json: .*{reason}"):
        read(tmp_path / f"{name}.json")
    assert tracemalloc.get_traced_memory()[1] < 2**22
    tracemalloc.stop()


def test_a_call_with_a_huge_result_is_refused_before_it_runs(pool, backend):
    tall, wide = ({"buffer": n, "shape": shape, "strides": [0, 0]} for n, shape in enumerate(([10**5, 1], [1, 10**5])))
    for op in ("add", "matmul"):
        entry = decode(changed("case", "calls", 0, to={"op": op, "args": [tall, wide]}))
        replayed = replay_on(pool, entry, backend("numpy"))
        assert replayed.damaged and "elements" in replayed.detail


def test_a_damaged_entry_stops_no_other_and_is_never_overwritten(cli, corpus):
    path = corpus / f"{ENTRY['id']}.json"
    path.write_text("{")
    done = cli("replay", "-b", "numpy")
    assert (done.returncode, path.name in done.stderr, "Traceback" in done.stderr) == (2, True, False)
    assert done.stdout.count(" numpy") == len(list(corpus.iterdir())) - 1
    words = ("run", "-b", "numpy", "--op", "add", "--dtype", "int8", "--max-cases", 600, "--seed", 1)
    assert ENTRY["id"] in cli(*words, faults="saturate").stdout
    assert path.read_text() == "{"


def test_an_entry_never_chooses_what_runs(cli, corpus, tmp_path):
    (tmp_path / "trap.py").write_text("open('sprung', 'w')")
    for backend in ("trap.py", "array-api:trap", f"numpy@{tmp_path}/trap.py"):
        (corpus / f"{ENTRY['id']}.json").write_text(changed("backend", to=backend))
        assert cli.report("replay", ENTRY["id"], codes=[3])[1]["entries"][0]["result"] == "skipped"
        assert cli("show", ENTRY["id"], "--script").returncode == 2
    assert not (tmp_path / "sprung").exists()


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-3, 3) | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
)


def paths(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from paths(value[key], (*path, key))


@settings(max_examples=500)
@given(st.sampled_from([*paths(ENTRY)][1:]), JSON)
def test_the_decoder_gives_a_usable_entry_or_a_value_error(path, value):
    try:
        entry = decode(changed(*path, to=value))
    except ValueError:
        return
    case = restore(entry.case, BUILT_IN)
    assert all(case.read(view).shape == (1, *view.shape) for view in case.views)
    assert entry.rank
