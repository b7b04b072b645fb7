"""Runs the peers for gpu-bench, which sends one request a line and reads one JSON line back.

`prepare WORK` makes and checks that work's contenders, and lists them as [who, setting].
`time INDEX WARM_UP SAMPLES FLUSH_BYTES` gives one contender's samples in milliseconds.
"""

import json
import math
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cuda.tile as ct
import torch

Contender = tuple[str, str, Callable[[], Any]]
Work = tuple[torch.Tensor, torch.Tensor, list[Contender]]

# Tile rows, tile columns, occupancy, cluster size and worker warps.
GEMM_SETTINGS = [
    (128, 128, 2, 1, 4),
    (128, 256, 1, 1, 4),
    (128, 256, 1, 1, 8),
    (256, 128, 1, 1, 8),
    (256, 256, 1, 2, 8),
]


def tile_add(x: Any, y: Any, z: Any, width: ct.Constant[int]) -> None:
    place = (ct.bid(0),)
    ct.store(z, place, ct.load(x, place, (width,)) + ct.load(y, place, (width,)))


def tile_gemm(a: Any, b: Any, c: Any, bm: ct.Constant[int], bn: ct.Constant[int]) -> None:
    band = 8 * ct.cdiv(c.shape[1], bn)
    i = ct.bid(0) // band * 8 + ct.bid(0) % 8
    j = ct.bid(0) % band // 8
    acc = ct.full((bm, bn), 0, dtype=ct.float32)
    for k in range(ct.cdiv(a.shape[1], 64)):
        acc = ct.mma(ct.load(a, (i, k), (bm, 64)), ct.load(b, (k, j), (64, bn)), acc)
    ct.store(c, (i, j), acc.astype(c.dtype))


def tile_step(x: Any, y: Any, width: ct.Constant[int]) -> None:
    ct.grid_dependency_control_launch_dependents()
    ct.grid_dependency_control_wait()
    place = (ct.bid(0),)
    ct.store(y, place, ct.load(x, place, (width,)) + 1.0)


def launcher(kernel: Any, blocks: int, *args: Any) -> Callable[[], Any]:
    return partial(ct.launch, torch.cuda.current_stream(), (blocks,), kernel, args)


def add(count: int) -> Work:
    x, y, z = (torch.randn(count, device="cuda") for _ in range(3))
    tiled = launcher(ct.kernel(tile_add), count // 1024, x, y, z, 1024)
    contenders: list[Contender] = [
        ("torch", "", partial(torch.add, x, y, out=z)),
        ("cutile-python", "1024", tiled),
    ]
    return z, x + y, contenders


def gemm(size: int) -> Work:
    a, b, c = (torch.randn(size, size, device="cuda", dtype=torch.bfloat16) for _ in range(3))
    contenders: list[Contender] = [("cublas", "", partial(torch.mm, a, b, out=c))]
    for bm, bn, occupancy, cluster, warps in GEMM_SETTINGS:
        kernel = ct.kernel(occupancy=occupancy, num_ctas=cluster, num_worker_warps=warps)(tile_gemm)
        setting = f"{bm}x{bn}x64, occupancy {occupancy}, cluster {cluster}, {warps} warps"
        run = launcher(kernel, (size // bm) * (size // bn), a, b, c, bm, bn)
        contenders.append(("cutile-python", setting, run))
    return c, a.float() @ b.float(), contenders


def chain(count: int, steps: int) -> Work:
    """Graphs that add 1 at each step. The first step reads `start`, so each replay is alike."""
    start = torch.arange(count, device="cuda").remainder(16).float()
    x, y = torch.empty_like(start), torch.empty_like(start)
    kernel, grid = ct.kernel(tile_step), (count // 1024,)
    ct.launch(torch.cuda.current_stream(), grid, kernel, (start, y, 1024))
    contenders: list[Contender] = []
    for who, overlap in (("cutile-python", True), ("cutile-python-no-pdl", False)):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            stream = torch.cuda.current_stream()
            for step in range(steps):
                args = (y, x, 1024) if step % 2 else (x if step else start, y, 1024)
                ct.launch(stream, grid, kernel, args, programmatic_dependent_launch=overlap)
        contenders.append((who, "", partial(replay, graph, kernel, start, x, y)))
    return x, start + steps, contenders


def replay(graph: torch.cuda.CUDAGraph, *_kept_alive: object) -> None:
    graph.replay()


WORKS: dict[str, Callable[[], Work]] = {
    "add-f32": partial(add, 1 << 28),
    "gemm-bf16-4096": partial(gemm, 4096),
    "gemm-bf16-8192": partial(gemm, 8192),
    "pdl-chain": partial(chain, 1 << 16, 200),
}


def prepare(work: str) -> list[Contender]:
    output, expected, contenders = WORKS[work]()
    for who, setting, run in contenders:
        output.fill_(math.nan)
        run()
        error = ((output.float() - expected).norm() / expected.norm()).item()
        if not error < 5e-3:
            sys.exit(f"{work} by {who} {setting} has a relative error of {error}")
    return contenders


def sample(run: Callable[[], Any], warm_up: int, count: int, flush_bytes: int) -> list[float]:
    flush = torch.empty(flush_bytes // 4, device="cuda", dtype=torch.int32)
    pairs = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(count)]
    for start, end in pairs[:1] * warm_up + pairs:
        flush.zero_()
        start.record()
        run()
        end.record()
    torch.cuda.synchronize()
    return [start.elapsed_time(end) for start, end in pairs]


def replies() -> Iterator[object]:
    contenders: list[Contender] = []
    for line in sys.stdin:
        verb, *words = line.split()
        if verb == "prepare":
            contenders = prepare(words[0])
            yield [contender[:2] for contender in contenders]
        else:
            index, warm_up, count, flush_bytes = map(int, words)
            yield sample(contenders[index][2], warm_up, count, flush_bytes)


if __name__ == "__main__":
    for reply in replies():
        print(json.dumps(reply), flush=True)
