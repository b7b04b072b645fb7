"""The bridge on a GPU, with PyTorch, CuPy and JAX."""

import os
import resource
import sys

import numpy as np
import pytest
import warptile_tests as wt

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a GPU")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# At least 100 ms of any GPU's clock.
BUSY_CYCLES = 300_000_000


def vectors(count=3):
    return [torch.randn(5000, device="cuda") for _ in range(count)]


def test_views_pass_with_no_copy():
    whole = torch.randn(64, 64, device="cuda")
    for x in (
        whole.T,
        whole[1::3, 1:],
        whole[0].expand(64, 64),
        whole[:, :1].expand(64, 64),
        whole[0, 0],
        whole[:0],
        whole.bfloat16().requires_grad_(),
    ):
        z = torch.full(x.shape, torch.nan, dtype=x.dtype, device="cuda")
        wt.add(z, x, x)
        assert torch.equal(z, x + x)
    with pytest.raises(ValueError, match="`x` .* is on cpu, and `z` is on cuda:0"):
        wt.add(whole, whole.cpu())
    with pytest.raises(RuntimeError, match="borrowed only for reading"):
        wt.fail(whole[0, :8], "write")


@pytest.mark.parametrize("on_side", [False, True])
def test_a_call_joins_the_current_stream_and_does_not_wait(on_side):
    z, x, y = vectors()
    wt.add(z, x, y)
    x.fill_(0)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream() if on_side else torch.cuda.default_stream()):
        torch.cuda._sleep(BUSY_CYCLES)
        x.fill_(1)
        wt.add(z, x, y)
        assert not torch.cuda.current_stream().query()
        assert torch.equal(z, y + 1)


def test_a_graph_replays_on_new_data_even_if_it_held_the_first_launch():
    z, x = (torch.zeros(3, 5, 7, dtype=torch.int32, device="cuda") for _ in range(2))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        wt.add(z, x + 1, x)
    for value in range(3):
        x.fill_(value)
        graph.replay()
        assert z.unique().tolist() == [2 * value + 1]


def test_an_allocation_is_refused_in_a_capture_and_does_not_spoil_it():
    z, x = vectors(2)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        with pytest.raises(RuntimeError, match="allocate, wait and copy outside the capture"):
            wt.doubled(x)
        wt.add(z, x)
    graph.replay()
    assert torch.equal(z, x)


def test_a_returned_tensor_is_pytorchs():
    (x,) = vectors(1)
    assert torch.equal(wt.doubled(x)[0], x + x)


def test_cupy_passes_both_ways_on_its_own_stream():
    cupy = pytest.importorskip("cupy")
    theirs, x = vectors(2)
    with cupy.cuda.Stream(non_blocking=True):
        ones = cupy.asarray(np.ones(5000, np.float32))
        z = cupy.empty_like(ones)
        wt.add(z, ones, ones)
        returned, _ = wt.doubled(z)
        # PyTorch's stream is held up, and CuPy's must follow it.
        wt.add(theirs, x)
        torch.cuda._sleep(BUSY_CYCLES)
        x.fill_(5)
        wt.add(z, x)
        assert (z.get() == 5).all()
    assert isinstance(returned, cupy.ndarray) and (returned.get() == 4).all()


def test_jax_passes_both_ways():
    jax = pytest.importorskip("jax")
    x = jax.device_put(np.arange(5000, dtype=np.float32))
    returned, _ = wt.doubled(x)
    assert isinstance(returned, jax.Array) and returned.device.platform == "gpu"
    np.testing.assert_array_equal(returned, 2 * np.arange(5000))
    (z,) = vectors(1)
    wt.add(z, returned, x)
    assert z.tolist() == list(range(0, 15000, 3))


def test_a_million_calls_leak_nothing():
    z, x, y = vectors()

    def footprint(calls):
        for _ in range(calls):
            wt.add(z, x, y)
        torch.cuda.synchronize()
        kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return kib, (sys.getrefcount(x), x._use_count(), torch.cuda.memory_allocated())

    before, after = footprint(20_000), footprint(1_000_000)
    assert after[0] - before[0] < 4096 and after[1] == before[1]
