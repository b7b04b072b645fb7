//! The constant options of operations and kernels.

use std::fmt;

use warptile_target::Arch;

use crate::ScalarType;
use crate::field::{Field, FieldType};

/// Defines enums whose variants stand in wire order. `default` names the value that a bytecode
/// version without the field implies.
macro_rules! enums {
    ($(
        $(#[$doc:meta])* $name:ident $(default $default:ident)? {
            $($variant:ident $text:literal),* $(,)?
        }
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $(#[doc = concat!("`", $text, "`.")] $variant,)*
        }

        impl $name {
            /// The name in Tile IR.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.name())
            }
        }

        impl FieldType for $name {
            fn view(&self) -> Field<'_> {
                let is_default = [$(Self::$default)?].contains(self);
                Field::Enum { code: *self as u8, name: self.name(), is_default }
            }
        }
    )*};
}

enums! {
    /// How a result is rounded, or how closely it is approximated.
    Rounding default Full {
        NearestEven "nearest_even", Zero "zero", NegativeInf "negative_inf",
        PositiveInf "positive_inf", Approx "approx", Full "full",
        NearestIntToZero "nearest_int_to_zero",
    }
    /// A promise that an integer operation does not wrap.
    Overflow default None {
        None "none", NoSignedWrap "no_signed_wrap", NoUnsignedWrap "no_unsigned_wrap",
        NoWrap "no_wrap",
    }
    /// How an operation reads its integers.
    Signedness { Unsigned "unsigned", Signed "signed" }
    /// What a comparison asks.
    Comparison {
        Equal "equal", NotEqual "not_equal", LessThan "less_than",
        LessThanOrEqual "less_than_or_equal", GreaterThan "greater_than",
        GreaterThanOrEqual "greater_than_or_equal",
    }
    /// Whether a comparison with NaN is true (unordered) or false (ordered).
    NanOrdering { Unordered "unordered", Ordered "ordered" }
    /// The end from which a scan starts.
    Direction { Forward "forward", Reverse "reverse" }
    /// What a memory access promises about other accesses.
    MemoryOrder {
        Weak "weak", Relaxed "relaxed", Acquire "acquire", Release "release", AcqRel "acq_rel",
    }
    /// The threads to which a memory order applies.
    MemoryScope { TileBlock "tl_blk", Device "device", System "sys" }
    /// What a load gives beyond the edge of a tensor. All but zero are for floats.
    Padding { Zero "zero", NegZero "neg_zero", Nan "nan", PosInf "pos_inf", NegInf "neg_inf" }
}

impl Padding {
    /// The padding as an element of type `ty`, if that type has such a value.
    pub fn bits(self, ty: ScalarType) -> Option<u64> {
        let format = ty.float_format();
        Some(match self {
            Padding::Zero => 0,
            Padding::NegZero => format?.sign_bit(),
            Padding::Nan => format?.encode(f64::NAN),
            Padding::PosInf => format?.infinity()?,
            Padding::NegInf => format?.infinity()? | format?.sign_bit(),
        })
    }
}

/// A typed constant: the identity of a reduction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Literal {
    /// Its type.
    pub ty: ScalarType,
    /// Its bits, zero-extended.
    pub bits: u64,
}

/// What `assume` promises about each element. A false promise is undefined behaviour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Predicate {
    /// An integer, or an address in bytes, is a multiple of this power of two.
    DivBy(u64),
    /// A signed integer lies between two inclusive bounds.
    Bounded {
        /// The least it can be.
        lower: Option<i64>,
        /// The most it can be.
        upper: Option<i64>,
    },
}

/// Advice to the assembler. It changes speed and never results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Hint {
    /// For a kernel: how many thread blocks form one tile block.
    ClusterSize(u32),
    /// For a kernel: how many blocks should fit on a multiprocessor at once.
    Occupancy(u32),
    /// For a kernel: how many warps of a block compute.
    WorkerWarps(u32),
    /// For a load or store: how slow it is expected to be, from 1 to 10.
    Latency(u32),
    /// For a load or store: whether the tensor memory accelerator may carry it out.
    AllowTma(bool),
}

impl Hint {
    /// The name in Tile IR.
    pub const fn name(self) -> &'static str {
        match self {
            Hint::ClusterSize(_) => "num_cta_in_cga",
            Hint::Occupancy(_) => "occupancy",
            Hint::WorkerWarps(_) => "num_worker_warps_per_cta",
            Hint::Latency(_) => "latency",
            Hint::AllowTma(_) => "allow_tma",
        }
    }

    /// Refuses a value that the assembler would drop without a word.
    pub fn check(self) -> Result<(), HintError> {
        let (value, valid, allowed) = match self {
            Hint::ClusterSize(n) => (n, n.is_power_of_two() && n <= 16, "1, 2, 4, 8 or 16"),
            Hint::Occupancy(n) => (n, (1..=32).contains(&n), "1 to 32"),
            Hint::WorkerWarps(n) => (n, n == 4 || n == 8, "4 or 8"),
            Hint::Latency(n) => (n, (1..=10).contains(&n), "1 to 10"),
            Hint::AllowTma(_) => return Ok(()),
        };
        if valid { Ok(()) } else { Err(HintError { name: self.name(), value, allowed }) }
    }
}

/// A hint whose value is out of range.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[error("the hint `{name}` cannot be {value}")]
#[diagnostic(help("use {allowed}"))]
pub struct HintError {
    name: &'static str,
    value: u32,
    allowed: &'static str,
}

/// Hints for one architecture, or with `None` for any.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HintGroup {
    /// The architecture to which they apply.
    pub arch: Option<Arch>,
    /// The hints.
    pub hints: Vec<Hint>,
}

/// The hints of a kernel, a load or a store.
pub type Hints = Box<[HintGroup]>;
