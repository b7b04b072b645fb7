"""An elementwise sum, and a chain of small kernels."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cuda.tile as ct
import torch
from contest import Contender, Work, launcher


def tile_add(x: Any, y: Any, z: Any, width: ct.Constant[int]) -> None:
    place = (ct.bid(0),)
    ct.store(z, place, ct.load(x, place, (width,)) + ct.load(y, place, (width,)))


def tile_step(x: Any, y: Any, width: ct.Constant[int]) -> None:
    ct.grid_dependency_control_launch_dependents()
    ct.grid_dependency_control_wait()
    place = (ct.bid(0),)
    ct.store(y, place, ct.load(x, place, (width,)) + 1.0)


def add(count: int) -> Work:
    x, y, z = (torch.randn(count, device="cuda") for _ in range(3))
    tiled = launcher(ct.kernel(tile_add), count // 1024, x, y, z, 1024)
    contenders: list[Contender] = [
        ("torch", "", partial(torch.add, x, y, out=z)),
        ("cutile-python", "1024", tiled),
    ]
    return z, x + y, contenders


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
    "pdl-chain": partial(chain, 1 << 16, 200),
}
