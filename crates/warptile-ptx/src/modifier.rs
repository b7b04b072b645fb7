//! A form's modifiers as typed values.

use crate::Form;
use crate::table::{TABLE, modifier_number};
use crate::types::Type;

/// A kind of modifier, which [`Form::get`] and [`Form::each`] can look for.
pub trait Modifier: Copy {
    /// The value that `word`, without its dot, stands for.
    fn named(word: &str) -> Option<Self>;
}

macro_rules! modifiers {
    ($($(#[$doc:meta])* $kind:ident { $($variant:ident $word:literal $(| $alias:literal)?,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $kind {
            $(#[doc = concat!("`.", $word, "`" $(, " or `.", $alias, "`")?)] $variant,)*
        }

        impl $kind {
            /// Its name, without the dot.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $word,)* }
            }
        }

        impl Modifier for $kind {
            fn named(word: &str) -> Option<Self> {
                match word { $($word $(| $alias)? => Some(Self::$variant),)* _ => None }
            }
        }
    )*};
}

modifiers! {
    /// A type that an instruction names.
    DataType {
        Pred "pred", B1 "b1", B2 "b2", B4 "b4", B8 "b8", B16 "b16", B32 "b32", B64 "b64", B128 "b128",
        U2 "u2", U4 "u4", U8 "u8", U16 "u16", U32 "u32", U64 "u64",
        S2 "s2", S4 "s4", S8 "s8", S16 "s16", S32 "s32", S64 "s64",
        U8x4 "u8x4", S8x4 "s8x4", U16x2 "u16x2", S16x2 "s16x2",
        F16 "f16", Bf16 "bf16", Tf32 "tf32", F32 "f32", F64 "f64",
        F16x2 "f16x2", Bf16x2 "bf16x2", F32x2 "f32x2",
        E2m1 "e2m1", E2m3 "e2m3", E3m2 "e3m2", E4m3 "e4m3", E5m2 "e5m2", Ue4m3 "ue4m3", Ue8m0 "ue8m0",
        E2m1x2 "e2m1x2", E2m3x2 "e2m3x2", E3m2x2 "e3m2x2", E4m3x2 "e4m3x2", E5m2x2 "e5m2x2",
        S2f6x2 "s2f6x2", Ue5m3x2 "ue5m3x2", Ue8m0x2 "ue8m0x2",
        E2m1x4 "e2m1x4", E2m1p4x4 "e2m1p4x4", E2m3x4 "e2m3x4", E3m2x4 "e3m2x4", E4m3x4 "e4m3x4",
        E5m2x4 "e5m2x4", Ue8m0x4 "ue8m0x4",
    }

    /// A state space, with its qualifier.
    StateSpace {
        Global "global", SharedCta "shared::cta" | "shared", SharedCluster "shared::cluster",
        Local "local", Const "const", Param "param", ParamEntry "param::entry", ParamFunc "param::func",
    }

    /// How a result is rounded.
    Rounding {
        NearestEven "rn", NearestAway "rna", Zero "rz", Down "rm", Up "rp", Stochastic "rs",
        NearestInteger "rni", Truncate "rzi", Floor "rmi", Ceil "rpi", Approximate "approx",
    }

    /// The test of `set` and `setp`.
    Comparison {
        Eq "eq", Ne "ne", Lt "lt", Le "le", Gt "gt", Ge "ge", Lo "lo", Ls "ls", Hi "hi", Hs "hs",
        Equ "equ", Neu "neu", Ltu "ltu", Leu "leu", Gtu "gtu", Geu "geu", Num "num", Nan "nan",
    }

    /// What an atomic, a reduction or a comparison combines its values with.
    Operation {
        Add "add", Min "min", Max "max", Inc "inc", Dec "dec", And "and", Or "or", Xor "xor",
        Exch "exch", Cas "cas", Popc "popc",
    }

    /// The memory ordering of an access or a fence.
    Semantics {
        Weak "weak", Volatile "volatile", Relaxed "relaxed", Acquire "acquire", Release "release",
        AcqRel "acq_rel", Sc "sc",
    }

    /// The threads that an access or a fence synchronises with.
    Scope { Cta "cta", Cluster "cluster", Gpu "gpu" | "gl", Sys "sys", }

    /// How a matrix lies in memory or in registers.
    Layout { Row "row", Col "col", }
}

impl DataType {
    /// Its width, with all its lanes. A predicate has one bit.
    pub fn bits(self) -> u32 {
        Type::named(self.name()).expect("the table knows every data type").bits.into()
    }
}

impl Form {
    /// Its modifiers in the table's order, each with its dot.
    pub fn modifiers(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.words.into_iter().skip(1).take_while(|word| *word != 0).map(|word| TABLE.text(word))
    }

    /// Whether it has the modifier, such as `.ftz`.
    pub fn has(&self, modifier: &str) -> bool {
        self.modifiers().any(|own| own == modifier)
    }

    /// Its modifiers of one kind, in order.
    ///
    /// ```
    /// use warptile_ptx::{DataType, Form, Opcode, Rounding};
    ///
    /// let form = Form::find("cvt.f16.f32.rz")?[0];
    /// assert_eq!(form.opcode(), Opcode::Cvt);
    /// assert_eq!(form.get(), Some(Rounding::Zero));
    /// assert!(form.each::<DataType>().eq([DataType::F16, DataType::F32]));
    /// # Ok::<(), warptile_ptx::Error>(())
    /// ```
    pub fn each<M: Modifier>(&self) -> impl Iterator<Item = M> + use<M> {
        self.modifiers().filter_map(|modifier| M::named(&modifier[1..]))
    }

    /// Its first modifier of one kind.
    pub fn get<M: Modifier>(&self) -> Option<M> {
        self.each().next()
    }

    /// The number in its modifier that matches `pattern`, where `#` stands for the number: `.v#` for
    /// a vector's length, `.x#` for a count of matrices, or `.#d` for a tensor's rank.
    pub fn number(&self, pattern: &str) -> Option<u32> {
        modifier_number(&self.words, pattern, 0)
    }

    /// The M, N and K of a modifier such as `.m16n8k16`.
    pub fn matrix_shape(&self) -> Option<[u32; 3]> {
        let extent = |index| modifier_number(&self.words, ".m#n#k#", index);
        Some([extent(0)?, extent(1)?, extent(2)?])
    }
}
