"""Each kernel's launch and arguments."""

from dataclasses import dataclass, field

import numpy as np

RANDOM = np.random.default_rng(0)


@dataclass
class Map:
    """A tensor map of a whole array, swizzled by 128 bytes."""

    array: np.ndarray
    box: tuple[int, ...]


@dataclass
class Bits:
    """An array of a type that NumPy lacks, with Triton's name for that type."""

    array: np.ndarray
    type: str


Argument = np.ndarray | Map | Bits | int


@dataclass
class Call:
    """A launch. It is of a CUDA C++ kernel if it has a block, and otherwise of a Triton kernel."""

    kernel: str
    grid: tuple[int, ...]
    args: list[Argument]
    block: tuple[int, ...] = ()
    shared: int = 0
    constants: dict[str, int] = field(default_factory=dict)
    options: dict[str, int] = field(default_factory=dict)
    # It is 0 unless the kernel has approximate instructions, sums in any order, or has products
    # and sums that the assembler may fuse.
    tolerance: float = 0


def f32(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape).astype(np.float32)


def f16(*shape: int) -> np.ndarray:
    return f32(*shape).astype(np.float16)


def bf16(*shape: int) -> Bits:
    return Bits((f32(*shape).view(np.uint32) >> 16).astype(np.uint16), "bf16")


def fp8(*shape: int) -> Bits:
    return Bits(RANDOM.integers(0, 256, shape, np.uint8) & 0xBF, "fp8e4nv")


def i8(*shape: int) -> np.ndarray:
    return RANDOM.integers(-128, 128, shape, np.int8)


def i32(*shape: int) -> np.ndarray:
    return RANDOM.integers(-9999, 9999, shape, np.int32)


def zeros(dtype: str, *shape: int) -> np.ndarray:
    return np.zeros(shape, dtype)


def cuda_calls() -> dict[str, Call]:
    def ints(*counts: int) -> list[Argument]:
        return [zeros("i4", count) for count in counts]

    calls = [
        Call("tiled_sgemm", (3, 4), [f32(50, 70), f32(70, 40), f32(50, 40), 50, 40, 70], (16, 16)),
        Call("bitonic_sort", (2,), [i32(512)], (256,), shared=1024),
        Call("last_block_sums", (20,), [i32(2560), *ints(20, 1, 1)], (128,)),
        Call("look_back_scan", (24,), [i32(3072), *ints(3072, 24, 24)], (128,)),
        Call("locked_counter", (6,), ints(2), (96,)),
        Call("grid_barrier", (8,), ints(512, 512, 1), (64,)),
        Call("cub_radix_sort", (1,), [i32(500), 500], (128,)),
        Call("cub_merge_sort", (1,), [f32(170), 170], (64,)),
        Call("cub_reduce_and_histogram", (1,), [i32(96), *ints(2, 32)], (96,)),
        Call("cooperative_tiles", (1,), [i32(256), *ints(256)], (256,)),
        Call("staged_pipeline", (1,), [f32(7, 128), f32(128), 7], (128,)),
        Call("barrier_and_bulk_copy", (3,), [i32(1536), i32(512)], (96,)),
        Call("cluster_histogram", (8,), [i32(512), *ints(64)], (64,)),
        Call("multicast_and_remote_stores", (2,), [Map(f32(10, 40), (8, 32)), f32(512)], (64,)),
        Call("wmma_gemm", (2,), [f16(32, 64), f16(48, 64), f32(32, 48), 48, 64], (96,)),
        Call("ampere_gemm", (1,), [f16(32, 112), f16(32, 112), f32(1024), 112], (128,)),
        Call(
            "specialised_gemm",
            (1,),
            [Map(f16(60, 424), (64, 64)), Map(f16(16, 424), (16, 64)), f32(1024), 7],
            (256,),
        ),
        Call("math_library", (1,), [f32(256), f32(256), zeros("f8", 256)], (256,), tolerance=1e-5),
        Call("narrow_floats", (1,), [f32(129), zeros("f4", 256)], (128,)),
        Call("calls_and_tables", (1,), [i32(64), zeros("i8", 64)], (64,)),
        Call("heap", (1,), ints(40), (40,)),
        Call("filter", (4,), [i32(512), *ints(2, 8)], (128,)),
    ]
    return {f"nvcc-{call.kernel}": call for call in calls}


