"""Attention."""

import math
from functools import partial
from typing import Any

import torch
import triton
import triton.language as tl
from plain import Kernel, Problem, normal
from triton.language import constexpr, tensor

FEATURES = 128
WIDTH = constexpr(FEATURES)
LOG2_E = constexpr(math.log2(math.e))


@triton.jit
def places(rows: tensor) -> tensor:
    return rows[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]


@triton.jit
def online(top: tensor, total: tensor, acc: tensor, scores: tensor, values: tensor) -> Any:
    greatest = tl.maximum(top, tl.max(scores, 1))
    weights, decay = tl.exp2(scores - greatest[:, None]), tl.exp2(top - greatest)
    acc = tl.dot(weights.to(values.dtype), values, acc * decay[:, None])
    return greatest, total * decay + tl.sum(weights, 1), acc


@triton.jit
def attention(
    out: tensor,
    q: tensor,
    k: tensor,
    v: tensor,
    scale: tensor,
    length: constexpr,
    is_causal: constexpr,
    window: constexpr,
    bm: constexpr,
    bn: constexpr,
) -> None:
    first, base = tl.program_id(0) * bm, tl.program_id(1) * length
    rows = first + tl.arange(0, bm)
    queries = tl.load(q + places(base + rows))
    top, total = tl.full((bm,), -1e30, tl.float32), tl.zeros((bm,), tl.float32)
    acc = tl.zeros((bm, WIDTH), tl.float32)
    start = 0 if window is None else tl.maximum(first - window + 1, 0) // bn
    for j in range(start, tl.cdiv(first + bm if is_causal else length, bn)):
        columns = j * bn + tl.arange(0, bn)
        scores = tl.dot(queries, tl.load(k + places(base + columns)).T) * (scale * LOG2_E)
        if is_causal:
            seen = columns[None, :] <= rows[:, None]
            if window is not None:
                seen &= columns[None, :] > rows[:, None] - window
            scores = tl.where(seen, scores, -math.inf)
        top, total, acc = online(top, total, acc, scores, tl.load(v + places(base + columns)))
    tl.store(out + places(base + rows), acc / total[:, None])


