"""A torch.compile backend with eight planted faults, and how many of them a campaign finds.

python benchmarks/miscompiled.py [BUDGET [SEED]]

A fault counts as found if an entry reproduces with that fault alone, and not without any.
"""

import json
import operator
import os
import subprocess
import sys
import tempfile
from dataclasses import replace

import torch
import torch.nn.functional as F

from difffuzz.backends.loader import load_adapter
from difffuzz.backends.spec import parse

POINTWISE = (torch.add, torch.sub, torch.mul, torch.div, torch.neg, torch.abs, torch.exp, torch.tanh, torch.sin)


def made_by(node, *targets):
    return isinstance(node, torch.fx.Node) and node.target in targets


def dropped_mutation(node):
    if made_by(node, operator.imul) and made_by(node.args[0], operator.getitem):
        node.target = operator.mul


def reordered_write(node):
    """An assignment of a number goes before the last elementwise step that read its target."""
    if made_by(node, operator.setitem) and not isinstance(node.args[2], torch.fx.Node):
        readers = [each for each in node.args[0].users if made_by(each, *POINTWISE) and each < node]
        if readers:
            max(readers).prepend(node)


def without_its_tail(x, *args, **kwargs):
    if x.ndim and x.shape[-1] > 16 and x.shape[-1] % 8:
        x = torch.cat([x[..., :-1], torch.zeros_like(x[..., -1:])], -1)
    return torch.sum(x, *args, **kwargs)


def wrong_tail(node):
    if made_by(node, torch.sum) and made_by(node.args[0], *POINTWISE):
        node.target = without_its_tail


def lost_flip(node):
    for arg in node.args if made_by(node, torch.matmul) else ():
        if made_by(arg, torch.flip):
            node.replace_input_with(arg, arg.args[0])


def folded_padding(node):
    """A window pads with zeros, whatever it was asked to."""
    windows = F.avg_pool1d, F.avg_pool2d, F.max_pool1d, F.max_pool2d, F.conv1d, F.conv2d, "unfold"
    if made_by(node, *windows) and made_by(pad := node.args[0], F.pad, torch._C._nn.pad):
        pad.args = pad.args[:2]


def merged_casts(node):
    if made_by(node, "to") and made_by(first := node.args[0], "to"):
        node.replace_input_with(first, first.args[0])


def missed_dependence(node):
    scatters = torch.slice_scatter, torch.select_scatter, torch.scatter_add, torch.index_add, torch.index_fill
    if made_by(node, torch.gather, torch.index_select, operator.getitem) and made_by(node.args[0], *scatters):
        node.replace_input_with(node.args[0], node.args[0].args[0])


PASSES = [dropped_mutation, reordered_write, wrong_tail, lost_flip, folded_padding, merged_casts, missed_dependence]
FAULTS = ["stale_scalar", *(each.__name__ for each in PASSES)]
PLANTED = os.environ.get("MISCOMPILE", " ".join(FAULTS)).split()


def backend(module, inputs):
    for node in list(module.graph.nodes):
        for each in PASSES:
            if each.__name__ in PLANTED:
                each(node)
    module.recompile()
    return module.forward


def miscompiled(f):
    torch._dynamo.config.cache_size_limit = 100
    compiled, seen = torch.compile(f, backend=backend, fullgraph=True), {}

    def guarded(*args):
        """Its guard looks at shapes, and forgets Python's floats."""
        first = seen.setdefault(tuple(getattr(each, "shape", None) for each in args), args)
        return compiled(*(old if isinstance(new, float) else new for old, new in zip(first, args)))

    return guarded if "stale_scalar" in PLANTED else compiled


def adapter():
    base = load_adapter(parse("torch:compile"))
    return replace(base, name="torch:planted", wrap="miscompiled({function})", stages={}, compile_seconds=0.2)


def difffuzz(folder, faults, *words):
    command = [sys.executable, "-m", "difffuzz", *words, "-b", __file__, "--corpus", folder, "--json", "-"]
    environment = {**os.environ, "MISCOMPILE": " ".join(faults)}
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=False).stdout)


def main(budget="10m", seed="1"):
    def reproduced(*faults):
        entries = difffuzz(folder, faults, "replay", *found)["entries"]
        return {each["id"] for each in entries if each["result"] in ("reproduces", "changed")}

    with tempfile.TemporaryDirectory() as folder:
        findings = difffuzz(folder, FAULTS, "run", "--budget", budget, "--seed", seed, "-j1")["findings"]
        found = {each["id"]: each["found_after_s"] for each in findings if each["new"]}
        torchs_own = reproduced()
        for fault in FAULTS:
            ids = sorted(reproduced(fault) - torchs_own, key=found.get)
            print(f"found  {fault} after {found[ids[0]]:.0f} s: {', '.join(ids)}" if ids else f"MISSED {fault}")


if __name__ == "__main__":
    main(*sys.argv[1:])
