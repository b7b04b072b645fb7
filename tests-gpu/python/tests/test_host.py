"""The bridge with NumPy's arrays, which run on the interpreter."""

import ctypes
import sys
import threading
import time

import numpy as np
import pytest
import warptile_tests as wt


def counting(*shape, dtype=np.float32):
    return np.arange(np.prod(shape, dtype=int)).astype(dtype).reshape(shape)


class Unversioned:
    """An array of a library from before DLPack 1."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


def test_the_first_tensor_chooses_the_type():
    for dtype in (np.float32, np.float64):
        x = counting(1500, dtype=dtype)
        y = np.empty_like(x)
        assert wt.scale(y, x, by=0.5) is None
        np.testing.assert_array_equal(y, x / 2)
    assert wt.scale.__doc__ == "Writes `x * by` to the vector `y`."


@pytest.mark.parametrize(
    "x",
    [
        counting(9, 20).T,
        counting(10, 30)[1::3, 2::2],
        np.broadcast_to(counting(1, 11), (9, 11)),
        np.broadcast_to(np.float32(3), (9, 11)),
        counting(0, 5),
        np.array(7, np.float32),
        np.frombuffer(bytes(1) + counting(5).tobytes(), np.float32, offset=1),
    ],
    ids=["transposed", "stepped", "rows", "scalar", "empty", "0-d", "misaligned"],
)
def test_any_view_is_an_input(x):
    z = np.full(x.shape, np.nan, np.float32)
    wt.add(z, x, x)
    np.testing.assert_array_equal(z, x + x)


def test_an_output_changes_only_its_own_elements():
    whole, expected = np.zeros((4, 10), np.int32), np.zeros((4, 10), np.int32)
    expected[1:, ::3] = counting(3, 4)
    wt.add(whole[1:, ::3], counting(3, 4, dtype=np.int32))
    np.testing.assert_array_equal(whole, expected)


def test_an_unversioned_capsule_is_taken():
    z = np.zeros(3, np.float16)
    wt.add(Unversioned(z), Unversioned(counting(3, dtype=np.float16)), None)
    assert z.tolist() == [0, 1, 2]


def test_a_returned_tensor_is_of_the_callers_library():
    z, count = wt.doubled(counting(2, 3).T)
    assert (type(z), z.tolist(), count) == (np.ndarray, [[0, 6], [2, 8], [4, 10]], 6)


def test_a_tensor_of_no_library_gives_either_capsule():
    tensor = wt.counting(3)
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
        ("PyCapsule_GetName", ctypes.pythonapi)
    )
    capsules = [tensor.__dlpack__(), tensor.__dlpack__(max_version=(1, 0))]
    assert [name(it) for it in capsules] == [b"dltensor", b"dltensor_versioned"]
    assert np.from_dlpack(tensor).tolist() == np.from_dlpack(Unversioned(tensor)).tolist()
    assert np.from_dlpack(tensor).tolist() == [0, 1, 2]
    for refused in ({"stream": 1}, {"dl_device": (2, 0)}, {"copy": False}):
        with pytest.raises(BufferError):
            tensor.__dlpack__(**refused)


class Elsewhere:
    def __init__(self, device):
        self.device = device

    def __dlpack_device__(self):
        return self.device


def test_a_wrong_argument_is_named():
    x, z = counting(4), counting(4)
    for arguments, kind, words in [
        ((z, [1.0], 2), TypeError, "`x` must be a DLPack tensor, not list"),
        (
            (z, counting(4, dtype=float), 2),
            TypeError,
            "`x` must be a tensor of float32, not float64",
        ),
        (
            (z.astype(np.int8), x, 2),
            TypeError,
            "`y` .* of bfloat16 or float32 or float64, not int8",
        ),
        ((z, x.astype(object), 2), ValueError, "`x` cannot be used"),
        ((z, x[::-1], 2), ValueError, r"`x` .* strides \[-1\] is negative"),
        ((z, z, 2), ValueError, "`y` .* shares memory with `x`"),
        ((np.broadcast_to(z, 4), x, 2), ValueError, "`y` .* is read-only"),
        ((z, Elsewhere((2, 1)), 2), ValueError, "`x` .* is on cuda:1, and `y` is on cpu"),
        ((z, Elsewhere((8, 0)), 2), ValueError, "`x` .* of DLPack's type 8"),
        ((z, x[1:], 2), RuntimeError, r"`x` has shape \[3\], and `y` \[4\]"),
        ((z, x, "two"), TypeError, "by"),
    ]:
        with pytest.raises(kind, match=words):
            wt.scale(*arguments)
    np.testing.assert_array_equal(z, x)


def test_a_failure_in_rust_is_an_ordinary_exception():
    for how, words in [
        ("refusal", r"src.lib\.rs:\d+:\d+\n.*Tile::zeros\(\[4\]\)"),
        ("write", "borrowed only for reading"),
        ("such way", "panicked: there is no such way"),
    ]:
        with pytest.raises(RuntimeError, match=words):
            wt.fail(counting(8), how)


def test_every_reference_is_given_back():
    x, z = counting(4), counting(4)
    before = sys.getrefcount(x), sys.getrefcount(z)
    for _ in range(10):
        wt.add(z, x, Unversioned(x))
        wt.doubled(x)
        with pytest.raises(ValueError):
            wt.add(z, x, z)
    assert (sys.getrefcount(x), sys.getrefcount(z)) == before


def test_other_threads_run_during_a_call(tmp_path):
    def answer():
        while not (tmp_path / "flag.waiting").exists():
            time.sleep(0.01)
        (tmp_path / "flag").touch()

    threading.Thread(target=answer, daemon=True).start()
    assert wt.wait_for_file(tmp_path / "flag")
