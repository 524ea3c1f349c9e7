"""Compares ten architectures from transformers, in small configurations. None should give a finding."""

import argparse
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
TEXT = SMALL | {"vocab_size": 99}
DECODER = TEXT | {"num_key_value_heads": 2, "head_dim": 8, "pad_token_id": 0}
IDS = (
    "{'input_ids': torch.randint(99, (2, 11)), 'attention_mask': (torch.arange(11) < torch.tensor([[11], [7]])).long()}"
)
PIXELS = "{'pixel_values': torch.randn(2, 3, 16, 16)}"
ARCHITECTURES = {
    "bert": (TEXT, IDS),
    "roberta": (TEXT, IDS),
    "distilbert": ({"vocab_size": 99, "dim": 32, "n_layers": 2, "n_heads": 4, "hidden_dim": 48}, IDS),
    "gpt2": ({"vocab_size": 99, "n_embd": 32, "n_layer": 2, "n_head": 4}, IDS),
    "gpt_neox": (TEXT, IDS),
    "llama": (DECODER, IDS),
    "mistral": (DECODER | {"sliding_window": 6}, IDS),
    "qwen3": (DECODER, IDS),
    "gemma": (DECODER, IDS),
    "vit": (SMALL | {"image_size": 16, "patch_size": 4}, PIXELS),
}
PAIR = """
import torch
from transformers import AutoConfig, AutoModel

def built(attention):
    torch.manual_seed(0)
    return AutoModel.from_config(AutoConfig.for_model({name!r}, **{config!r}), attn_implementation=attention).eval()

reference, kernel = built("eager"), built("sdpa")

def example():
    return {example}
"""
WAYS = {"sdpa": [], "torch:compile": ["--on", "torch:compile"], "onnxruntime": ["--on", "onnxruntime"]}


def compared(name: str, way: str, options: argparse.Namespace) -> str:
    config, example = ARCHITECTURES[name]
    folder = Path(options.keep or tempfile.mkdtemp(), f"{name}-{way.replace(':', '-')}")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "pair.py").write_text(PAIR.format(name=name, config=config, example=example))
    flags = ["--budget", options.budget, "--seed", options.seed, "--jobs", "1", "--json", "report.json", *WAYS[way]]
    command = [sys.executable, "-m", "difffuzz", "compare", "pair.py", *flags]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    (folder / "output.txt").write_text(done.stderr + done.stdout)
    if not (folder / "report.json").exists():
        return f"{name:11} {way:14} exit {done.returncode}: see {folder}"
    report = json.loads((folder / "report.json").read_text())
    cases = sum(each["cases"] for each in report["backends"])
    return f"{name:11} {way:14} {report['verdict']:13} {cases:5} cases  {' '.join(report['reasons'])}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=ARCHITECTURES, action="append")
    parser.add_argument("--way", choices=WAYS, action="append")
    parser.add_argument("--budget", default="60s")
    parser.add_argument("--seed", default="1")
    parser.add_argument("--keep", help="the folder for each run's pair, corpus and output")
    options = parser.parse_args()
    runs = [(name, way) for way in options.way or WAYS for name in options.only or ARCHITECTURES]
    with ThreadPoolExecutor(2) as pool:
        for line in pool.map(lambda run: compared(*run, options), runs):
            print(line, flush=True)


if __name__ == "__main__":
    main()
