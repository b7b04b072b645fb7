//! Directives that declare nothing.

use super::SymbolId;
use crate::{IsaVersion, Target};

/// A directive that declares nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Directive {
    /// `.version`
    Version(IsaVersion),
    /// `.target`, with any options such as `debug`. A line may have only options.
    Target(Option<Target>, Vec<&'static str>),
    /// `.address_size 64`. No other size can be compiled.
    AddressSize,
    /// `.file`: a number for [`Loc`], a path, and any timestamp and size.
    File(u32, String, Vec<u64>),
    /// `.loc`: where in the source the instructions after it come from.
    Loc(Loc, Option<Box<InlinedAt>>),
    /// `.pragma`, with its strings.
    Pragma(Vec<String>),
    /// `.alias`: a function that is only declared, and the one that it stands for.
    Alias(SymbolId, SymbolId),
    /// A directive in a function's head, and its numbers.
    Function(FunctionDirective, Vec<u64>),
    /// Text for debuggers that has no bearing on the code: `.language`, `.loc_intermediate`, a
    /// section of intermediate source, or a line of a `.section`.
    Debug(String),
}

/// A place in a source file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Loc {
    /// The number that `.file` gives the file.
    pub file: u32,
    /// The line, from 1.
    pub line: u32,
    /// The column.
    pub column: u32,
}

/// The call that a [`Loc`]'s function was inlined into.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InlinedAt {
    /// The label in `.debug_str` of the inlined function's name, with any offset.
    pub function_name: String,
    /// The place of the call.
    pub call: Loc,
}

macro_rules! function_directives {
    ($($variant:ident $keyword:literal $most:literal,)*) => {
        /// A directive between a function's parameters and its body.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum FunctionDirective {
            $(#[doc = concat!("`", $keyword, "`")] $variant,)*
        }

        impl FunctionDirective {
            /// Its keyword, with the dot.
            pub fn keyword(self) -> &'static str {
                match self { $(Self::$variant => $keyword,)* }
            }

            pub(crate) fn named(keyword: &str) -> Option<Self> {
                match keyword { $($keyword => Some(Self::$variant),)* _ => None }
            }

            /// The most numbers that follow it. Unless that is none, at least one does.
            pub(crate) fn most_values(self) -> usize {
                match self { $(Self::$variant => $most,)* }
            }
        }
    };
}

function_directives! {
    MaxRegisters ".maxnreg" 1,
    MaxThreads ".maxntid" 3,
    RequiredThreads ".reqntid" 3,
    MinBlocksPerSm ".minnctapersm" 1,
    MinBlockMemory ".minperctamemory" 1,
    RequiredClusterShape ".reqnctapercluster" 3,
    MaxClusterRank ".maxclusterrank" 1,
    ExplicitCluster ".explicitcluster" 0,
    BlocksAreClusters ".blocksareclusters" 0,
    NoReturn ".noreturn" 0,
    AbiPreserve ".abi_preserve" 1,
    AbiPreserveControl ".abi_preserve_control" 1,
}
