"""Exports a cuTile Python kernel and hands it to `warptile run`: SCRIPT WARPTILE DEVICE [CASE]"""

import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import cuda.tile as ct
import numpy as np
from cuda.tile import compilation

rng = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def integers(low, high, *shape):
    return rng.integers(low, high, shape, dtype=np.int32)


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def constraint(arg):
    if not isinstance(arg, np.ndarray):
        return compilation.ScalarConstraint(ct.int32 if isinstance(arg, int) else ct.float32)
    return compilation.ArrayConstraint(
        getattr(ct, arg.dtype.name.replace("bool", "bool_")),
        arg.ndim,
        index_dtype=ct.int32,
        stride_lower_bound_incl=0,
        alias_groups=(),
        may_alias_internally=False,
        base_addr_divisible_by=16,
    )


def attempt(body, grid, *args, options=()):
    """Gives the finished process, and the arrays that it wrote."""
    with tempfile.TemporaryDirectory() as name:
        folder, convention = Path(name), compilation.CallingConvention.cutile_python_v1()
        compilation.export_kernel(
            ct.kernel(body),
            [compilation.KernelSignature([constraint(arg) for arg in args], convention)],
            folder / "k.tilebc",
            gpu_code="sm_100",
            output_format="tileir_bytecode",
            bytecode_version="13.4",
        )
        words, arrays = [], []
        for nth, arg in enumerate(args):
            if isinstance(arg, np.ndarray):
                np.save(folder / f"{nth}.npy", arg)
                arrays.append((folder / "out" / f"{nth}.npy", arg.dtype))
                words += [f"{nth}.npy", *arg.shape, *(step // arg.itemsize for step in arg.strides)]
            else:
                words.append(arg)
        command = [sys.argv[1], "run", "k.tilebc", "--grid", grid, "--device", sys.argv[2]]
        command = map(str, [*command, *options, "--out", "out", "--", *words])
        done = subprocess.run(
            list(command), cwd=folder, capture_output=True, text=True, check=False
        )
        return done, [read(path, dtype) for path, dtype in arrays if path.exists()]


def read(path, dtype):
    # NumPy cannot load every type of ml_dtypes that it can save.
    data = path.read_bytes()
    return np.frombuffer(data[data.index(b"\n", 10) + 1 :], dtype)


def run(body, grid, *args):
    """Runs a right kernel in two orders of blocks, and gives its last array each time."""
    for options in [(), ("--seed", 1)]:
        done, arrays = attempt(body, grid, *args, options=options)
        assert done.returncode == 0 and not done.stderr, done.stderr
        yield arrays[-1]


def check(body, grid, *args, expected, tolerance=1e-5):
    for found in run(body, grid, *args):
        found, wanted = (np.asarray(it).astype(np.float64).ravel() for it in (found, expected))
        np.testing.assert_allclose(found, wanted, tolerance, tolerance)


def main(scope):
    cases = [name for name in scope if name.startswith("test_") and sys.argv[3:] in ([], [name])]
    failed = 0
    for name in cases:
        try:
            scope[name]()
        except AssertionError:
            failed += 1
            print(f"{name}: {traceback.format_exc(limit=-1)}")
    print(f"{len(cases) - failed} of {len(cases)} passed")
    sys.exit(bool(failed) or not cases)
