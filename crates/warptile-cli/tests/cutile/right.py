"""Kernels that must get no report, and give what NumPy does."""

import sys

import cuda.tile as ct
import ml_dtypes
import numpy as np
from harness import attempt, check, integers, main, normal, rng, run, zeros

ZERO, NEG_INF = ct.PaddingMode.ZERO, ct.PaddingMode.NEG_INF
Order = ct.MemoryOrder
# The test GPU has no FP4 and no block scales.
ON_CPU = sys.argv[2] == "cpu"


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def test_a_ragged_sum_needs_no_padding():
    def k(a, b, scale, out):
        x, y = ct.load(a, ct.bid(0), 64), ct.load(b, ct.bid(0), 64)
        ct.store(out, ct.bid(0), x * scale + ct.floor(y).astype(ct.int32) // 3 % 5)

    a, b = normal(1000), normal(1000) * 9
    check(k, 16, a, b, -1.5, zeros(1000), expected=a * -1.5 + np.floor(b) // 3 % 5)


def test_softmax():
    def padded(a, out):
        x = ct.load(a, (ct.bid(0), 0), (4, 128), padding_mode=NEG_INF)
        powers = ct.exp(x - ct.max(x, 1, keepdims=True))
        ct.store(out, (ct.bid(0), 0), powers / ct.sum(powers, 1, keepdims=True))

    def selected(a, out):
        x = ct.load(a, (ct.bid(0), 0), (4, 128))
        x = ct.where(ct.arange(128, dtype=ct.int32)[None, :] < a.shape[1], x, -1e30)
        powers = ct.exp(x - ct.max(x, 1, keepdims=True))
        ct.store(out, (ct.bid(0), 0), powers / ct.sum(powers, 1, keepdims=True))

    a = normal(37, 100)
    for k in padded, selected:
        check(k, 10, a, zeros(37, 100), expected=softmax(a))


def test_ragged_gemm():
    def k(a, b, out):
        acc = ct.zeros((32, 32), ct.float32)
        for step in range(ct.num_tiles(a, 1, (32, 32))):
            x = ct.load(a, (ct.bid(0), step), (32, 32), padding_mode=ZERO)
            y = ct.load(b, (ct.bid(1), step), (32, 32), padding_mode=ZERO)
            acc = ct.mma(x, ct.transpose(y), acc)
        ct.store(out, (ct.bid(0), ct.bid(1)), acc)

    for dtype in np.float32, np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn:
        a, b = normal(70, 90, dtype=dtype), normal(50, 90, dtype=dtype)
        expected = a.astype(np.float64) @ b.astype(np.float64).T
        check(k, "3,2", a, b, zeros(70, 50), expected=expected, tolerance=5e-3)


def test_rows_and_columns_beyond_the_edge_may_be_undefined():
    def k(a, b, out):
        x = ct.load(a, (ct.bid(0), 0), (16, 32))
        y = ct.load(b, (0, ct.bid(1)), (32, 16), order="F")
        ct.store(out, (ct.bid(0), ct.bid(1)), ct.mma(x, y, ct.zeros((16, 16), ct.int32)))

    a, b = integers(-128, 128, 20, 32), integers(-128, 128, 27, 32)
    out = zeros(20, 27, dtype=np.int32)
    check(k, "2,2", a.astype(np.int8), b.astype(np.int8), out, expected=a @ b.T)


def test_split_k_adds_atomically():
    def k(a, b, out):
        x = ct.load(a, (0, ct.bid(0)), (16, 16), padding_mode=ZERO).astype(ct.tfloat32)
        y = ct.load(b, (ct.bid(0), 0), (16, 16), padding_mode=ZERO).astype(ct.tfloat32)
        part = ct.mma(x, y, ct.zeros((16, 16), ct.float32))
        out.tiled_view((16, 16)).atomic_store_add((0, 0), part)

    a, b = normal(10, 70), normal(70, 12)
    check(k, 5, a, b, zeros(10, 12), expected=a @ b, tolerance=2e-2)


def test_causal_attention():
    def k(q, keys, values, out):
        head, row = ct.bid(1), ct.bid(0)
        x = ct.load(q, (head, row, 0), (1, 16, 16)).reshape((16, 16))
        rows = row * 16 + ct.arange(16, dtype=ct.int32)[:, None]
        top, total = ct.full((16, 1), -1e30, ct.float32), ct.zeros((16, 1), ct.float32)
        acc = ct.zeros((16, 16), ct.float32)
        for step in range(row + 1):
            y = ct.load(keys, (head, 0, step), (1, 16, 16), order=(0, 2, 1)).reshape((16, 16))
            columns = step * 16 + ct.arange(16, dtype=ct.int32)[None, :]
            scores = ct.where(columns <= rows, x @ y, -1e30)
            new_top = ct.maximum(top, ct.max(scores, 1, keepdims=True))
            powers, fade = ct.exp(scores - new_top), ct.exp(top - new_top)
            z = ct.load(values, (head, step, 0), (1, 16, 16), padding_mode=ZERO).reshape((16, 16))
            total = total * fade + ct.sum(powers, 1, keepdims=True)
            acc, top = ct.mma(powers, z, acc * fade), new_top
        ct.store(out, (head, row, 0), (acc / total).reshape((1, 16, 16)))

    q, keys, values = (normal(2, 40, 16) for _ in range(3))
    scores = np.where(np.tri(40, dtype=bool), q @ keys.swapaxes(1, 2), -np.inf)
    expected = softmax(scores) @ values
    check(k, "3,2", q, keys, values, zeros(2, 40, 16), expected=expected, tolerance=1e-4)


def test_layer_norm_in_place():
    def k(a):
        row, count = ct.bid(0), ct.num_tiles(a, 1, (1, 32))
        squares = ct.zeros((1, 32), ct.float32)
        for step in range(count):
            squares += ct.load(a, (row, step), (1, 32), padding_mode=ZERO) ** 2
        scale = ct.rsqrt(ct.sum(squares) / a.shape[1])
        for step in range(count):
            ct.store(a, (row, step), ct.load(a, (row, step), (1, 32)) * scale)

    a = normal(5, 150)
    check(k, 5, a, expected=a / np.sqrt((a * a).mean(1, keepdims=True)))


def test_scans():
    def carried(a, out):
        carry = ct.zeros((2, 1), ct.int32)
        for step in range(ct.num_tiles(a, 1, (2, 32))):
            sums = ct.cumsum(ct.load(a, (ct.bid(0), step), (2, 32)), 1) + carry
            ct.store(out, (ct.bid(0), step), sums)
            carry = ct.extract(sums, (0, 31), (2, 1))

    def backwards(a, out):
        ct.store(out, (0, 0), ct.cumprod(ct.load(a, (0, 0), (16, 8)), 0, reverse=True))

    def recurrence(gain, a, out):
        pair = (ct.load(gain, 0, 64), ct.load(a, 0, 64))
        _, states = ct.scan(pair, 0, lambda g, x, h, y: (g * h, x * h + y), (1.0, 0.0))
        ct.store(out, 0, states)

    a = integers(-9, 9, 5, 100)
    check(carried, 3, a, a * 0, expected=a.cumsum(1))
    a = normal(16, 5)
    check(backwards, 1, a, a * 0, expected=a[::-1].cumprod(0)[::-1])
    gain, a, states = normal(50) / 2, normal(50), [0.0]
    for g, x in zip(gain, a, strict=True):
        states.append(states[-1] * g + x)
    check(recurrence, 1, gain, a, a * 0, expected=states[1:])


def test_reductions():
    def k(a, out):
        x = ct.load(a, (ct.bid(0), 0), (2, 64), padding_mode=NEG_INF)
        ct.store(out, ct.bid(0), ct.argmax(x, 1) * 100 + ct.sum((x > 0).astype(ct.int32), 1))

    def halves(a, out):
        ct.store(out, 0, ct.sum(ct.load(a, 0, 4096), keepdims=True))

    a = normal(7, 50)
    check(k, 4, a, zeros(7, dtype=np.int32), expected=a.argmax(1) * 100 + (a > 0).sum(1))
    check(halves, 1, np.ones(4096, np.float16), zeros(1, dtype=np.float16), expected=4096)


def test_histograms():
    def gathered(a, bins):
        at = ct.bid(0) * 128 + ct.arange(128, dtype=ct.int32)
        ct.atomic_add(bins, ct.gather(a, at, padding_value=-1), 1)

    def weighted(a, bins):
        at = ct.bid(0) * 128 + ct.arange(128, dtype=ct.int32)
        weights = ct.where(at < a.shape[0], 1, 0)
        ct.atomic_add(bins, ct.load(a, ct.bid(0), 128), weights, memory_order=Order.RELAXED)

    a = integers(0, 37, 1000)
    for k in gathered, weighted:
        check(k, 8, a, zeros(37, dtype=np.int32), expected=np.bincount(a))


def test_gathers_and_scatters():
    def embedding(table, ids, out):
        rows = ct.load(ids, ct.bid(0), 8)[:, None]
        columns = ct.arange(16, dtype=ct.int32)[None, :]
        ct.store(out, (ct.bid(0), 0), ct.gather(table, (rows, columns)))

    def by_rows(table, ids, out):
        index = (ct.load(ids, ct.bid(0), 8), ct.Slice(0, 16))
        ct.store(out, (ct.bid(0), 0), ct.load_advanced_indexing(table, index))

    def permute(a, places, out):
        at = ct.bid(0) * 32 + ct.arange(32, dtype=ct.int32)
        ct.scatter(out, ct.gather(places, at, padding_value=-1), ct.load(a, ct.bid(0), 32))

    table, ids = normal(30, 12), integers(0, 30, 21)
    for k in embedding, by_rows:
        check(k, 3, table, ids, zeros(21, 12), expected=table[ids])
    a, places = normal(70), rng.permutation(70).astype(np.int32)
    check(permute, 3, a, places, a * 0, expected=a[places.argsort()])


def test_compaction():
    def k(a, count, out):
        x = ct.load(a, ct.bid(0), 32, padding_mode=ZERO)
        kept = (x > 0).astype(ct.int32)
        ct.scatter(out, ct.atomic_add(count, 0, ct.sum(kept)) + ct.cumsum(kept) - 1, x, mask=x > 0)

    a = normal(200)
    for found in run(k, 7, a, zeros(1, dtype=np.int32), zeros(int((a > 0).sum()))):
        assert (np.sort(found) == np.sort(a[a > 0])).all()


def test_loops_that_depend_on_data():
    def hailstone(a, out):
        x, steps = ct.gather(a, ct.arange(32, dtype=ct.int32), padding_value=1), 0
        counts = ct.zeros((32,), ct.int32)
        while ct.max(x) > 1:
            counts += (x > 1).astype(ct.int32)
            x = ct.where(x == 1, x, ct.where(x % 2 == 0, x >> 1, 3 * x + 1))
            steps += 1
        ct.store(out, 0, counts)

    def segments(a, starts, out):
        part = a.slice(0, ct.load(starts, ct.bid(0), ()), ct.load(starts, ct.bid(0) + 1, ()))
        total = 0.0
        for step in range(ct.num_tiles(part, 0, 8)):
            total += ct.sum(ct.load(part, step, 8, padding_mode=ZERO))
        ct.store(out, ct.bid(0), total)

    def length(n):
        return 0 if n == 1 else 1 + length(3 * n + 1 if n % 2 else n // 2)

    a = np.arange(1, 28, dtype=np.int32)
    check(hailstone, 1, a, a * 0, expected=[length(int(n)) for n in a])
    a, starts = normal(50), np.array([0, 3, 3, 30, 50, 50], np.int32)
    expected = [part.sum() for part in np.split(a, starts[1:-1])]
    check(segments, 5, a, starts, zeros(5), expected=expected)


def test_a_spin_lock():
    def k(a, lock, out):
        x = ct.load(a, ct.bid(0), 16)
        while ct.atomic_cas(lock, 0, 0, 1, memory_order=Order.ACQUIRE) == 1:
            pass
        ct.store(out, 0, ct.load(out, 0, 16) + x)
        ct.atomic_xchg(lock, 0, 0, memory_order=Order.RELEASE)

    a = integers(0, 99, 40, 16)
    out = zeros(16, dtype=np.int32)
    check(k, 40, a.ravel(), zeros(1, dtype=np.int32), out, expected=a.sum(0))


def test_the_last_block_finishes_a_reduction():
    def k(a, parts, count, out):
        ct.store(parts, ct.bid(0), ct.sum(ct.load(a, ct.bid(0), 32, padding_mode=ZERO)))
        if ct.atomic_add(count, 0, 1) == ct.num_blocks(0) - 1:
            ct.store(out, 0, ct.sum(ct.load(parts, 0, 16, padding_mode=ZERO)))
            ct.store(count, 0, 0)

    a = normal(400)
    check(k, 13, a, zeros(13), zeros(1, dtype=np.int32), zeros(1), expected=a.sum())


def test_a_scan_that_waits_for_the_block_before():
    def k(a, ready, totals, out):
        block, before = ct.bid(0), 0
        x = ct.load(a, block, 16, padding_mode=ZERO)
        if block > 0:
            while ct.atomic_add(ready, block - 1, 0, memory_order=Order.ACQUIRE) == 0:
                pass
            before = ct.load(totals, block - 1, ())
        ct.store(totals, block, before + ct.sum(x))
        ct.atomic_xchg(ready, block, 1, memory_order=Order.RELEASE)
        ct.store(out, block, ct.cumsum(x) + before)

    a, flags = integers(0, 9, 300), zeros(19, dtype=np.int32)
    check(k, 19, a, flags, flags, a * 0, expected=a.cumsum())


def test_a_barrier_between_the_steps_of_a_stencil():
    def k(arrived, a):
        at = ct.bid(0) * 16 + ct.arange(16, dtype=ct.int32)
        for step in range(4):
            x = ct.gather(a, (step % 2, at - 1)) + ct.gather(a, (step % 2, at + 1))
            ct.scatter(a, (1 - step % 2, at), x)
            ct.atomic_add(arrived, 0, 1, memory_order=Order.RELEASE)
            goal, device = (step + 1) * ct.num_blocks(0), ct.MemoryScope.DEVICE
            while ct.load(arrived, 0, (), memory_order=Order.ACQUIRE, memory_scope=device) < goal:
                pass

    a = integers(0, 9, 2, 90)
    rows = [a[0]]
    for _ in range(4):
        rows.append(np.convolve(rows[-1], [1, 0, 1], "same"))
    check(k, 6, zeros(1, dtype=np.int32), a, expected=[rows[4], rows[3]])


def test_a_queue_of_work():
    def k(a, taken, out):
        job = ct.atomic_add(taken, 0, 1, memory_order=Order.RELAXED)
        while job < ct.num_tiles(a, 0, 4):
            ct.store(out, job, ct.load(a, job, 4) > 0)
            job = ct.atomic_add(taken, 0, 1, memory_order=Order.RELAXED)

    a = normal(9001)
    check(k, 3, a, zeros(1, dtype=np.int32), zeros(9001, dtype=bool), expected=a > 0)


def test_every_half_becomes_each_small_float():
    def k(a, out):
        ct.store(out, 0, ct.load(a, 0, 65536).astype(out.dtype))

    def nibbles(a, out):
        ct.store(out, 0, ct.load(a, 0, 65536).astype(ct.float4_e2m1fn).astype(ct.float32))

    a = np.arange(65536, dtype=np.uint16).view(np.float16)
    a = np.where(np.isnan(a), 0, a)
    types = [(k, ml_dtypes.float8_e4m3fn), (k, ml_dtypes.float8_e5m2), (k, ml_dtypes.bfloat16)]
    for body, dtype in types + [(nibbles, ml_dtypes.float4_e2m1fn)] * ON_CPU:
        most = float(ml_dtypes.finfo(dtype).max) if dtype != ml_dtypes.bfloat16 else np.inf
        expected = np.clip(a.astype(np.float32), -most, most).astype(dtype)
        out = zeros(65536, dtype=dtype if body is k else np.float32)
        check(body, 1, a, out, expected=expected, tolerance=0)


def test_block_scaled_products():
    def k(a, a_scales, b_scales, out):
        x, acc = ct.load(a, (0, 0), (64, 64)), ct.zeros((64, 64), ct.float32)
        scales = ct.load(a_scales, (0, 0), (64, 2)), ct.load(b_scales, (0, 0), (2, 64))
        ct.store(out, (0, 0), ct.mma_scaled(x, scales[0], x, scales[1], acc))

    a = normal(64, 64, dtype=ml_dtypes.float8_e4m3fn)
    left, right = 2.0 ** integers(-3, 3, 64, 2), 2.0 ** integers(-3, 3, 2, 64)
    wide, scale = a.astype(np.float64), ml_dtypes.float8_e8m0fnu
    expected = (wide * left.repeat(32, 1)) @ (wide * right.repeat(32, 0))
    if ON_CPU:
        check(k, 1, a, left.astype(scale), right.astype(scale), zeros(64, 64), expected=expected)


def test_printing():
    def k(a):
        x = ct.load(a, (0, 0), (2, 2))
        ct.printf("%d at 100%%: %.1f\n", x, ct.sum(x) / 4)
        ct.store(a, (0, 0), x)

    done, _ = attempt(k, 1, np.arange(4, dtype=np.int32).reshape(2, 2))
    assert done.stdout == "[[0, 1], [2, 3]] at 100%: 1.5\n", done


main(globals())
