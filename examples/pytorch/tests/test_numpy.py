"""NumPy's arrays run on warptile's interpreter, which checks each access. No GPU is needed."""

import fused_ops
import numpy as np
import pytest


def reference(gate, up):
    return gate / (1 + np.exp(-gate)) * up


@pytest.mark.parametrize("shape", [(), (0, 3), (1500,), (3, 5, 70)])
@pytest.mark.parametrize(("dtype", "tolerance"), [("f2", 2e-3), ("f4", 1e-6), ("f8", 1e-14)])
def test_the_result_matches_numpy(shape, dtype, tolerance):
    gate, up, y = (np.array(it, dtype) for it in np.random.default_rng(0).normal(size=(3, *shape)))
    fused_ops.swiglu(y, gate, up)
    exact = reference(gate.astype(float), up.astype(float))
    np.testing.assert_allclose(y, exact, rtol=tolerance, atol=tolerance)


def test_the_gradients_match_finite_differences():
    d_gate, d_up, d_y, gate, up = np.random.default_rng(0).normal(size=(5, 7, 33))
    fused_ops.swiglu_backward(d_gate, d_up, d_y, gate, up)
    slope = (reference(gate + 1e-6, up) - reference(gate - 1e-6, up)) / 2e-6
    np.testing.assert_allclose(d_gate, d_y * slope, atol=1e-8)
    np.testing.assert_allclose(d_up, d_y * reference(gate, 1), atol=1e-14)


def test_a_wrong_shape_is_named():
    with pytest.raises(RuntimeError, match=r"`up` has shape \[3\], and `gate` has \[2\]"):
        fused_ops.swiglu(np.zeros(2), np.zeros(2), np.zeros(3))
