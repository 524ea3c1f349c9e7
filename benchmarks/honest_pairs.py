"""Runs `difffuzz compare` on each pair in the files of `pairs/`. All are meant to be correct, so read every finding."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PAIRS = Path(__file__).resolve().with_name("pairs")
FILE = """import torch, sys
sys.path.insert(0, {folder!r})
import {module}
torch.manual_seed(0)
reference, kernel, arguments = {module}.{name}()
def example():
    return arguments
"""


def verdict(module, name, options):
    folder = options.into / f"{module}-{name}"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.py").write_text(FILE.format(folder=str(PAIRS), module=module, name=name))
    flags = ["--overwrite", "cotangent"] if module == "liger" else []  # Its backward passes do that to save memory.
    flags += ["--budget", str(options.seconds * (4 if module == "compiled" else 1)), "--seed", options.seed, "-j", "1"]
    command = [sys.executable, "-m", "difffuzz", "compare", f"{name}.py", *flags, "--json", "-"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    (folder / "summary.txt").write_text(done.stderr)
    if done.returncode > 1:
        return False, done.stderr.strip().splitlines()[-1]
    report = json.loads(done.stdout)
    found = [f"{each['id']} {each['kind']} {each['why']}" for each in report["findings"]]
    counts = "{cases} cases, {skipped} skipped, {values:,} values, {undecided:,} undecided"
    return not done.returncode, "; ".join([counts.format(**report["backends"][0]), *found])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of files or pairs; default: all")
    parser.add_argument("--seconds", type=float, default=20, help="for each pair, and four times that if it compiles")
    parser.add_argument("--seed", default="1")
    parser.add_argument("--into", type=Path, default=Path(tempfile.mkdtemp()), help="gets each pair's corpus")
    options = parser.parse_args()
    found = [
        (f.stem, name)
        for f in sorted(PAIRS.glob("*.py"))
        for name in re.findall(r"^def (\w+)\(\)", f.read_text(), re.M)
    ]
    pairs = [each for each in found if not options.names or set(each) & set(options.names)]
    quiet = 0
    with ThreadPoolExecutor(2) as pool:
        for pair, (passed, words) in zip(pairs, pool.map(lambda each: verdict(*each, options), pairs)):
            quiet += passed
            print("quiet" if passed else "ALARM", *pair, words, flush=True)
    print(f"{quiet} of {len(pairs)} pairs are quiet. Their corpora are in {options.into}.")


if __name__ == "__main__":
    main()
