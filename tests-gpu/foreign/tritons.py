"""Triton and Gluon kernels as people write them, for Triton to compile and the simulator to run."""

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper


@triton.jit
def softmax(x, y, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * n + at, at < n, -float("inf")).to(tl.float32)
    powers = tl.exp(row - tl.max(row))
    tl.store(y + tl.program_id(0) * n + at, powers / tl.sum(powers), at < n)


@triton.jit
def layer_norm_backward(x, dw, locks, n, BLOCK: tl.constexpr):
    at, group = tl.arange(0, BLOCK), tl.program_id(0) % 2
    row = tl.load(x + tl.program_id(0) * n + at, at < n, 0.0)
    centred = tl.where(at < n, row - tl.sum(row) / n, 0.0)
    scaled = centred * tl.rsqrt(tl.sum(centred * centred) / n + 1e-5)
    while tl.atomic_cas(locks + group, 0, 1) == 1:
        pass
    tl.store(dw + group * n + at, tl.load(dw + group * n + at, at < n) + scaled, at < n)
    tl.debug_barrier()
    tl.atomic_xchg(locks + group, 0)


@triton.jit
def reductions(x, y, places, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows, columns = tl.arange(0, ROWS), tl.arange(0, COLUMNS)
    at = rows[:, None] * COLUMNS + columns
    tile = tl.load(x + at)
    mixed = tile - tl.max(tile, 0)[None, :] + tl.sum(tile, 1)[:, None] + tl.min(tile)
    tl.store(y + at, tl.cumsum(mixed, 0) + tl.cumsum(tile, 1, reverse=True))
    tl.store(places + rows, tl.argmax(tile, 1))


@triton.jit
def sort_and_count(x, y, bins, N: tl.constexpr):
    at = tl.arange(0, N)
    keys = tl.load(x + at)
    tl.store(y + at, tl.gather(tl.sort(keys), (at * 7) % N, 0) + tl.flip(keys, 0))
    tl.atomic_add(bins + tl.arange(0, 32), tl.histogram(keys & 31, 32))


@triton.jit
def transpose_with_dropout(x, y, m, n, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    at = rows[:, None] * n + columns
    tile = tl.load(x + at, (rows[:, None] < m) & (columns < n))
    kept = tl.where(tl.rand(7, at) > 0.3, tile, 0.0)
    tl.store(y + columns[:, None] * m + rows, kept.T, (columns[:, None] < n) & (rows < m))


@triton.jit
def matmul(a, b, c, m, n, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, NT: tl.constexpr):
    rows, columns = tl.program_id(0) * M + tl.arange(0, M), tl.program_id(1) * N + tl.arange(0, N)
    acc = tl.zeros((M, N), c.dtype.element_ty)
    for step in range(tl.program_id(2), tl.cdiv(k, K), tl.num_programs(2)):
        depth = step * K + tl.arange(0, K)
        left = tl.load(a + rows[:, None] * k + depth, (rows[:, None] < m) & (depth < k), 0.0)
        at = depth[:, None] + columns * k if NT else depth[:, None] * n + columns
        right = tl.load(b + at, (depth[:, None] < k) & (columns < n), 0.0)
        acc = tl.dot(left.to(right.dtype), right, acc, out_dtype=acc.dtype)
    tl.atomic_add(c + rows[:, None] * n + columns, acc, (rows[:, None] < m) & (columns < n))


@triton.jit
def persistent(a, b, c, m, n, k, M: tl.constexpr, N: tl.constexpr, WS: tl.constexpr):
    left = tl.make_tensor_descriptor(a, [m, k], [k, 1], [M, 64])
    right = tl.make_tensor_descriptor(b, [n, k], [k, 1], [N, 64])
    result = tl.make_tensor_descriptor(c, [m, n], [n, 1], [M, N])
    across = tl.cdiv(n, N)
    tiles = tl.cdiv(m, M) * across
    for tile in tl.range(
        tl.program_id(0), tiles, tl.num_programs(0), flatten=not WS, warp_specialize=WS
    ):
        row, column = tile // across * M, tile % across * N
        acc = tl.zeros((M, N), tl.float32)
        for at in range(0, k, 64):
            acc = tl.dot(left.load([row, at]), right.load([column, at]).T, acc)
        result.store([row, column], acc.to(tl.float16))


@triton.jit
def described(a, b, c, k, M: tl.constexpr, N: tl.constexpr):
    row, column = tl.program_id(0) * M, tl.program_id(1) * N
    acc = tl.zeros((M, N), tl.float32)
    for at in range(0, k, 64):
        acc = tl.dot(a.load([row, at]), b.load([at, column]), acc)
    c.store([row, column], acc.to(tl.float16))


@triton.jit
def attention(q, k, v, out, n, M: tl.constexpr, N: tl.constexpr, TMA: tl.constexpr):
    rows, dims = tl.program_id(0) * M + tl.arange(0, M), tl.arange(0, 64)
    query = tl.load(q + rows[:, None] * 64 + dims, rows[:, None] < n, 0.0)
    if TMA:
        keys = tl.make_tensor_descriptor(k, [n, 64], [64, 1], [N, 64])
        values = tl.make_tensor_descriptor(v, [n, 64], [64, 1], [N, 64])
    top, total = tl.full((M,), -1e30, tl.float32), tl.zeros((M,), tl.float32)
    acc = tl.zeros((M, 64), tl.float32)
    for start in range(0, tl.minimum(n, (tl.program_id(0) + 1) * M), N):
        columns = start + tl.arange(0, N)
        if TMA:
            key, value = keys.load([start, 0]), values.load([start, 0])
        else:
            key = tl.load(k + columns[:, None] * 64 + dims, columns[:, None] < n, 0.0)
            value = tl.load(v + columns[:, None] * 64 + dims, columns[:, None] < n, 0.0)
        scores = tl.where(rows[:, None] >= columns, tl.dot(query, key.T) * 0.18, -1e30)
        highest = tl.maximum(top, tl.max(scores, 1))
        powers, scale = tl.exp2(scores - highest[:, None]), tl.exp2(top - highest)
        acc = tl.dot(powers.to(value.dtype), value, acc * scale[:, None])
        top, total = highest, total * scale + tl.sum(powers, 1)
    tl.store(out + rows[:, None] * 64 + dims, acc / total[:, None], rows[:, None] < n)


@triton.jit
def attention_backward(q, k, grad, dq, dk, n):
    at, dims = tl.arange(0, 64), tl.arange(0, 64)
    own = (tl.program_id(0) * 64 + at)[:, None] * 64 + dims
    key, acc = tl.load(k + own), tl.zeros((64, 64), tl.float32)
    for start in range(0, n, 64):
        rows = (start + at)[:, None] * 64 + dims
        query = tl.load(q + rows)
        scores = tl.sigmoid(tl.dot(key, query.T)) * tl.dot(key, tl.load(grad + rows).T)
        acc = tl.dot(scores.to(tl.float16), query, acc)
        tl.atomic_add(dq + rows, tl.dot(scores.to(tl.float16).T, key), sem="relaxed")
    tl.store(dk + own, acc)


@gluon.jit
def produce(a, b, lefts, rights, full, empty, k):
    for step in range(k // 64):
        stage = step % 2
        hopper.mbarrier.wait(empty.index(stage), step // 2 % 2 ^ 1)
        hopper.mbarrier.expect(full.index(stage), a.block_type.nbytes + b.block_type.nbytes)
        hopper.tma.async_copy_global_to_shared(
            a, [0, step * 64], full.index(stage), lefts.index(stage)
        )
        hopper.tma.async_copy_global_to_shared(
            b, [step * 64, 0], full.index(stage), rights.index(stage)
        )


@gluon.jit
def consume(c, lefts, rights, full, empty, k):
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 16])
    acc = gl.zeros((64, 64), gl.float32, layout)
    for step in range(k // 64):
        stage = step % 2
        hopper.mbarrier.wait(full.index(stage), step // 2 % 2)
        acc = hopper.warpgroup_mma(lefts.index(stage), rights.index(stage), acc)
        hopper.mbarrier.arrive(empty.index(stage))
    rows = gl.arange(0, 64, gl.SliceLayout(1, layout))
    columns = gl.arange(0, 64, gl.SliceLayout(0, layout))
    gl.store(c + rows[:, None] * 64 + columns[None, :], acc)


@gluon.jit
def specialised(a, b, c, k):
    lefts = gl.allocate_shared_memory(gl.float16, [2, 64, 64], a.layout)
    rights = gl.allocate_shared_memory(gl.float16, [2, 64, 64], b.layout)
    full = gl.allocate_shared_memory(gl.int64, [2, 1], hopper.mbarrier.MBarrierLayout())
    empty = gl.allocate_shared_memory(gl.int64, [2, 1], hopper.mbarrier.MBarrierLayout())
    for stage in gl.static_range(2):
        hopper.mbarrier.init(full.index(stage), count=1)
        hopper.mbarrier.init(empty.index(stage), count=1)
    gl.warp_specialize(
        [
            (consume, (c, lefts, rights, full, empty, k)),
            (produce, (a, b, lefts, rights, full, empty, k)),
        ],
        [1],
        [24],
    )


@triton.jit
def described_sum(x, y, k):
    acc = tl.zeros((64, 64), tl.float32)
    for at in tl.range(0, k, 64, num_stages=3):
        acc += x.load([0, at])
    y.atomic_add([0, 0], acc.to(tl.float16))


@triton.jit
def thin_product(a, b, c, k):
    left = tl.make_tensor_descriptor(a, [16, k], [k, 1], [16, 64])
    acc = tl.zeros((16, 64), tl.float32)
    for at in range(0, k, 64):
        acc = tl.dot(left.load([0, at]), b.load([at, 0]), acc)
    tl.store(c + tl.arange(0, 16)[:, None] * 64 + tl.arange(0, 64), acc)


@triton.jit
def scaled_product(a, b, c, k):
    acc = tl.zeros((64, 64), tl.float32)
    for at in range(0, k, 64):
        acc = tl.dot(a.load([0, at]) * 2, b.load([at, 0]), acc)
    c.store([0, 0], acc.to(tl.float16))


@triton.jit
def exact_product(a, b, c, k):
    at, acc = tl.arange(0, 32), tl.zeros((32, 32), tl.float32)
    for start in range(0, k, 32):
        left = tl.load(a + at[:, None] * k + start + at)
        acc = tl.dot(
            left, tl.load(b + (start + at[:, None]) * 32 + at), acc, input_precision="ieee"
        )
    tl.store(c + at[:, None] * 32 + at, acc)
