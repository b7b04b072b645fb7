"""Writes seeded random kernels with cuTile Python's encoder: cutile_kernels.py FOLDER COUNT

Each file is called NAME.v13_N.tilebc. The files of one `built` name hold the same module in each
version. A `traced` kernel goes through the front end, which may lower it anew for each version.
"""

import importlib
import io
import random
import sys
from pathlib import Path

import cuda.tile as ct
import cuda.tile._bytecode as bc
from cuda.tile import compilation

MINORS = range(1, 6)

# Each step maps the f32 tiles x and y, of shape (16, 16), to a new x.
STEPS = [
    *(f"x = ct.{f}(x)" for f in ["exp", "exp2", "log", "sqrt", "rsqrt", "sin", "tanh", "floor"]),
    *(f"x = x {op} y" for op in ["+", "-", "*", "/", "//", "%", "**"]),
    *(f"x = x + ct.{f}(y, 1, keepdims=True)" for f in ["sum", "prod", "max", "min", "argmin"]),
    *(f"x = x.astype(ct.{t}).astype(ct.float32)" for t in ["bfloat16", "tfloat32", "float64"]),
    *(f"x = x.astype(ct.{t}).astype(ct.float32)" for t in ["float8_e5m2", "uint8", "bool_"]),
    *(f"x = x + ct.full((16, 16), 3, ct.{t}).astype(ct.float32)" for t in ["tfloat32", "int8"]),
    *(f"x = x + ct.sum(y.astype(ct.{t}), 0, keepdims=True)" for t in ["float16", "int64"]),
    *(f"x = ct.where(x < y, {value}, x)" for value in ["float('nan')", "-0.0", "1e-42"]),
    *(f"ct.atomic_{mode}(counts, lane, lane)" for mode in ["add", "min", "xor", "xchg"]),
    "x = ct.where(ct.full((16, 16), True, ct.bool_) & (x != y), x, y)",
    "x = ct.where(ct.max(x > y, 0, keepdims=True), x, y)",
    "x = ct.cumprod(x, 0) + ct.cumsum(y, 1, reverse=True)",
    "x = ct.mma(x.astype(ct.float16), y.astype(ct.float16), x)",
    "x = ct.transpose(x) @ y",
    "x = ct.cat((ct.extract(x, (1, 0), (8, 16)), ct.extract(y, (0, 0), (8, 16))), 0)",
    "x = ct.bitcast(~(ct.bitcast(x, ct.int32) >> 3) * -n, ct.float32)",
    "x = outer(x, y)",
    "x = ct.add(x, y, rounding_mode=ct.RoundingMode.RZ, flush_to_zero=True)",
    "x = x + ct.gather(counts, lane * n, padding_value=7)",
    "x = x + ct.load(a, (n, 0), (16, 16), order='F', latency=3, allow_tma=False)",
    "x = x + ct.load(a, (0, n), (16, 16), padding_mode=ct.PaddingMode.NAN)",
    "x = x + ct.load(a.slice(0, 1, n), (0, 0), (16, 16))",
    "ct.scatter(counts, lane, ct.atomic_cas(counts, lane, n, lane))",
    "ct.printf('é \"%d\"\\t%f\\n', n, x)",
    "ct.assert_(x == x, 'naïve \\\\ check')",
]
HEADS = ["for k in range(n):", "for k in range(1, n, 2):", "if n > 3:", "while ct.sum(x) < n:"]
PRELUDE = """import cuda.tile as ct
def inner(x):
    return x * x
def outer(x, y):
    return inner(x) - inner(y)
def kernel(a, counts, n):
    lane = ct.arange(16, dtype=ct.int32)
    x = y = ct.load(a, (ct.bid(0), ct.bid(1)), (16, 16))
"""


def statements(rng, depth):
    for _ in range(rng.randint(2, 5)):
        if depth < 3 and rng.random() < 0.25:
            yield "    " * depth + rng.choice(HEADS)
            yield from statements(rng, depth + 1)
        else:
            yield "    " * depth + rng.choice(STEPS)


def array(dtype, rank):
    return compilation.ArrayConstraint(
        dtype,
        rank,
        index_dtype=ct.int32,
        stride_lower_bound_incl=0,
        alias_groups=(),
        may_alias_internally=False,
    )