def forward(is_causal: bool, window: int | None, heads: int = 16, length: int = 4096) -> Problem:
    q, k, v, out = (normal(heads, length, FEATURES) for _ in range(4))
    scale = FEATURES**-0.5

    def expected() -> list[torch.Tensor]:
        seen = q.new_ones(length, length, dtype=torch.bool)
        seen = seen.tril().triu(1 - (window or length)) if is_causal else seen
        scores = (q.float() @ k.float().mT * scale).masked_fill_(~seen, -math.inf)
        return [scores.softmax(2) @ v.float()]

    def run(bm: int, bn: int, **options: int) -> None:
        launch = attention[length // bm, heads]
        launch(out, q, k, v, scale, length, is_causal, window, bm, bn, **options)

    return Problem([out], expected, run)


@triton.jit
def attention_dkdv(
    dk: tensor,
    dv: tensor,
    q: tensor,
    k: tensor,
    v: tensor,
    dout: tensor,
    lse: tensor,
    delta: tensor,
    scale: tensor,
    length: constexpr,
    is_causal: constexpr,
    bm: constexpr,
    bn: constexpr,
) -> None:
    first, base = tl.program_id(0) * bn, tl.program_id(1) * length
    columns = base + first + tl.arange(0, bn)
    keys, values = tl.load(k + places(columns)), tl.load(v + places(columns))
    key_acc, value_acc = tl.zeros((bn, WIDTH), tl.float32), tl.zeros((bn, WIDTH), tl.float32)
    for i in range(first // bm if is_causal else 0, length // bm):
        rows = base + i * bm + tl.arange(0, bm)
        queries, slopes = tl.load(q + places(rows)), tl.load(dout + places(rows))
        scores = tl.dot(keys, queries.T) * (scale * LOG2_E)
        weights = tl.exp2(scores - tl.load(lse + rows)[None, :])
        if is_causal:
            weights = tl.where(columns[:, None] <= rows[None, :], weights, 0.0)
        value_acc = tl.dot(weights.to(keys.dtype), slopes, value_acc)
        dscores = weights * (tl.dot(values, slopes.T) - tl.load(delta + rows)[None, :])
        key_acc = tl.dot(dscores.to(keys.dtype), queries, key_acc)
    tl.store(dk + places(columns), key_acc * scale)
    tl.store(dv + places(columns), value_acc)


@triton.jit
def attention_dq(
    dq: tensor,
    q: tensor,
    k: tensor,
    v: tensor,
    dout: tensor,
    lse: tensor,
    delta: tensor,
    scale: tensor,
    length: constexpr,
    bm: constexpr,
    bn: constexpr,
) -> None:
    base = tl.program_id(1) * length
    rows = base + tl.program_id(0) * bm + tl.arange(0, bm)
    queries, slopes = tl.load(q + places(rows)), tl.load(dout + places(rows))
    logarithms, deltas = tl.load(lse + rows)[:, None], tl.load(delta + rows)[:, None]
    acc = tl.zeros((bm, WIDTH), tl.float32)
    for j in range(length // bn):
        columns = base + j * bn + tl.arange(0, bn)
        keys, values = tl.load(k + places(columns)), tl.load(v + places(columns))
        weights = tl.exp2(tl.dot(queries, keys.T) * (scale * LOG2_E) - logarithms)
        dscores = weights * (tl.dot(slopes, values.T) - deltas)
        acc = tl.dot(dscores.to(keys.dtype), keys, acc)
    tl.store(dq + places(rows), acc * scale)


def backward(by_keys: bool, is_causal: bool, heads: int = 16, length: int = 4096) -> Problem:
    q, k, v, dout, dq, dk, dv = (normal(heads, length, FEATURES) for _ in range(7))
    lse, delta = (normal(heads, length, dtype=torch.float32) for _ in range(2))
    scale = 0.5 * FEATURES**-0.5
    inputs = (q, k, v, dout, lse, delta, scale, length)

    def expected() -> list[torch.Tensor]:
        weights = (q.float() @ k.float().mT * scale - lse[..., None] * math.log(2)).exp_()
        weights = weights.tril_() if is_causal else weights
        dscores = (dout.float() @ v.float().mT - delta[..., None]).mul_(weights).mul_(scale)
        if by_keys:
            return [dscores.mT @ q.float(), weights.mT @ dout.float()]
        return [dscores @ k.float()]

    def run(bm: int, bn: int, **options: int) -> None:
        if by_keys:
            attention_dkdv[length // bn, heads](dk, dv, *inputs, is_causal, bm, bn, **options)
        else:
            attention_dq[length // bm, heads](dq, *inputs, bm, bn, **options)

    return Problem([dk, dv] if by_keys else [dq], expected, run)


@triton.jit
def paged_decode(
    out: tensor,
    q: tensor,
    k: tensor,
    v: tensor,
    table: tensor,
    lengths: tensor,
    scale: tensor,
    heads: constexpr,
    group: constexpr,
    most: constexpr,
    page_size: constexpr,
    bm: constexpr,
) -> None:
    head, sequence = tl.program_id(0), tl.program_id(1)
    rows, along = tl.arange(0, bm), tl.arange(0, page_size)
    own, is_query = places((sequence * heads + head) * group + rows), rows[:, None] < group
    queries, length = tl.load(q + own, is_query, 0.0), tl.load(lengths + sequence)
    top, total = tl.full((bm,), -1e30, tl.float32), tl.zeros((bm,), tl.float32)
    acc = tl.zeros((bm, WIDTH), tl.float32)
    for j in range(tl.cdiv(length, page_size)):
        page = places((tl.load(table + sequence * most + j) * heads + head) * page_size + along)
        scores = tl.dot(queries, tl.load(k + page).T) * (scale * LOG2_E)
        scores = tl.where(j * page_size + along[None, :] < length, scores, -math.inf)
        top, total, acc = online(top, total, acc, scores, tl.load(v + page))
    tl.store(out + own, acc / total[:, None], is_query)


def paged(page_size: int, sequences: int = 128, longest: int = 1024) -> Problem:
    heads, group, most, scale = 8, 8, longest // page_size, FEATURES**-0.5
    q, out = (normal(sequences, heads, group, FEATURES) for _ in range(2))
    k, v = (normal(sequences * most, heads, page_size, FEATURES) for _ in range(2))
    table = torch.randperm(sequences * most, device=q.device).int().view(sequences, most)
    lengths = longest - torch.arange(sequences, device=q.device).int() * 67 % (longest // 2)

    def expected() -> list[torch.Tensor]:
        keys, values = (it[table].transpose(1, 2).flatten(2, 3).float() for it in (k, v))
        unseen = torch.arange(longest, device=q.device) >= lengths.view(-1, 1, 1, 1)
        return [(q.float() @ keys.mT * scale).masked_fill_(unseen, -math.inf).softmax(3) @ values]

    def run(bm: int, **options: int) -> None:
        launch = paged_decode[heads, sequences]
        launch(out, q, k, v, table, lengths, scale, heads, group, most, page_size, bm, **options)

    return Problem([out], expected, run)


FORWARD = [(128, 64), (128, 128), (64, 64)]
BY_KEYS = [(64, 64), (64, 128), (32, 128)]
pipelined = partial(Kernel, stages=(2, 3))

KERNELS = {
    "attention": pipelined(partial(forward, False, None), FORWARD),
    "attention-causal": pipelined(partial(forward, True, None), FORWARD),
    "attention-windowed": pipelined(partial(forward, True, 1024), FORWARD),
    "attention-dkdv": pipelined(partial(backward, True, False), BY_KEYS),
    "attention-dkdv-causal": pipelined(partial(backward, True, True), BY_KEYS),
    "attention-dq": pipelined(partial(backward, False, False), [(64, 64), (128, 64)]),
    "paged-decode-16": Kernel(partial(paged, 16), [(16,)], (1, 2, 4), (3, 5)),
    "paged-decode-64": Kernel(partial(paged, 64), [(16,)], (2, 4), (2, 3, 5)),
}
