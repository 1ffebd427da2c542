"""The libraries' int8 kernels, on one of the default model's matrices."""

import argparse

import torch

from benchmarks.contenders.harness import best_seconds
from benchmarks.machine import processor
from benchmarks.processes import run_contender
from benchmarks.trivia import table
from ptrue.models.local.int8.kernels import Fbgemm, OneDnn
from ptrue.models.local.int8.rounding import round_activations, round_weights
from ptrue.models.local.narrow_layers import PackedLinear

SHAPE, ROWS = (8192, 2048), (1, 16, 240)


@torch.inference_mode()
def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    others = run_contender("runtimes", "runtimes", {"shape": SHAPE, "rows": ROWS})
    weights = round_weights([matrix := torch.randn(SHAPE)])
    kernels = {
        "FBGEMM, float32": PackedLinear(matrix.half(), None, torch.float32),
        "FBGEMM": Fbgemm(weights),
        "oneDNN": OneDnn(weights),
        "torch._int_mm, which torchao calls": lambda x: torch._int_mm(x.char(), weights.whole.T),
    }
    batches = [round_activations(torch.randn(count, SHAPE[1]))[0] for count in ROWS]
    ours = {name: [best_seconds(one, rows) for rows in batches] for name, one in kernels.items()}
    lines = [
        [name, *(f"{2e-9 * n * matrix.numel() / x:.0f}" for n, x in zip(ROWS, own, strict=True))]
        for name, own in (ours | others).items()
    ]
    print(processor())
    table(["Billion operations a second", *(f"Rows: {count}" for count in ROWS)], lines)


if __name__ == "__main__":
    main()
