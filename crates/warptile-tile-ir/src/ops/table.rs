//! The op table. The builder, the verifier, the target check and the encoder all read it.

use warptile_target::BytecodeVersion;

use super::{Effect, OpInfo, ResultCount, Typing, ops};
use crate::field::FieldType;
use crate::{
    Block, Comparison, Direction, Field, FieldInfo, Hints, Literal, MemoryOrder, MemoryScope,
    NanOrdering, Overflow, Predicate, Rounding, Signedness, Value,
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
    Tanh = 106 "tanh" (1, Pure, Floats) { rounding: Rounding, source: Value }
    /// The angle whose tangent is `lhs / rhs`.
    Atan2 = 110 "atan2" (1, Pure, Floats) { lhs: Value, rhs: Value }

    // Integer arithmetic

    /// The absolute value of a signed integer. The least value gives itself.
    AbsI = 1 "absi" (1, Pure, Ints) { source: Value }
    /// The negation.
    NegI = 80 "negi" (1, Pure, Ints) { overflow: Overflow, source: Value }
    /// The sum.
    AddI = 3 "addi" (1, Pure, Ints) { overflow: Overflow, lhs: Value, rhs: Value }
    /// The difference.
    SubI = 104 "subi" (1, Pure, Ints) { overflow: Overflow, lhs: Value, rhs: Value }
    /// The low half of the product.
    MulI = 78 "muli" (1, Pure, Ints) { overflow: Overflow, lhs: Value, rhs: Value }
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

    // Making and reshaping tiles

    /// A tile of constants: the bits of each element, or of one that fills it.
    Constant = 16 "constant" (1, Pure, Own) { elements: Box<[u64]> }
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

    // Combining elements

    /// `lhs` times `rhs`, plus `acc`, on float matrices or batches of them.
    MmaF = 73 "mmaf" (1, Pure, Own) { fast_acc @V13_3: bool, lhs: Value, rhs: Value, acc: Value }
    /// `lhs` times `rhs`, plus `acc`, from 8-bit to 32-bit integers.
    MmaI = 74 "mmai" (1, Pure, Own) { lhs_signedness: Signedness, rhs_signedness: Signedness, lhs: Value, rhs: Value, acc: Value }
    /// Folds an axis away. `body` takes a pair of scalars for each source, and yields one for each.
    Reduce = 88 "reduce" (n, Pure, Own) { axis: usize, identities: Box<[Literal]>, sources: Values, body: Region }
    /// The running fold along an axis, with a body like that of `reduce`.
    Scan = 94 "scan" (n, Pure, Own) { axis: usize, direction: Direction, identities: Box<[Literal]>, sources: Values, body: Region }

    // Control flow

    /// Runs one of two blocks, and gives what it yields.
    If = 50 "if" (n, Pure, Own) { condition: Value, then_block: Region, else_block: Region }
    /// Counts from `lower` to below `upper`. `body` takes the counter, then the carried values.
    For = 41 "for" (n, Pure, Own, joint) { unsigned: bool, lower: Value, upper: Value, step: Value, initial: Values, body: Region }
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
    Assert = 5 "assert" (0, Observable, Own) { message: Box<str>, condition: Value }
    /// `source`, with a promise about it.
    Assume = 6 "assume" (1, Pure, Own) { predicate: Predicate, source: Value }
    /// This tile block's place in the grid, as x, y and z.
    GetTileBlockId = 48 "get_tile_block_id" (3, Pure, Own) {}
    /// The size of the grid, as x, y and z.
    GetNumTileBlocks = 46 "get_num_tile_blocks" (3, Pure, Own) {}

    // Memory

    /// A token that is ordered after nothing.
    MakeToken = 68 "make_token" (1, Pure, Own) {}
    /// A view of the memory at `base`. The operands fill in the type's dynamic sizes and strides.
    MakeTensorView = 67 "make_tensor_view" (n, Pure, Own) { base: Value, shape: Values, strides: Values }
    /// Cuts a tensor view into tiles.
    MakePartitionView = 66 "make_partition_view" (1, Pure, Own) { source: Value }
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
}
