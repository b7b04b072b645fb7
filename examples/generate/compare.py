"""Compares the example's logits and greedy tokens with those of transformers in float32.

Usage: python compare.py PROGRAM MODEL [--random]

With --random it takes only MODEL's shape and tokenizer, and makes up the weights.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

PROMPTS = ["The capital of France is", "Once upon a time, in a small village by the sea,"]
STEPS = 8
# The example computes in bfloat16, so it may be this many times as far off as transformers is then.
SLACK = 1.5
# The share of the logits' deviation within which two are a near tie.
TIE = 0.05


def compare(program: str, name: str, folder: Path, is_random: bool) -> None:
    if is_random:
        torch.manual_seed(0)
        AutoModelForCausalLM.from_config(
            AutoConfig.from_pretrained(name)
        ).bfloat16().save_pretrained(folder)
        AutoTokenizer.from_pretrained(name).save_pretrained(folder)
        name = str(folder)
    log = folder / "logits.json"
    subprocess.run([program, name, *PROMPTS, "-n", str(STEPS), "--logits", log], check=True)
    models = [
        AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
        for dtype in (torch.float32, torch.bfloat16)
    ]
    errors, agreed = [], 0
    for step in map(json.loads, log.read_text().splitlines()):
        for text, ours in zip(
            step["texts"], torch.tensor(step["logits"]).chunk(len(PROMPTS)), strict=True
        ):
            with torch.no_grad():
                theirs, rounded = (model(torch.tensor([text])).logits[0, -1] for model in models)
            errors.append([((it - theirs).norm() / theirs.norm()).item() for it in (ours, rounded)])
            agreed += int(ours.argmax() == theirs.argmax())
            if theirs.max() - theirs[ours.argmax()] > TIE * theirs.std():
                sys.exit(f"the token after {text} differs, and it is no near tie")
    own, usual = map(max, zip(*errors, strict=True))
    print(f"{agreed} of {len(errors)} tokens agree; the logits differ by {own:.2%} at most")
    print(f"those of transformers in bfloat16 differ by {usual:.2%}")
    sys.exit(own > SLACK * usual)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        compare(sys.argv[1], sys.argv[2], Path(scratch), "--random" in sys.argv)
