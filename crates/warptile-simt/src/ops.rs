//! The tables of operations that give one value and have no effect.

use crate::named;

/// Where an [`Id`] comes from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    /// A special register, and its name in CUDA C++.
    Register(&'static str, &'static str),
    /// A special register that C++ has no plain name for.
    Special(&'static str),
    /// The thread's number in its block, divided by this.
    Threads(u32),
}
use Origin::{Register, Special, Threads};

named! {
    /// A thread's place in the launch, which is an `i32` or a `u32`, or an extent, which is an `i32`.
    Id (origin: Origin, is_extent: bool) {
        ThreadX "thread.x" (Register("%tid.x", "threadIdx.x"), false),
        ThreadY "thread.y" (Register("%tid.y", "threadIdx.y"), false),
        ThreadZ "thread.z" (Register("%tid.z", "threadIdx.z"), false),
        /// The thread's number in its block, with x counting fastest.
        Thread "thread" (Threads(1), false),
        /// The thread's number in its warp.
        Lane "lane" (Special("%laneid"), false),
        /// The warp's number in its block.
        Warp "warp" (Threads(32), false),
        /// The number in its block of the group of four warps.
        Warpgroup "warpgroup" (Threads(128), false),
        BlockX "block.x" (Register("%ctaid.x", "blockIdx.x"), false),
        BlockY "block.y" (Register("%ctaid.y", "blockIdx.y"), false),
        BlockZ "block.z" (Register("%ctaid.z", "blockIdx.z"), false),
        /// The block's number in its cluster.
        BlockInCluster "block_in_cluster" (Special("%cluster_ctarank"), false),
        ClusterX "cluster.x" (Special("%clusterid.x"), false),
        ClusterY "cluster.y" (Special("%clusterid.y"), false),
        ClusterZ "cluster.z" (Special("%clusterid.z"), false),
        ThreadsX "threads.x" (Register("%ntid.x", "blockDim.x"), true),
        ThreadsY "threads.y" (Register("%ntid.y", "blockDim.y"), true),
        ThreadsZ "threads.z" (Register("%ntid.z", "blockDim.z"), true),
        BlocksX "blocks.x" (Register("%nctaid.x", "gridDim.x"), true),
        BlocksY "blocks.y" (Register("%nctaid.y", "gridDim.y"), true),
        BlocksZ "blocks.z" (Register("%nctaid.z", "gridDim.z"), true),
        BlocksInCluster "blocks_in_cluster" (Special("%cluster_nctarank"), true),
        ClustersX "clusters.x" (Special("%nclusterid.x"), true),
        ClustersY "clusters.y" (Special("%nclusterid.y"), true),
        ClustersZ "clusters.z" (Special("%nclusterid.z"), true),
    }
}

/// How the types of an operation's operands and result relate.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rule {
    /// So many operands of the result's type, which is one of a family or a vector of that.
    Same(usize, Family),
    Compare,
    Select,
    Convert,
    Bitcast,
    Offset,
    Aligned,
    Pack,
    Extract,
    Array(crate::Space),
    Id(Id),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Family {
    Any,
    Numbers,
    Signed,
    Floats,
    Integers,
    /// Integers of 32 or 64 bits.
    Words,
    Bits,
}

