"""How long the shipped entries' scripts are, and whether each fails for the reason that it states.

python benchmarks/scripts.py [ID ...]
"""

import importlib
import os
import signal
import statistics
import sys
import warnings

from difffuzz.backends.spec import parse
from difffuzz.config.settings import Project
from difffuzz.findings.corpus import shipped
from difffuzz.reports.script import script_of

MOST_LINES, MOST_BYTES = 12, 4096
PATIENCE = 1  # Seconds before a call counts as hanging.


def ending(text):
    """Run a script, and say how it ended. It runs in a fork, as importing the frameworks again takes far longer."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        for stream in 1, 2:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        signal.alarm(120)
        try:
            exec(text.replace("later(10,", f"later({PATIENCE},"), {"__name__": "script"})
            os.write(writer, b"passes")
        except BaseException as error:
            os.write(writer, f"{type(error).__name__}: {error}"[:300].encode())
        os._exit(0)
    os.close(writer)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    with open(reader) as said:
        return said.read() or ("hang" if code == 1 else "crash")


def is_as_stated(entry, ended):
    if entry.kind == "error":
        return ended.partition(":")[0] == entry.discrepancy.got.partition(":")[0]
    return ended == entry.kind if entry.kind in ("crash", "hang") else ended.startswith("AssertionError")


def main(*names):
    entries = [each for each in shipped().values() if not names or each.id.startswith(names)]
    entries = [each for each in entries if not parse(each.backend).device]  # A fork could not use one.
    with Project().lab() as lab:
        texts = {each.id: script_of(each, lab, ()) for each in entries}
    lines = [sum(bool(line) and line[0] != "#" for line in text.splitlines()) for text in texts.values()]
    short = sum(count <= MOST_LINES for count in lines) / len(lines)
    print(f"{len(lines)} scripts; median {statistics.median(lines)} lines; {short:.0%} have at most {MOST_LINES}")
    print(f"over {MOST_BYTES} bytes:", [key for key, text in texts.items() if len(text) > MOST_BYTES], flush=True)
    warnings.simplefilter("ignore")
    for module in "torch", "torch._inductor.compile_fx", "torch.nn.functional", "jax.scipy.special", "scipy.special":
        importlib.import_module(module)
    endings = ((each, ending(texts[each.id])) for each in entries)
    wrong = [print(each.id, ended, flush=True) for each, ended in endings if not is_as_stated(each, ended)]
    print(f"{len(entries) - len(wrong)} fail as stated, and {len(wrong)} do not")


if __name__ == "__main__":
    main(*sys.argv[1:])
