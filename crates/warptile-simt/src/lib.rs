//! A structured, thread-level IR for NVIDIA GPUs, written out as PTX or as CUDA C++.
//!
//! A [`Builder`] or [`Module::parse`] makes a [`Module`], which is verified and then immutable.
//! Variables are typed, lexically scoped and assignable. Control flow is `if`, `for` and `loop`.
//! Any instruction of [`warptile_ptx`]'s table is a statement. Nothing here needs CUDA.
//!
//! ```
//! use warptile_simt::{Builder, Id, Op, Scalar, Space, Type};
//!
//! let mut builder = Builder::new("count");
//! let out = builder.param(Type::Pointer(Space::Global, Scalar::U32));
//! let thread = builder.compute(Scalar::U32, Op::Id(Id::ThreadX), []);
//! let place = builder.offset(out, thread);
//! builder.store(place, [thread.into()]);
//! let module = builder.finish()?;
//!
//! assert!(module.ptx("sm_80".parse()?)?.text().contains("st.global.b32 [%v2], %v1;"));
//! assert!(module.to_string().contains("let %v1: u32 = thread.x"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod builder;
mod call;
mod cuda;
mod error;
mod fold;
mod gate;
mod ir;
mod layout;
mod ops;
mod pdl;
mod profiling;
mod ptx;
mod simplify;
mod text;
mod types;
mod verify;

pub use builder::{Builder, Outer, Range};
pub use cuda::Lines;
pub use error::Error;
pub use ir::{
    Action, Block, Bounds, Kernel, LoopKind, Module, Operand, Statement, Team, Unroll, Var,
};
pub use ops::{Id, Op};
pub use pdl::{EarlyAccess, Waiting};
pub use profiling::{Annotation, Instrumentation, Intrinsic};
pub use ptx::Ptx;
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

            pub(crate) fn named(name: &str) -> Option<Self> {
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

/// `text` between quotes, as PTX and C++ read it. Octal escapes cannot run into what follows.
fn quoted(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b' '..=b'~' if !b"\"\\?".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(escape).collect::<String>())
}

fn joined(items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Gives each distinct text a number, in order of first use.
#[derive(Default)]
struct Numbering(rustc_hash::FxHashMap<String, usize>);

impl Numbering {
    fn number(&mut self, text: &str) -> usize {
        let next = self.0.len();
        self.0.get(text).copied().unwrap_or_else(|| *self.0.entry(text.to_owned()).or_insert(next))
    }

    fn ordered(&self) -> impl Iterator<Item = &str> {
        let mut texts: Vec<_> =
            self.0.iter().map(|(text, number)| (number, text.as_str())).collect();
        texts.sort_unstable();
        texts.into_iter().map(|(_, text)| text)
    }
}
