//! Why a module is refused.

use crate::text::VERSION;
use crate::{Scalar, Target, Team, Type, Var};

/// A fault in thread-level IR, or something that a target cannot do.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what the variant and its fields are")]
pub enum Error {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Ptx(#[from] warptile_ptx::Error),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Iket(#[from] warptile_iket::Error),

    #[error("`{what}` takes {takes}")]
    #[diagnostic(help("give it just those, with its name last"))]
    Intrinsic { what: &'static str, takes: &'static str },

    #[error("a range's token {fault}")]
    #[diagnostic(help(
        "keep tokens in u32 variables of their own, from `iket.start` to `iket.end`"
    ))]
    Token { fault: &'static str },

    #[error("expected {expected}, found {found}")]
    Syntax { expected: String, found: String },

    #[error("this is version {found} of the text form, and the newest known is {VERSION}")]
    #[diagnostic(help("use a newer warptile"))]
    Version { found: u32 },

    #[error("more than {limit} {what}")]
    #[diagnostic(help("split the kernel, or unroll less"))]
    Limit { what: &'static str, limit: usize },

    #[error("{name:?} cannot name a kernel or a global")]
    #[diagnostic(help(
        "use ASCII letters, digits and `_`, start with a letter, and give each its own name"
    ))]
    Name { name: String },

    #[error("`{name}` is not in scope")]
    #[diagnostic(help("declare it before this line, in this block or one around it"))]
    Undeclared { name: String },

    #[error("`{var}` is declared twice")]
    #[diagnostic(help("use `set` to give a variable a new value"))]
    Redeclared { var: Var },

    #[error("`{var}` is a parameter, an array or a loop's variable, and cannot be assigned")]
    #[diagnostic(help("copy it to a new variable"))]
    Fixed { var: Var },

    #[error("`{what}` takes {expected}, not {found}")]
    #[diagnostic(help("convert the operands, or change the result's type"))]
    Types { what: &'static str, expected: &'static str, found: String },

    #[error("{bits:#x} is not a constant of type {ty}")]
    #[diagnostic(help("a constant's bits are zero-extended"))]
    Constant { ty: Scalar, bits: u64 },

    #[error("{count} elements of {element} cannot be moved as one vector")]
    #[diagnostic(help("use a power of two, of 16 bytes or fewer in all"))]
    Vector { count: usize, element: Scalar },

    #[error("`{jump}` cannot be used {place}")]
    #[diagnostic(help("use a serial loop, or put the rest of the body under an `if`"))]
    Jump { jump: &'static str, place: &'static str },

    #[error("the bound {value} does not fit the loop's variable, of type {ty}")]
    #[diagnostic(help("choose a type that holds both bounds"))]
    BoundDoesNotFit { value: i128, ty: Scalar },

    #[error("a loop bound to `{axis}` must count in i32, not {ty}")]
    #[diagnostic(help("launch extents are i32: count in that, and convert the variable"))]
    AxisType { axis: Team, ty: Type },

    #[error("the bounds of {kind} loop must be constants")]
    #[diagnostic(help("put it inside a serial loop, or give a serial loop an unroll count"))]
    UnknownExtent { kind: &'static str },

    #[error("{what} must be {expected}, not {found}")]
    #[diagnostic(help("choose a value in that range"))]
    Range { what: &'static str, expected: &'static str, found: String },

    #[error("the loop cannot be vectorized: {reason}")]
    #[diagnostic(help("{remedy}"))]
    NotVectorized { reason: String, remedy: &'static str },

    #[error("the text has {placeholders} placeholders for {values} values")]
    #[diagnostic(help("write one `{{}}` for each value"))]
    Placeholders { placeholders: usize, values: usize },

    #[error("`{opcode}` names a label, a function or a variable, and a kernel here has none")]
    #[diagnostic(help("use `if`, loops and helper functions, and pass addresses in variables"))]
    Symbol { opcode: String },

    #[error("operand `{operand}` of `{opcode}` must be {expected}, not {found}")]
    #[diagnostic(help("convert it, or use the spelling for its type or memory space"))]
    OperandType { opcode: String, operand: &'static str, expected: String, found: Type },

    #[error("`{opcode}` has no form with {inputs} inputs and {results} results")]
    #[diagnostic(help("its forms are {forms}; leave the destinations out of the inputs"))]
    NoSuchForm { opcode: String, inputs: usize, results: usize, forms: String },

    #[error("the kernel has {bytes} bytes of static shared memory, and the most is {limit}")]
    #[diagnostic(help("use dynamic shared memory for the large arrays"))]
    StaticShared { bytes: u64, limit: u64 },

    #[error("the kernel has {bytes} bytes of shared memory, and {target} allows {limit}")]
    #[diagnostic(help("use smaller tiles or fewer stages"))]
    TooMuchShared { bytes: u64, limit: u64, target: Target },

    #[error("`{what}` requires {needed}; selected {selected}")]
    #[diagnostic(help("compile for another GPU, or do without it"))]
    WrongTarget { what: String, needed: String, selected: Target },
}
