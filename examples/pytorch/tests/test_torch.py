"""The custom op, on the interpreter and on a GPU."""

import importlib

import pytest

torch = pytest.importorskip("torch")
swiglu = importlib.import_module("fused_ops.torch").swiglu

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a GPU")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])


def eager(gate, up):
    return torch.nn.functional.silu(gate) * up


def inputs(shape, device, dtype=torch.float32):
    return [torch.randn(shape, device=device, dtype=dtype, requires_grad=True) for _ in range(2)]


@on_each_device
def test_opcheck(device):
    torch.library.opcheck(swiglu, inputs((5, 33), device))


@on_each_device
def test_gradcheck(device):
    assert torch.autograd.gradcheck(swiglu, inputs((2, 5), device, torch.float64))


@on_each_device
def test_expanded_tensors(device):
    gate, up = inputs((64, 64), device)
    # The gradient of a sum is an expanded tensor too.
    found, expected = (
        torch.autograd.grad(op(gate, up[0].expand(64, 64)).sum(), (gate, up))
        for op in (swiglu, eager)
    )
    torch.testing.assert_close(found, expected)


@needs_gpu
def test_compile():
    gate, up = inputs((16, 128), "cuda")
    compiled = torch.compile(lambda gate, up: swiglu(gate * 2, up).sum(), fullgraph=True)
    losses = compiled(gate, up), eager(gate * 2, up).sum()
    torch.testing.assert_close(*(torch.autograd.grad(it, (gate, up)) for it in losses))


@needs_gpu
def test_a_graph_replays_on_new_data():
    gate, up = torch.zeros(2, 16, 128, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = swiglu(swiglu(gate, up), up)
    for _ in range(3):
        gate.normal_(), up.normal_()
        graph.replay()
        torch.testing.assert_close(y, eager(eager(gate, up), up))


@needs_gpu
def test_a_side_stream():
    with torch.cuda.stream(torch.cuda.Stream()):
        gate, up = torch.zeros(2, 16, 128, device="cuda")
        swiglu(gate.normal_(), up)
        torch.cuda._sleep(100_000_000)
        y = swiglu(gate.normal_(), up.normal_())
        torch.testing.assert_close(y, eager(gate, up))


@on_each_device
def test_training_matches_eager(device):
    def losses(op):
        torch.manual_seed(0)
        gate, up, down = layers = torch.nn.ModuleList(
            torch.nn.Linear(*sizes, device=device) for sizes in [(8, 128), (8, 128), (128, 8)]
        )
        optimiser = torch.optim.SGD(layers.parameters(), lr=0.1)
        x = torch.randn(16, 8, device=device)
        for _ in range(20):
            optimiser.zero_grad()
            loss = (down(op(gate(x), up(x))) - x.sin()).square().mean()
            loss.backward()
            optimiser.step()
            yield loss.item()

    found = list(losses(swiglu))
    assert found == pytest.approx(list(losses(eager)), rel=1e-4) and found[-1] < found[0]
