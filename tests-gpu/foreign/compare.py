"""Compiles kernels with nvcc and Triton, and compares the simulator's results with a GPU's.

Each kernel gets a folder under DIR, with its PTX, its arguments and each device's results. What is
there already is kept, so results from a GPU can be compared again on a machine that has none.
"""

import argparse
import json
import math
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from calls import Argument, Bits, Call, Map, cuda_calls, triton_calls

CALLS = cuda_calls() | triton_calls()
TRITON_TYPES = {"f2": "fp16", "f4": "fp32", "f8": "fp64", "i1": "i8", "i4": "i32"}
LAYOUT = "NVMMASharedLayout(swizzle_byte_width=128, element_bitwidth=16, rank=2)"


def compile_cuda(root: Path) -> None:
    source = Path(__file__).with_name("kernels.cu")
    flags = ["-ptx", "-arch=sm_90a", "-std=c++17", "-lineinfo", "-w"]
    if not (root / "nvcc.ptx").exists():
        subprocess.run(["nvcc", *flags, source, "-o", root / "nvcc.ptx"], check=True)


def compile_triton(call: Call, folder: Path) -> Call:
    """Writes the kernel's PTX, and gives the launch that Triton would make of it."""
    import triton
    import tritons
    from triton.backends.compiler import GPUTarget
    from triton.experimental.gluon._runtime import GluonASTSource

    kernel = getattr(tritons, call.kernel)
    signature, aligned = dict.fromkeys(kernel.arg_names, "constexpr"), {}
    args: list[Argument] = []
    for nth, (name, arg) in enumerate(zip(kernel.arg_names, call.args, strict=False)):
        args.append(arg)
        if isinstance(arg, Map):
            layout = f",{LAYOUT}" if kernel.is_gluon() else ""
            signature[name] = f"tensordesc<fp16{list(arg.box)}{layout}>"
            args += [*arg.array.shape, arg.array.shape[1], 1]
            continue
        if isinstance(arg, int):
            signature[name] = "i32"
        else:
            signature[name] = "*" + (
                arg.type if isinstance(arg, Bits) else TRITON_TYPES[arg.dtype.str[1:]]
            )
        if not isinstance(arg, int) or arg % 16 == 0:
            aligned[(nth,)] = [["tt.divisibility", 16]]
    source = GluonASTSource if kernel.is_gluon() else triton.compiler.ASTSource
    compiled = triton.compile(
        source(kernel, signature, call.constants, aligned), GPUTarget("cuda", 90, 32), call.options
    )
    (folder / "kernel.ptx").write_text(compiled.asm["ptx"])
    facts = compiled.metadata
    grid = (call.grid[0] * facts.num_ctas, *call.grid[1:])
    scratch = np.zeros(math.prod(grid) * facts.global_scratch_size, np.uint8)
    return Call(
        call.kernel,
        grid,
        [*args, scratch if scratch.size else 0, 0],
        (32 * facts.num_warps,),
        facts.shared,
    )


def prepare(call: Call, folder: Path) -> None:
    """Writes the PTX, the arrays, and the arguments of `warptile run`."""
    folder.mkdir(exist_ok=True)
    file = "../nvcc.ptx" if call.block else "kernel.ptx"
    call = call if call.block else compile_triton(call, folder)
    words = [file, "--kernel", call.kernel, "--shared", str(call.shared)]
    words += [
        "--grid",
        ",".join(map(str, call.grid)),
        "--block",
        ",".join(map(str, call.block)),
        "--",
    ]
    for nth, arg in enumerate(call.args):
        if isinstance(arg, int):
            words.append(str(arg))
            continue
        np.save(folder / f"{nth}.npy", arg if isinstance(arg, np.ndarray) else arg.array)
        kind = f"map:{'x'.join(map(str, arg.box))}:128:" if isinstance(arg, Map) else ""
        words.append(f"{kind}{nth}.npy")
    (folder / "run.json").write_text(json.dumps(words))


def differences(folder: Path, tolerance: float) -> list[str]:
    found = []
    for file in sorted((folder / "gpu").glob("*.npy")):
        theirs, ours = np.load(file), np.load(folder / "cpu" / file.name)
        # Triton's scratch memory holds tensor maps, whose encoding is each machine's own.
        if theirs.tobytes() == ours.tobytes() or theirs.dtype == np.uint8 and theirs.ndim == 1:
            continue
        error = np.abs(theirs.astype("f8") - ours).max() / np.abs(theirs.astype("f8")).max()
        if not error <= tolerance or tolerance == 0:
            found.append(f"{file.name} differs by {error:.1e} of its largest element")
    return found


def examine(options: argparse.Namespace, name: str) -> tuple[bool, str]:
    """Whether all is well with a kernel, and what to say of it."""
    folder = options.dir / name
    if not (folder / "run.json").exists():
        try:
            prepare(CALLS[name], folder)
        except Exception as error:  # noqa: BLE001  Triton raises errors of many kinds.
            return False, f"did not compile: {error}"
    words, said = json.loads((folder / "run.json").read_text()), ""
    for device in options.devices.split():
        out = "cpu" if device == "cpu" else "gpu"
        command = [options.warptile, "run", "--device", device, "--out", out, *words]
        ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        said += ran.stderr
        if ran.returncode != 0:
            return False, f"failed on {device}\n{said}"
    if not ((folder / "cpu").exists() and (folder / "gpu").exists()):
        return True, f"ran on one device, so nothing was compared\n{said}"
    found = differences(folder, CALLS[name].tolerance)
    return not found, f"{'; '.join(found) or 'agrees'}\n{said}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dir", type=Path)
    parser.add_argument("--warptile", default="warptile", help="the command to run")
    parser.add_argument("--devices", default="cuda:0 cpu")
    parser.add_argument("--only", default="", help="a part of the kernels' names")
    options = parser.parse_args()
    options.dir.mkdir(parents=True, exist_ok=True)
    names = sorted((name for name in CALLS if options.only in name), reverse=True)
    if any(CALLS[name].block for name in names):
        compile_cuda(options.dir)
    with ProcessPoolExecutor() as pool:
        outcomes = list(pool.map(partial(examine, options), names))
    for name, (_, text) in zip(names, outcomes, strict=True):
        print(f"{name}: {text.strip()}")
    sys.exit(not all(is_well for is_well, _ in outcomes))


if __name__ == "__main__":
    main()