def traced(folder, seed):
    rng = random.Random(seed)
    lines = [*statements(rng, 1), "    ct.store(a, (0, 0), x)\n"]
    (folder / f"traced_{seed}.py").write_text(PRELUDE + "\n".join(lines), encoding="utf-8")
    importlib.invalidate_caches()
    body = importlib.import_module(f"traced_{seed}").kernel
    options = rng.choice([{}, {"occupancy": 2}, {"num_ctas": ct.ByTarget(sm_100=4, default=2)}])
    signature = compilation.KernelSignature(
        [array(ct.float32, 2), array(ct.int32, 1), compilation.ScalarConstraint(ct.int32)],
        compilation.CallingConvention.cutile_python_v1(),
    )
    minor, out = MINORS[seed % len(MINORS)], io.BytesIO()
    compilation.export_kernel(
        ct.kernel(body, **options),
        [signature],
        out,
        gpu_code="sm_120",
        output_format="tileir_bytecode",
        bytecode_version=f"13.{minor}",
        debug_info=rng.choice(["line", "line", "none"]),
    )
    (folder / f"traced_{seed}.v13_{minor}.tilebc").write_bytes(out.getvalue())


CONSTANT_BITS = {"I8": 8, "I64": 64, "F16": 16, "BF16": 16, "TF32": 19, "F32": 32, "F64": 64}


def built_body(rng, types, code, pointer):
    """Random constants, and each operation and type whose layout differs between versions."""
    for name, bits in CONSTANT_BITS.items():
        count = rng.choice([1, 4])
        data = [rng.getrandbits(bits).to_bytes((bits + 7) // 8, "little") for _ in range(count)]
        ty = types.tile(types.simple(bc.SimpleType[name]), [4])
        bc.encode_ConstantOp(code, ty, b"".join(data))
    lanes = rng.choice([2, 8, 32])
    bc.encode_ConstantOp(code, types.tile(types.I1, [lanes]), rng.randbytes((lanes + 7) // 8))

    index, floats = types.tile(types.I32, []), types.tile(types.F32, [8, 8])
    one = bc.encode_ConstantOp(code, index, bytes([1, 0, 0, 0]))
    at = [one, bc.encode_NegIOp(code, index, one, bc.IntegerOverflow.NONE)]
    tensor = types.tensor_view(
        types.F32, [64, 64], [rng.randint(64, 1 << 30), 1], bc.PtrAttr.Missing
    )
    axes, padding = rng.sample([0, 1], 2), rng.choice(list(bc.PaddingValue))
    view = bc.encode_MakePartitionViewOp(
        code,
        types.partition_view([8, 8], tensor, axes, padding),
        bc.encode_MakeTensorViewOp(code, tensor, pointer, [], []),
    )
    access = (bc.MemoryOrderingSemantics.WEAK, None, None, [False, False])
    x, token = bc.encode_LoadViewTkoOp(code, floats, types.Token, view, at, None, *access)
    loop = bc.encode_ForOp(code, [floats], one, one, one, [x], False)
    with loop.new_block([index, floats]) as (_, x):
        x = bc.encode_ExpOp(code, floats, x, bc.RoundingMode.FULL)
        x = bc.encode_TanHOp(code, floats, x, bc.RoundingMode.FULL)
        bc.encode_ContinueOp(code, [bc.encode_MmaFOp(code, floats, x, x, x, False)])
    [x] = loop.done()
    conversion = (rng.choice(list(bc.Signedness)), bc.RoundingMode.NEAREST_INT_TO_ZERO, False)
    bc.encode_FToIOp(code, types.tile(types.I32, [8, 8]), x, *conversion)
    bc.encode_StoreViewTkoOp(code, types.Token, x, view, at, token, *access)
    bc.encode_ReturnOp(code, [])


def built(folder, seed):
    for minor in MINORS:
        rng, out = random.Random(seed), bytearray()
        with bc.write_bytecode(1, out, bc.BytecodeVersion[f"V_13_{minor}"]) as writer:
            types, debug = writer.type_table, writer.debug_attr_table
            writer.global_section.define_global("g", types.tile(types.I32, [2]), rng.randbytes(8))
            file = debug.file("é b.py", "C:\\dir")
            scope = debug.subprogram(file, 1, "k", "k", debug.compile_unit(file), 2)
            place = debug.loc(scope, "é b.py", rng.getrandbits(20), 0)
            hints = rng.choice([{}, {"sm_100": bc.EntryHints(2, rng.randint(1, 8))}])
            pointer = types.tile(types.pointer(types.F32, bc.PtrAttr.Missing), [])
            with writer.function("k", [pointer], [], True, hints, place) as function:
                function.code_builder.cur_debug_attr = place
                built_body(rng, types, function.code_builder, *function.parameters)
        (folder / f"built_{seed}.v13_{minor}.tilebc").write_bytes(out)


def main():
    folder, count = Path(sys.argv[1]), int(sys.argv[2])
    sys.path.insert(0, str(folder))
    for seed in range(count):
        traced(folder, seed)
    for seed in range(max(count // 10, 1)):
        built(folder, seed)


if __name__ == "__main__":
    main()
