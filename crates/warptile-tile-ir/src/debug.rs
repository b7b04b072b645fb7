//! Debug information: where operations came from.

use std::sync::Arc;

use warptile_target::Span;

use crate::{ScopeId, SpanId};

/// The origin of an operation or a kernel. It refers only to ids that were made before its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Location {
    /// A place in the kernel that uses it. The encoder makes up the scopes around it.
    Plain(Span),
    /// A place in a stated scope.
    Scoped(Span, ScopeId),
    /// A place in a function that was inlined. `None` is a place that is not known.
    CallSite {
        /// The place in the inlined function.
        callee: Option<SpanId>,
        /// The place of the call.
        caller: Option<SpanId>,
    },
}

/// A source file, as a debugger looks for it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DebugFile {
    /// Its name.
    pub name: Arc<str>,
    /// The folder that `name` is relative to.
    pub directory: Arc<str>,
}

/// A part of the source that holds locations.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Scope {
    /// A source function.
    Subprogram {
        /// The file that defines it.
        file: DebugFile,
        /// The line of its definition.
        line: u32,
        /// Its name in the source.
        name: Arc<str>,
        /// Its symbol.
        linkage_name: Arc<str>,
        /// The main file of its compile unit.
        unit: DebugFile,
        /// The line on which its body starts.
        scope_line: u32,
        /// Flags, which bytecode holds from 13.5 on.
        flags: u32,
    },
    /// A lexical block.
    Block {
        /// The scope around it, which was made before it.
        parent: ScopeId,
        /// The file that holds it.
        file: DebugFile,
        /// The line on which it starts.
        line: u32,
        /// The column in which it starts.
        column: u32,
    },
}