macro_rules! ops {
    ($($(#[$doc:meta])* $variant:ident $name:literal $rule:expr,)*) => {
        /// An operation of a `let`. Integers wrap. A multiply and an add of floats may be fused.
        ///
        /// Arithmetic, math functions and conversions of vectors work lane by lane.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Op {
            $($(#[$doc])* #[doc = ""] #[doc = concat!("Written `", $name, "`.")] $variant,)*
            /// A place in the launch, or an extent of it.
            Id(Id),
        }

        impl Op {
            /// Its name in the text form.
            pub fn name(self) -> &'static str {
                match self { $(Op::$variant => $name,)* Op::Id(id) => id.name() }
            }

            pub(crate) fn named(name: &str) -> Option<Op> {
                match name { $($name => Some(Op::$variant),)* _ => Id::named(name).map(Op::Id) }
            }

            pub(crate) fn rule(self) -> Rule {
                use {Family::*, Rule::*, crate::Space};
                match self { $(Op::$variant => $rule,)* Op::Id(id) => Rule::Id(id) }
            }
        }
    };
}

ops! {
    Copy "copy" Same(1, Any),
    Neg "neg" Same(1, Signed),
    Abs "abs" Same(1, Signed),
    Not "not" Same(1, Bits),
    Floor "floor" Same(1, Floats),
    Ceil "ceil" Same(1, Floats),
    Sqrt "sqrt" Same(1, Floats),
    Add "add" Same(2, Numbers),
    Sub "sub" Same(2, Numbers),
    Mul "mul" Same(2, Numbers),
    /// Integers round toward zero. Their division by zero, or overflow, is undefined.
    Div "div" Same(2, Numbers),
    /// For integers it is undefined where the division is. For floats it is exact, as Rust's `%` is.
    Rem "rem" Same(2, Numbers),
    /// The high half of the product.
    MulHigh "mul_high" Same(2, Words),
    /// A number beats a NaN.
    Min "min" Same(2, Numbers),
    /// A number beats a NaN.
    Max "max" Same(2, Numbers),
    And "and" Same(2, Bits),
    Or "or" Same(2, Bits),
    Xor "xor" Same(2, Bits),
    /// Undefined unless the amount is below the width.
    Shl "shl" Same(2, Integers),
    /// Undefined unless the amount is below the width.
    Shr "shr" Same(2, Integers),
    /// `a * b + c`, rounded once.
    MulAdd "mul_add" Same(3, Floats),
    /// `1 / sqrt(x)`.
    Rsqrt "rsqrt" Same(1, Floats),
    Exp "exp" Same(1, Floats),
    Exp2 "exp2" Same(1, Floats),
    Ln "ln" Same(1, Floats),
    Log2 "log2" Same(1, Floats),
    Sin "sin" Same(1, Floats),
    Cos "cos" Same(1, Floats),
    Tan "tan" Same(1, Floats),
    Sinh "sinh" Same(1, Floats),
    Cosh "cosh" Same(1, Floats),
    Tanh "tanh" Same(1, Floats),
    /// The first operand to the power of the second.
    Pow "pow" Same(2, Floats),
    /// The angle of a point, from its `y` and then its `x`.
    Atan2 "atan2" Same(2, Floats),
    Eq "eq" Compare,
    /// The one comparison that a NaN satisfies.
    Ne "ne" Compare,
    Lt "lt" Compare,
    Le "le" Compare,
    Gt "gt" Compare,
    Ge "ge" Compare,
    /// The second operand if the first is true, and otherwise the third.
    Select "select" Select,
    /// A number as another type, or a pointer to or from the generic space. Floats round to nearest.
    /// Going to an integer they drop their fraction, and are undefined out of range.
    Convert "convert" Convert,
    /// The same bits as another type of the same width. A vector's first lane has the low bits.
    Bitcast "bitcast" Bitcast,
    /// A vector, from an operand for each lane.
    Pack "pack" Pack,
    /// One lane of a vector, by its constant number.
    Extract "extract" Extract,
    /// A pointer, moved by a number of elements.
    Offset "offset" Offset,
    /// An integer or an address that is promised to be a multiple of a constant power of two.
    Aligned "aligned" Aligned,
    /// A thread's array, from a constant length and alignment. It stays in registers if all its
    /// indices are constant once loops are unrolled.
    Registers "registers" Array(Space::Local),
    /// An array in static shared memory, from a constant length and alignment.
    Shared "shared" Array(Space::Shared),
    /// The same with no limit of 48 KiB, which needs a target such as `sm_90a`.
    LargeShared "large_shared" Array(Space::Shared),
    /// The same in dynamic shared memory, after the arrays that come before it.
    DynamicShared "dynamic_shared" Array(Space::Shared),
}

impl Op {
    /// For a math function, how many ulps its `f32` or `f64` result may be from the correctly rounded
    /// one. An `f16` or a `bf16` result is within one.
    pub fn max_ulps(self) -> Option<u32> {
        match self {
            Op::Rsqrt | Op::Exp2 | Op::Ln | Op::Log2 | Op::Sin | Op::Cos => Some(2),
            Op::Sinh | Op::Cosh | Op::Tanh | Op::Tan | Op::Pow | Op::Atan2 => Some(3),
            Op::Exp => Some(4),
            _ => None,
        }
    }
}
