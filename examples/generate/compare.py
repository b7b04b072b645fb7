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
# The example computes in bfloat16.
TOLERANCE = 0.05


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
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    errors, agreed = [], 0
    for step in map(json.loads, log.read_text().splitlines()):
        for text, ours in zip(
            step["texts"], torch.tensor(step["logits"]).chunk(len(PROMPTS)), strict=True
        ):
            with torch.no_grad():
                theirs = model(torch.tensor([text])).logits[0, -1]
            errors.append(((ours - theirs).norm() / theirs.norm()).item())
            agreed += int(ours.argmax() == theirs.argmax())
            if theirs.max() - theirs[ours.argmax()] > TOLERANCE * theirs.std():
                sys.exit(f"the token after {text} differs, and it is no near tie")
    print(f"{agreed} of {len(errors)} tokens agree; the logits differ by {max(errors):.2%} at most")
    sys.exit(max(errors) > TOLERANCE)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        compare(sys.argv[1], sys.argv[2], Path(scratch), "--random" in sys.argv)
