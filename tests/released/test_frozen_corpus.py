"""`corpus/` holds entries of each format and subject, byte for byte as commit 6cb10ef has or writes them."""

import json
import shutil
from dataclasses import replace

import pytest

from difffuzz.findings.codec import decode, encode
from difffuzz.findings.stored import restore, store
from difffuzz.operators.catalogue import BUILT_IN
from tests.conftest import FROZEN, PAIRS
from tests.e2e.faulty_negative import KERNEL

# Each entry's format and subject, and the backend and planted faults with which that commit replays it.
ENTRIES = {
    "add-integer-9a0768": (1, "catalogue", "numpy", "saturate"),
    "negative-integer-12032f": (2, "catalogue", "mine.py", "saturate"),
    "in_numpy-float-6d93f8": (3, "pair", "in_numpy.py:kernel=drops_the_tail", ""),
    "in_numpy-float-0d0fc1": (3, "pair", "in_numpy.py:kernel=changes_its_input", ""),  # A side effect.
    "in_torch-float-88a21c": (3, "pair", "in_torch.py:kernel=halves_a_gradient", ""),  # A gradient.
    "fft-ihfft2-float-611447": (3, "opinfo", "torch", ""),
    "roll-float-1f43cf": (4, "opinfo", "torch", ""),
    "argmax-float-0e0f20": (4, "catalogue", "torch", ""),
    "multiply-float-9fa271": (5, "catalogue", "torch:compile", ""),
}


@pytest.mark.parametrize("path", sorted(FROZEN.iterdir()), ids=lambda path: path.stem)
def test_an_entry_is_written_back_byte_for_byte(path):
    text = path.read_text("utf-8")
    entry = decode(text)
    assert (json.loads(text)["format"], entry.case.subject) == ENTRIES[entry.id][:2]
    assert encode(entry) == text
    assert encode(replace(entry, case=store(restore(entry.case, BUILT_IN)))) == text


@pytest.mark.parametrize(
    "key", [pytest.param(key, marks=pytest.mark.slow) if "torch" in ENTRIES[key][2] else key for key in ENTRIES]
)
def test_an_entry_still_reproduces(cli, tmp_path, key):
    _, _, backend, faults = ENTRIES[key]
    shutil.copytree(FROZEN, tmp_path / "corpus")
    shutil.copytree(PAIRS, tmp_path, dirs_exist_ok=True)
    (tmp_path / "mine.py").write_text(KERNEL.format(when="len(calls) > 200", fault="return x + 1"))
    _, report = cli.report("replay", key, "-b", backend, faults=faults)
    assert [(each["id"], each["result"]) for each in report["entries"]] == [(key, "reproduces")]
