"""Kernels with a planted fault. The report must name each line that ends in `# here`."""

import inspect

import cuda.tile as ct
import numpy as np
from harness import attempt, integers, main, normal, zeros

Order = ct.MemoryOrder


def reports(words, body, grid, *args, options=()):
    done, written = attempt(body, grid, *args, options=options)
    assert done.returncode == 1 and words in done.stderr and not written, done.stderr
    assert "(block [" in done.stderr, done.stderr
    lines, first = inspect.getsourcelines(body)
    marked = [first + at for at, line in enumerate(lines) if line.endswith("# here\n")]
    assert marked and all(f"faulty.py:{line}:" in done.stderr for line in marked), done.stderr


def counter():
    return zeros(1, dtype=np.int32)


def test_two_blocks_store_one_tile():
    def k(a, out):
        ct.store(out, ct.bid(0) // 2, ct.load(a, ct.bid(0), 16))  # here

    reports("data race on byte 0 of 1.npy", k, 4, normal(64), zeros(64))


def test_a_stencil_in_place():
    def k(a):
        at = ct.bid(0) * 16 + ct.arange(16, dtype=ct.int32)
        x = ct.gather(a, at + 1)  # here
        ct.scatter(a, at, x)  # here

    reports("data race on byte 64 of 0.npy", k, 4, normal(64))


def test_a_histogram_with_no_atomic():
    def k(a, bins):
        at = ct.load(a, 0, 64)
        ct.scatter(bins, at, ct.gather(bins, at) + 1)  # here

    reports("two elements of this store", k, 1, integers(0, 8, 64), zeros(8, dtype=np.int32))


def test_an_atomic_of_too_small_a_scope():
    def k(total):
        ct.atomic_add(total, 0, 1, memory_scope=ct.MemoryScope.BLOCK)  # here

    reports("data race", k, 2, counter())


def test_one_block_clears_what_all_add_to():
    def k(total):
        if ct.bid(0) == 0:
            ct.store(total, 0, 0)  # here
        ct.atomic_add(total, 0, 1, memory_order=Order.RELAXED)  # here

    reports("data race", k, 3, counter())


def test_one_block_clears_before_an_atomic_that_happens_to_order_it():
    def k(total):
        if ct.bid(0) == 0:
            ct.store(total, 0, 0)  # here
        ct.atomic_add(total, 0, 1)  # here

    reports("data race", k, 3, counter())


def test_the_highest_block_takes_itself_for_the_last():
    def k(total, out):
        ct.atomic_add(total, 0, 1)  # here
        if ct.bid(0) == ct.num_blocks(0) - 1:
            ct.store(out, 0, ct.load(total, 0, ()))  # here

    reports("data race", k, 9, counter(), counter())


def test_a_flag_that_nobody_waits_for():
    def k(flag, data, out):
        if ct.bid(0) == 0:
            ct.store(data, 0, 7)  # here
            ct.atomic_xchg(flag, 0, 1, memory_order=Order.RELEASE)
        else:
            ct.atomic_add(flag, 0, 0, memory_order=Order.ACQUIRE)
            ct.store(out, 0, ct.load(data, 0, ()))  # here

    reports("data race", k, 2, counter(), counter(), counter())


def test_a_lock_that_does_not_release():
    def k(lock, out):
        while ct.atomic_cas(lock, 0, 0, 1, memory_order=Order.ACQUIRE) == 1:
            pass
        x = ct.load(out, 0, 4)  # here
        ct.store(out, 0, x + 1)  # here
        ct.atomic_xchg(lock, 0, 0, memory_order=Order.RELAXED)

    reports("data race", k, 2, counter(), zeros(4))


def test_a_lock_that_is_never_given_back():
    def k(lock):
        while ct.atomic_cas(lock, 0, 0, 1) == 1:  # here
            pass

    reports("deadlock", k, 3, counter())


def test_an_endless_loop():
    def k(a):
        n = ct.load(a, 0, ())
        while n != 1:  # here
            n += 2
        ct.store(a, 0, n)

    reports("step budget", k, 1, counter(), options=("--step-budget", 10000))


def test_a_gather_past_the_end():
    def k(a, out):
        x = ct.gather(a, ct.arange(16, dtype=ct.int32) + 1, check_bounds=False)  # here
        ct.store(out, 0, x)

    reports("out-of-bounds access to byte 64 of 0.npy", k, 1, normal(16), zeros(16))


def test_a_tile_wholly_outside():
    def k(a, out):
        ct.store(out, ct.bid(0), ct.load(a, ct.bid(0) + 1, 16))  # here

    reports("tile index 2 is out of bounds", k, 2, normal(32), zeros(32))


def test_a_false_promise_to_be_in_bounds():
    def k(a, out):
        ct.store(out, ct.bid(0), ct.load(a, ct.bid(0), 16, check_bounds=False))  # here

    reports("element [4]", k, 2, normal(20), zeros(20))


def test_a_false_assumption():
    def k(a, n):
        ct.store(a, 0, ct.assume_divisible_by(n, 4))  # here

    reports("6 was assumed to be a multiple of 4", k, 1, counter(), 6)


def test_a_sum_over_undefined_padding():
    def k(a, out):
        x = ct.load(a, 0, 32)  # here
        ct.store(out, 0, ct.sum(x))  # here

    reports("undefined padding", k, 1, normal(20), zeros(1))


def test_a_failed_assertion():
    def k(a):
        ct.assert_(ct.load(a, 0, 4) < 3, "too large")  # here

    reports("too large (block [0, 0, 0], element [3])", k, 1, np.arange(4, dtype=np.int32))


main(globals())
