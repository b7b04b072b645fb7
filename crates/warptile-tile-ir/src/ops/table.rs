//! The op table. The verifier, the gate, both codecs and the op reference all read it.

use std::sync::Arc;

use super::{Effect, OpInfo, ResultCount, Typing, ops};
use crate::field::{FieldType, visit_operands, visit_region};
use crate::{
    AtomicMode, Block, Comparison, Direction, Field, FieldInfo, Hints, Literal, MemoryOrder,
    MemoryScope, NanOrdering, Overflow, Predicate, Reduction, Rounding, Signedness, Value, since,
};

type Values = Box<[Value]>;
type Region = Box<Block>;

ops! {
    // Floating-point arithmetic

    /// The absolute value.
    AbsF = 0 "absf" (1, Pure, Floats) { source: Value }
    /// The negation.
    NegF = 79 "negf" (1, Pure, Floats) { source: Value }
    /// The sum.
    AddF = 2 "addf" (1, Pure, Floats) { flush_to_zero: bool, rounding: Rounding, lhs: Value, rhs: Value }
    /// The difference.
    SubF = 103 "subf" (1, Pure, Floats) { flush_to_zero: bool, rounding: Rounding, lhs: Value, rhs: Value }
    /// The product.
    MulF = 76 "mulf" (1, Pure, Floats) { flush_to_zero: bool, rounding: Rounding, lhs: Value, rhs: Value }
    /// The quotient.
    DivF = 20 "divf" (1, Pure, Floats) { flush_to_zero: bool, rounding: Rounding, lhs: Value, rhs: Value }
    /// The remainder, with the sign of `lhs`.
    RemF = 89 "remf" (1, Pure, Floats) { lhs: Value, rhs: Value }
    /// `lhs * rhs + acc`, rounded once.
    Fma = 40 "fma" (1, Pure, Floats) { flush_to_zero: bool, rounding: Rounding, lhs: Value, rhs: Value, acc: Value }
    /// The greater. Unless `propagate_nan` is set, a number beats a NaN.
    MaxF = 69 "maxf" (1, Pure, Floats) { propagate_nan: bool, flush_to_zero: bool, lhs: Value, rhs: Value }
    /// The lesser. Unless `propagate_nan` is set, a number beats a NaN.
    MinF = 71 "minf" (1, Pure, Floats) { propagate_nan: bool, flush_to_zero: bool, lhs: Value, rhs: Value }
    /// Rounds up to a whole number.
    Ceil = 13 "ceil" (1, Pure, Floats) { source: Value }
    /// Rounds down to a whole number.
    Floor = 39 "floor" (1, Pure, Floats) { source: Value }
    /// The square root.
    Sqrt = 100 "sqrt" (1, Pure, Floats) { flush_to_zero: bool, rounding: Rounding, source: Value }
    /// One over the square root.
    Rsqrt = 93 "rsqrt" (1, Pure, Floats) { flush_to_zero: bool, source: Value }
    /// e to the power of `source`.
    Exp = 23 "exp" (1, Pure, Floats) { rounding @V13_3: Rounding, source: Value }
    /// 2 to the power of `source`.
    Exp2 = 24 "exp2" (1, Pure, Floats) { flush_to_zero: bool, source: Value }
    /// The natural logarithm.
    Log = 63 "log" (1, Pure, Floats) { source: Value }
    /// The logarithm to base 2.
    Log2 = 64 "log2" (1, Pure, Floats) { source: Value }
    /// `lhs` to the power of `rhs`.
    FPowF = 84 "fpowf" (1, Pure, Floats) { lhs: Value, rhs: Value }
    /// `lhs` to the power of the signed integers `rhs`.
    FPowI = 121 "fpowi" V13_4 (1, Pure, Own) { lhs: Value, rhs: Value }
    /// The sine.
    Sin = 98 "sin" (1, Pure, Floats) { source: Value }
    /// The cosine.
    Cos = 18 "cos" (1, Pure, Floats) { source: Value }
    /// The tangent.
    Tan = 105 "tan" (1, Pure, Floats) { source: Value }
    /// The hyperbolic sine.
    Sinh = 99 "sinh" (1, Pure, Floats) { source: Value }
    /// The hyperbolic cosine.
    Cosh = 19 "cosh" (1, Pure, Floats) { source: Value }
    /// The hyperbolic tangent.
    Tanh = 106 "tanh" (1, Pure, Floats) { rounding @V13_2: Rounding, source: Value }
    /// The angle whose tangent is `lhs / rhs`.
    Atan2 = 110 "atan2" V13_2 (1, Pure, Floats) { lhs: Value, rhs: Value }

    // Integer arithmetic

    /// The absolute value of a signed integer. The least value gives itself.
    AbsI = 1 "absi" (1, Pure, Ints) { source: Value }
    /// The negation.
    NegI = 80 "negi" (1, Pure, Ints) { overflow @V13_2: Overflow, source: Value }
    /// The sum.
    AddI = 3 "addi" (1, Pure, Ints) { overflow: Overflow, lhs: Value, rhs: Value }
    /// The difference.
    SubI = 104 "subi" (1, Pure, Ints) { overflow: Overflow, lhs: Value, rhs: Value }
    /// The low half of the product.
    MulI = 78 "muli" (1, Pure, Ints) { overflow: Overflow, lhs: Value, rhs: Value }
    /// The high half of the unsigned product.
    MulHiI = 77 "mulhii" (1, Pure, Ints) { lhs: Value, rhs: Value }
    /// The quotient. Undefined for a zero divisor, and for the least signed value over -1.
    DivI = 21 "divi" (1, Pure, Ints) { signedness: Signedness, rounding: Rounding, lhs: Value, rhs: Value }
    /// The remainder, with the sign of `lhs`. Undefined where the quotient is.
    RemI = 90 "remi" (1, Pure, Ints) { signedness: Signedness, lhs: Value, rhs: Value }
    /// The greater.
    MaxI = 70 "maxi" (1, Pure, Ints) { signedness: Signedness, lhs: Value, rhs: Value }
    /// The lesser.
    MinI = 72 "mini" (1, Pure, Ints) { signedness: Signedness, lhs: Value, rhs: Value }
    /// Bitwise and.
    AndI = 4 "andi" (1, Pure, Ints) { lhs: Value, rhs: Value }
    /// Bitwise or.
    OrI = 82 "ori" (1, Pure, Ints) { lhs: Value, rhs: Value }
    /// Bitwise exclusive or.
    XorI = 108 "xori" (1, Pure, Ints) { lhs: Value, rhs: Value }
    /// Shifts left, by less than the width.
    ShlI = 96 "shli" (1, Pure, Ints) { overflow: Overflow, lhs: Value, rhs: Value }
    /// Shifts right, by less than the width.
    ShrI = 97 "shri" (1, Pure, Ints) { signedness: Signedness, lhs: Value, rhs: Value }

    // Comparison and conversion

    /// Compares floats.
    CmpF = 14 "cmpf" (1, Pure, Own) { comparison: Comparison, ordering: NanOrdering, lhs: Value, rhs: Value }
    /// Compares integers.
    CmpI = 15 "cmpi" (1, Pure, Own) { comparison: Comparison, signedness: Signedness, lhs: Value, rhs: Value }
    /// Chooses each element from `if_true` or `if_false`.
    Select = 95 "select" (1, Pure, Own) { condition: Value, if_true: Value, if_false: Value }
    /// The same bits as another type of the same width.
    Bitcast = 9 "bitcast" (1, Pure, Own) { source: Value }
    /// Widens integers.
    ExtI = 37 "exti" (1, Pure, Own) { signedness: Signedness, source: Value }
    /// Keeps the low bits of integers.
    TruncI = 107 "trunci" (1, Pure, Own) { overflow: Overflow, source: Value }
    /// Converts floats to another float type.
    FToF = 42 "ftof" (1, Pure, Own) { rounding: Rounding, source: Value }
    /// Converts floats to integers. Unless `saturating`, undefined for NaN and out of range.
    FToI = 43 "ftoi" (1, Pure, Own) { saturating @V13_4: bool, signedness: Signedness, rounding: Rounding, source: Value }
    /// Converts integers to floats.
    IToF = 59 "itof" (1, Pure, Own) { signedness: Signedness, rounding: Rounding, source: Value }
    /// The bytes of a tile of rank 1, as a tile of i8. The first of two 4-bit elements is the low half.
    Pack = 111 "pack" V13_3 (1, Pure, Own) { source: Value }
    /// The elements that a tile of i8 of rank 1 holds: the reverse of `pack`.
    Unpack = 112 "unpack" V13_3 (1, Pure, Own) { source: Value }

    // Making and reshaping tiles

    /// A tile of constants: the bits of each element, or of one that fills it.
    Constant = 16 "constant" (1, Pure, Own) { elements: Arc<[u64]> }
    /// The integers from 0, along one axis.
    Iota = 58 "iota" (1, Pure, Own) {}
    /// Repeats the axes of size 1. The rank stays.
    Broadcast = 11 "broadcast" (1, Pure, Own) { source: Value }
    /// The same elements in another shape.
    Reshape = 91 "reshape" (1, Pure, Own) { source: Value }
    /// Axis `i` of the result is axis `permutation[i]` of `source`.
    Permute = 83 "permute" (1, Pure, Own) { permutation: Box<[usize]>, source: Value }
    /// Joins two tiles along an axis.
    Cat = 12 "cat" (1, Pure, Own) { axis: usize, lhs: Value, rhs: Value }
    /// One of the result-shaped parts of `source`. Undefined if `indices` name no part.
    Extract = 38 "extract" (n, Pure, Own, joint) { source: Value, indices: Values }
    /// `destination` with the source-shaped part at `indices` replaced. Undefined if they name no part.
    Insert = 118 "insert" V13_4 (n, Pure, Own, joint) { source: Value, destination: Value, indices: Values }

    // Combining elements

    /// `lhs` times `rhs`, plus `acc`, on float matrices or batches of them.
    MmaF = 73 "mmaf" (1, Pure, Own) { fast_acc @V13_3: bool, lhs: Value, rhs: Value, acc: Value }
    /// `lhs` times `rhs`, plus `acc`, from 8-bit to 32-bit integers. The sums wrap.
    MmaI = 74 "mmai" (1, Pure, Own) { lhs_signedness: Signedness, rhs_signedness: Signedness, lhs: Value, rhs: Value, acc: Value }
    /// Like `mmaf`, with each block of `lhs` and `rhs` along K first multiplied by its scale.
    MmaFScaled = 114 "mmaf_scaled" V13_3 (1, Pure, Own) { lhs: Value, rhs: Value, acc: Value, lhs_scale: Value, rhs_scale: Value }
    /// Folds an axis away. `body` takes a pair of scalars for each source, and yields one for each.
    Reduce = 88 "reduce" (n, Pure, Own) { axis: usize, identities: Box<[Literal]>, sources: Values, body: Region }
    /// The running fold along an axis, with a body like that of `reduce`.
    Scan = 94 "scan" (n, Pure, Own) { axis: usize, direction: Direction, identities: Box<[Literal]>, sources: Values, body: Region }

    // Control flow

    /// Runs one of two blocks, and gives what it yields.
    If = 50 "if" (n, Pure, Own) { condition: Value, then_block: Region, else_block: Region }
    /// Counts from `lower` to below `upper`. `body` takes the counter, then the carried values.
    For = 41 "for" (n, Pure, Own, joint) { unsigned @V13_2: bool, lower: Value, upper: Value, step: Value, initial: Values, body: Region }
    /// Repeats `body`, which takes the carried values, and gives what `break` hands it.
    Loop = 65 "loop" (n, Pure, Own) { initial: Values, body: Region }
    /// Leaves the innermost loop, which must be a `loop`.
    Break = 10 "break" (n, Terminator, Own) { values: Values }
    /// Starts the next pass of the innermost loop.
    Continue = 17 "continue" (n, Terminator, Own) { values: Values }
    /// Ends a block of `if`, `reduce` or `scan`.
    Yield = 109 "yield" (n, Terminator, Own) { values: Values }
    /// Ends the kernel.
    Return = 92 "return" (n, Terminator, Own) { values: Values }
    /// Fails the launch with `message` if any element of `condition` is false.
    /// The assembler uses the message as a `printf` format, so a `%` in it must be doubled.
    Assert = 5 "assert" (0, Observable, Own) { message: Arc<str>, condition: Value }
    /// Prints `values` as the C-style `format` says, and gives a token.
    PrintTko = 85 "print_tko" (n, Observable, Own) { format: Arc<str>, values: Values, token @V13_2: Option<Value> }
    /// `source`, with a promise about it.
    Assume = 6 "assume" (1, Pure, Own) { predicate: Predicate, source: Value }
    /// This tile block's place in the grid, as x, y and z.
    GetTileBlockId = 48 "get_tile_block_id" (3, Pure, Own) {}
    /// The size of the grid, as x, y and z.
    GetNumTileBlocks = 46 "get_num_tile_blocks" (3, Pure, Own) {}

    // Tokens

    /// A token that is ordered after nothing.
    MakeToken = 68 "make_token" (1, Pure, Own) {}
    /// A token that is ordered after all of `tokens`.
    JoinTokens = 60 "join_tokens" (n, Pure, Own) { tokens: Values }
    /// Orders accesses through different virtual addresses of the same memory.
    MemoryFenceAliasTko = 122 "memory_fence_alias_tko" V13_4 (1, Observable, Own) { token: Value }
    /// Lets the kernels that depend on this one start.
    GdcLaunchDependentsTko = 119 "gdc_launch_dependents_tko" V13_4 (1, Observable, Own) { token: Option<Value> }
    /// Waits until the kernels that this one depends on have finished, and their writes are visible.
    GdcWaitTko = 120 "gdc_wait_tko" V13_4 (1, Observable, Own) { token: Option<Value> }

    // Pointers

    /// Room for `count` elements until its block ends. With `global`, other tile blocks may use it.
    Alloca = 113 "alloca" V13_3 (1, Observable, Own) { global: bool, count: usize, alignment: usize }
    /// The address of the global called `name`.
    GetGlobal = 44 "get_global" (1, Pure, Own) { name: Arc<str> }
    /// Advances each pointer by a signed number of elements.
    Offset = 81 "offset" (1, Pure, Own) { pointer: Value, offset: Value }
    /// Addresses as pointers.
    IntToPtr = 51 "int_to_ptr" (1, Pure, Own) { source: Value }
    /// Pointers as 64-bit addresses.
    PtrToInt = 86 "ptr_to_int" (1, Pure, Own) { source: Value }
    /// The same addresses as pointers of another type.
    PtrToPtr = 87 "ptr_to_ptr" (1, Pure, Own) { source: Value }
    /// Loads through each pointer, and gives the tile with a token. Where `mask` is false, it gives `padding`.
    LoadPtrTko = 61 "load_ptr_tko" (2, Observable, Own) {
        order: MemoryOrder, scope: Option<MemoryScope>, hints: Option<Hints>,
        pointer: Value, mask: Option<Value>, padding: Option<Value>, token: Option<Value>,
    }
    /// Stores through each pointer for which `mask` is true.
    StorePtrTko = 101 "store_ptr_tko" (1, Observable, Own) {
        order: MemoryOrder, scope: Option<MemoryScope>, hints: Option<Hints>,
        pointer: Value, tile: Value, mask: Option<Value>, token: Option<Value>,
    }
    /// Stores `new` where memory holds the bits of `expected`, and gives the old values with a token.
    AtomicCasTko = 7 "atomic_cas_tko" (2, Observable, Own) {
        order: MemoryOrder, scope: MemoryScope,
        pointer: Value, expected: Value, new: Value, mask: Option<Value>, token: Option<Value>,
    }
    /// Combines `tile` with memory, and gives the old values with a token.
    AtomicRmwTko = 8 "atomic_rmw_tko" (2, Observable, Own) {
        order: MemoryOrder, scope: MemoryScope, mode: AtomicMode,
        pointer: Value, tile: Value, mask: Option<Value>, token: Option<Value>,
    }

    // Views

    /// A view of the memory at `base`. The operands fill in the type's dynamic sizes and strides.
    MakeTensorView = 67 "make_tensor_view" (n, Pure, Own) { base: Value, shape: Values, strides: Values }
    /// Cuts a tensor view into tiles.
    MakePartitionView = 66 "make_partition_view" (1, Pure, Own) { source: Value }
    /// Cuts a tensor view into tiles that start a fixed step apart, and so may overlap or leave gaps.
    MakeStridedView = 116 "make_strided_view" V13_3 (1, Pure, Own) { source: Value }
    /// Views a tensor as tiles whose rows along one axis are chosen by a tile of indices.
    MakeGatherScatterView = 115 "make_gather_scatter_view" V13_3 (1, Pure, Own) { source: Value }
    /// The sizes of a tensor view.
    GetTensorShape = 47 "get_tensor_shape" (n, Pure, Own) { source: Value }
    /// How many indices a view of tiles has along each axis.
    GetIndexSpaceShape = 45 "get_index_space_shape" (n, Pure, Own) { source: Value }
    /// Loads a tile, and gives it with a token. Undefined if `indices` name no tile.
    LoadViewTko = 62 "load_view_tko" (n, Observable, Own) {
        order: MemoryOrder, scope: Option<MemoryScope>, hints: Option<Hints>,
        in_bounds @V13_4: Box<[bool]>, view: Value, indices: Values, token: Option<Value>,
    }
    /// Stores the part of a tile that is inside the view. Undefined if `indices` name no tile.
    StoreViewTko = 102 "store_view_tko" (n, Observable, Own) {
        order: MemoryOrder, scope: Option<MemoryScope>, hints: Option<Hints>,
        in_bounds @V13_4: Box<[bool]>, tile: Value, view: Value, indices: Values, token: Option<Value>,
    }
    /// Atomically combines `tile` with a view's tile, and gives only a token.
    AtomicRedViewTko = 117 "atomic_red_view_tko" V13_3 (n, Observable, Own) {
        order: MemoryOrder, scope: MemoryScope, mode: AtomicMode,
        in_bounds @V13_5: Box<[bool]>, view: Value, indices: Values, tile: Value, token: Option<Value>,
    }
    /// Combines a tile from every copy of multicast memory, and gives it with a token.
    MultimemLoadReduceViewTko = 123 "multimem_load_reduce_view_tko" V13_5 (n, Observable, Own) {
        order: MemoryOrder, scope: Option<MemoryScope>, reduction: Reduction,
        in_bounds: Box<[bool]>, view: Value, indices: Values, token: Option<Value>,
    }
    /// Combines `tile` with every copy of multicast memory.
    MultimemReduceViewTko = 124 "multimem_reduce_view_tko" V13_5 (n, Observable, Own) {
        order: MemoryOrder, scope: MemoryScope, reduction: Reduction,
        in_bounds: Box<[bool]>, view: Value, tile: Value, indices: Values, token: Option<Value>,
    }
    /// Stores `tile` to every copy of multicast memory.
    MultimemStoreViewTko = 125 "multimem_store_view_tko" V13_5 (n, Observable, Own) {
        order: MemoryOrder, scope: Option<MemoryScope>,
        in_bounds: Box<[bool]>, view: Value, tile: Value, indices: Values, token: Option<Value>,
    }

    // Our own. No file holds one, and legalising turns all but `ptx` into plain Tile IR.

    /// A weak `load_view_tko` if the scalar `mask` is true. Otherwise `indices` may be anything, no
    /// memory is read, and the whole tile is the view's padding.
    LoadViewMasked = 65536 "load_view_masked" (1, Observable, Own) {
        hints: Option<Hints>, view: Value, indices: Values, mask: Value, token: Option<Value>,
    }
    /// The profiler's annotation that thread-level IR calls `intrinsic`, with scalar operands. One
    /// that starts a range gives its token, an `i32`. Legalising removes it.
    Annotate = 65537 "annotate" (n, Observable, Own) {
        intrinsic: Arc<str>, name: Option<Arc<str>>, is_signed: bool, operands: Values,
    }
    /// Applies a PTX instruction that has no effects to each element. Its inputs are `tiles` where
    /// `is_tile` says so, and otherwise `constants`. Only the native back end compiles it.
    Ptx = 65538 "ptx" (n, Pure, Own) {
        opcode: Arc<str>, is_tile: Box<[bool]>, constants: Box<[Literal]>, tiles: Values,
    }
}