def triton_calls() -> dict[str, Call]:
    def call(
        kernel: str, grid: tuple[int, ...], args: list[Argument], tolerance: float = 0, **rest: int
    ) -> Call:
        constants = {name: value for name, value in rest.items() if name.isupper()}
        options = {name: value for name, value in rest.items() if name.islower()}
        return Call(kernel, grid, args, constants=constants, options=options, tolerance=tolerance)

    def matmul(
        a: Argument, b: Argument, out: str, tile: tuple[int, int, int], splits: int = 1, **rest: int
    ) -> Call:
        m, n, k = 136, 144, 272
        grid = (-(-m // tile[0]), -(-n // tile[1]), splits)
        sizes = dict(zip("MNK", tile, strict=True))
        return call(
            "matmul",
            grid,
            [a, b, zeros(out, m, n), m, n, k],
            1e-5 * (splits > 1),
            **{"NT": 0, **sizes, **rest},
        )

    def persistent(**rest: int) -> Call:
        return call(
            "persistent", (2,), [f16(200, 208), f16(144, 208), f16(200, 144), 200, 144, 208], **rest
        )

    def attention(**rest: int) -> Call:
        args: list[Argument] = [f16(300, 64), f16(300, 64), f16(300, 64), f16(300, 64), 300]
        return call("attention", (-(-300 // rest["M"]),), args, 2e-3, **rest)

    def boxes(*shape: int) -> Map:
        return Map(f16(*shape), (64, 64))

    a, b = (136, 272), (272, 144)
    calls = {
        "softmax": call("softmax", (5,), [f16(5, 781), f32(5, 781), 781], 1e-5, BLOCK=1024),
        "softmax-narrow": call(
            "softmax", (5,), [f32(5, 20), f32(5, 20), 20], 1e-5, BLOCK=32, num_warps=8
        ),
        "lock": call(
            "layer_norm_backward",
            (12,),
            [f32(12, 400), f32(2, 400), zeros("i4", 2), 400],
            1e-5,
            BLOCK=512,
        ),
        "reductions": call(
            "reductions", (1,), [f32(32, 128), f32(32, 128), i32(32)], ROWS=32, COLUMNS=128
        ),
        "reductions-small": call(
            "reductions", (1,), [f32(8, 4), f32(8, 4), i32(8)], ROWS=8, COLUMNS=4
        ),
        "sort": call("sort_and_count", (1,), [i32(512), i32(512), zeros("i4", 32)], N=512),
        "transpose": call(
            "transpose_with_dropout", (2, 2), [f16(80, 112), f16(112, 80), 80, 112], BLOCK=64
        ),
        "matmul-f16": matmul(f16(*a), f16(*b), "f4", (128, 128, 64), num_warps=8, num_stages=4),
        "matmul-one-stage": matmul(f16(*a), f16(*b), "f2", (64, 64, 32), num_stages=1),
        "matmul-bf16-split": matmul(bf16(*a), bf16(*b), "f4", (64, 32, 16), splits=3, NT=1),
        "matmul-mma": matmul(f16(*a), f16(*b), "f4", (16, 64, 32)),
        "matmul-tf32": matmul(f32(*a), f32(*b), "f4", (64, 64, 32)),
        "matmul-f64": matmul(f32(*a).astype("f8"), f32(*b).astype("f8"), "f8", (32, 32, 16)),
        "matmul-fp8": matmul(fp8(*a), fp8(*b), "f4", (128, 64, 64), NT=1),
        "matmul-int8": matmul(i8(*a), i8(*b), "i4", (64, 64, 64)),
        "matmul-widened": matmul(i8(*a), f16(*b), "f4", (128, 64, 64), num_stages=4),
        "persistent": persistent(M=64, N=64, WS=0),
        "persistent-specialised": persistent(M=128, N=128, WS=1, num_stages=2),
        "persistent-cluster": persistent(M=128, N=128, WS=0, num_ctas=2),
        "described": call(
            "described", (2, 2), [boxes(100, 328), boxes(328, 72), boxes(100, 72), 328], M=64, N=64
        ),
        "attention": attention(M=128, N=64, TMA=0, num_warps=8),
        "attention-tma": attention(M=64, N=64, TMA=1, num_stages=2),
        "attention-mma": attention(M=16, N=32, TMA=0, num_warps=2),
        "attention-backward": call(
            "attention_backward",
            (3,),
            [f16(192, 64), f16(192, 64), f16(192, 64), f32(192, 64), f32(192, 64), 192],
            2e-3,
        ),
        "described-sum": call(
            "described_sum", (2,), [boxes(64, 448), Map(zeros("f2", 64, 64), (64, 64)), 448]
        ),
        "thin-product": call(
            "thin_product", (1,), [f16(16, 448), boxes(448, 64), f32(16, 64), 448]
        ),
        "scaled-product": call(
            "scaled_product", (1,), [boxes(64, 448), boxes(448, 64), boxes(64, 64), 448]
        ),
        "exact-product": call(
            "exact_product", (1,), [f32(32, 160), f32(160, 32), f32(32, 32), 160]
        ),
        "gluon": call(
            "specialised", (1,), [boxes(64, 448), boxes(448, 64), f32(64, 64), 448], maxnreg=128
        ),
    }
    return {f"triton-{name}": call for name, call in calls.items()}
