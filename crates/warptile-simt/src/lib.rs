#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod builder;
mod call;
mod cuda;
mod error;
mod fold;
mod gate;
mod graph;
mod ir;
mod layout;
mod ops;
mod passes;
mod pdl;
mod profiling;
mod select;
mod strings;
mod text;
mod tidy;
mod types;
mod verify;

use std::fmt::{Display, Write};

pub use builder::{Builder, Outer, Range};
pub use cuda::Lines;
pub use error::Error;
pub use ir::{
    Action, Block, Bounds, Global, Instruction, Kernel, LoopKind, Module, Operand, PtxOperand,
    Register, Statement, Team, Unroll, Var,
};
pub use ops::{Id, Op};
pub use passes::Pass;
pub use profiling::{Annotation, Instrumentation, Intrinsic};
pub use select::Ptx;
pub use types::{Scalar, Space, Type};
pub use verify::{MAX_NESTING, MAX_STATEMENTS};
pub use warptile_iket as iket;
pub use warptile_ptx::{IsaVersion, Target};

/// Every fault that was found, each at its place.
pub type Faults = warptile_target::Diagnostics<Error>;

/// Defines an enum whose variants each have a name in the text form, and any further columns.
macro_rules! named {
    (
        $(#[$doc:meta])* $name:ident $(($($column:ident: $type:ty),*))? {
            $($(#[$about:meta])* $variant:ident $text:literal $(($($row:tt)*))?,)*
        }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$about])* #[doc = ""] #[doc = concat!("Written `", $text, "`.")] $variant,)*
        }

        impl $name {
            /// Every one.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in the text form.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }

            /// The one with this name.
            pub fn named(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|known| known.name() == name)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.name())
            }
        }

        $crate::named!(@columns $name [$($($column: $type),*)?] $($variant $(($($row)*))?)*);
    };
    (@columns $name:ident [] $($variant:ident)*) => {};
    (@columns $name:ident [$($column:ident: $type:ty),+] $($variant:ident $row:tt)*) => {
        impl $name {
            fn row(self) -> ($($type,)+) {
                match self { $(Self::$variant => $row,)* }
            }
        }
        $crate::named!(@getters $name ($($column,)+) $($column: $type),+);
    };
    (@getters $name:ident $pattern:tt $($column:ident: $type:ty),+) => {
        #[allow(unused_variables)]
        impl $name {$(
            pub(crate) fn $column(self) -> $type {
                let $pattern = self.row();
                $column
            }
        )+}
    };
}
use named;

fn joined(items: impl IntoIterator<Item = impl Display>) -> String {
    let (mut out, mut separator) = (String::new(), "");
    for item in items {
        _ = write!(out, "{separator}{item}");
        separator = ", ";
    }
    out
}

/// Gives each distinct text a number, in order of first use.
#[derive(Default)]
struct Numbering(rustc_hash::FxHashMap<String, usize>);

impl Numbering {
    fn number(&mut self, text: &str) -> usize {
        let next = self.0.len();
        self.0.get(text).copied().unwrap_or_else(|| *self.0.entry(text.to_owned()).or_insert(next))
    }

    /// The number of a text that has one.
    fn get(&self, text: &str) -> usize {
        self.0[text]
    }

    fn ordered(&self) -> impl Iterator<Item = &str> {
        let mut texts = vec![""; self.0.len()];
        self.0.iter().for_each(|(text, number)| texts[*number] = text);
        texts.into_iter()
    }
}
