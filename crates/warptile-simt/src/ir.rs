//! Modules, kernels and statements.

use std::fmt;

use warptile_ptx::{Access, Effects, RegisterType, Typed};
use warptile_target::Span;

use crate::ops::Rule;
use crate::{Annotation, Instrumentation, Op, Scalar, Type, named};

/// A variable of one kernel. It displays as its PTX register: `%v3`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Var(pub(crate) u32);

impl Var {
    /// A small number for indexing side tables.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for Var {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%v{}", self.0)
    }
}

/// A variable as a register of an [`Instruction`]. [`Builder::register`](crate::Builder::register) makes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register {
    /// The variable.
    pub var: Var,
    pub(crate) ty: RegisterType,
}

impl Typed for Register {
    fn ty(&self) -> RegisterType {
        self.ty
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.var.fmt(f)
    }
}

/// A PTX instruction whose registers are variables.
pub type Instruction = warptile_ptx::Instruction<Register>;

/// An operand of an [`Instruction`].
pub type PtxOperand = warptile_ptx::Operand<Register>;

/// A variable or a constant. A `bool`, `i32`, `u32`, `i64`, `u64`, `f32` or `f64` converts into it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// The value that the variable has now.
    Var(Var),
    /// A number's bits, zero-extended.
    Const(Scalar, u64),
}

impl Operand {
    /// The variable, if it is one.
    pub fn var(self) -> Option<Var> {
        if let Operand::Var(var) = self { Some(var) } else { None }
    }

    /// Its value, if it is an integer constant.
    pub fn integer(self) -> Option<i128> {
        match self {
            Operand::Const(ty, bits) if ty.is_integer() => Some(ty.integer(bits)),
            _ => None,
        }
    }
}

impl From<Var> for Operand {
    fn from(var: Var) -> Operand {
        Operand::Var(var)
    }
}

macro_rules! constants {
    ($($rust:ty => $ty:ident),*) => {$(
        impl From<$rust> for Operand {
            fn from(value: $rust) -> Operand {
                Operand::Const(Scalar::$ty, warptile_dtype::Element::to_raw(value))
            }
        }
    )*};
}
constants!(bool => Bool, i32 => I32, u32 => U32, i64 => I64, u64 => U64, f32 => F32, f64 => F64);

named! {
    /// The threads that a loop's iterations are spread over. With `n` of them, number `k` runs the
    /// iterations `k`, `k + n`, and so on.
    Team (is_axis: bool) {
        Warp "warp" (false,),
        Warpgroup "warpgroup" (false,),
        Block "block" (false,),
        Cluster "cluster" (false,),
        Grid "grid" (false,),
        ThreadX "thread.x" (true,),
        ThreadY "thread.y" (true,),
        ThreadZ "thread.z" (true,),
        BlockX "block.x" (true,),
        BlockY "block.y" (true,),
        BlockZ "block.z" (true,),
    }
}

/// How a `for` runs its iterations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum LoopKind {
    /// One after another.
    #[default]
    Serial,
    /// The same, unrolled by its extent, which is constant.
    Unrolled,
    /// Spread over threads. Along one axis of the launch, the variable must be an `i32`.
    Parallel(Team),
    /// With its contiguous accesses joined into vector ones. The extent is constant, and no iteration
    /// may read or write what another writes.
    Vectorized,
}

/// How far a loop is unrolled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unroll {
    /// As the assembler sees fit.
    #[default]
    Auto,
    /// Not at all.
    Never,
    /// By this count, and no further.
    By(u32),
}

/// Statements that run in order. What it declares goes out of scope at its end.
pub type Block = Vec<Statement>;

/// An action in its place.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Statement {
    /// What it does.
    pub action: Action,
    /// The source that it came from.
    pub span: Option<Span>,
}

/// What a statement does.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant says what its fields are")]
pub enum Action {
    /// Declares variables, with no value yet.
    Declare(Vec<Var>),
    /// Declares `var` as the result of an operation.
    Let { var: Var, op: Op, operands: Vec<Operand> },
    /// Gives `var` a new value.
    Set { var: Var, value: Operand },
    /// Declares `vars` as the elements from `pointer` on. Several are read as one vector: a power
    /// of two, of 16 bytes at most, at an address aligned to their size. One variable of a vector
    /// type may stand for them all, here and in a store.
    Load { vars: Vec<Var>, pointer: Var },
    /// Writes `values` from `pointer` on, as one vector.
    Store { pointer: Var, values: Vec<Operand> },
    /// An instruction whose registers are variables.
    Ptx(Instruction),
    /// Runs one of two blocks.
    If { condition: Operand, then: Block, otherwise: Block },
    /// Runs `body` with `var` from `start` to below `end`. The bounds are read once.
    For { var: Var, start: Operand, end: Operand, kind: LoopKind, unroll: Unroll, body: Block },
    /// Runs `body` until it breaks.
    Loop { unroll: Unroll, body: Block },
    /// Runs a block once.
    Scope(Block),
    /// Leaves the innermost loop.
    Break,
    /// Starts the innermost loop's next iteration.
    Continue,
    /// Ends the thread.
    Return,
    /// Fails the launch with `message` unless `condition` holds.
    Assert { condition: Operand, message: String },
    /// Prints `text` on the host, with each `{}` replaced by the next of `values`.
    Print { text: String, values: Vec<Operand> },
    /// Hands `format` to C's `printf` as it is, with `values` of 64 bits each.
    Printf { format: String, values: Vec<Operand> },
    /// Declares `var` as the address of a variable of the module.
    Global { var: Var, global: std::sync::Arc<Global> },
    /// Tells a profiler of an event.
    Annotate(Annotation),
}

/// A variable in global memory, which lives as long as its module is loaded. All the statements
/// that give one name mean one variable, and must describe it alike.
#[derive(Debug, PartialEq, Eq)]
pub struct Global {
    /// The symbol that the driver finds it by.
    pub name: String,
    /// Its size in bytes.
    pub size: u64,
    /// Its alignment in bytes.
    pub align: u64,
    /// Its first bytes. The rest start as zero.
    pub initial: Vec<u8>,
}

impl Action {
    /// The blocks directly inside it.
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        let blocks = match self {
            Action::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
            Action::For { body, .. } | Action::Loop { body, .. } | Action::Scope(body) => {
                [Some(body), None]
            }
            _ => [None, None],
        };
        blocks.into_iter().flatten()
    }

    pub(crate) fn blocks_mut(&mut self) -> impl Iterator<Item = &mut Block> {
        let blocks = match self {
            Action::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
            Action::For { body, .. } | Action::Loop { body, .. } | Action::Scope(body) => {
                [Some(body), None]
            }
            _ => [None, None],
        };
        blocks.into_iter().flatten()
    }

    /// The variables that it declares. A `for`'s is in scope only in its body.
    pub fn declared(&self) -> &[Var] {
        match self {
            Action::Declare(vars) | Action::Load { vars, .. } => vars,
            Action::Let { var, .. } | Action::For { var, .. } | Action::Global { var, .. } => {
                std::slice::from_ref(var)
            }
            Action::Annotate(annotation) => annotation.result.as_slice(),
            _ => &[],
        }
    }

    /// What it reads, apart from in its blocks.
    pub fn reads(&self) -> Vec<Operand> {
        let mut operands = Vec::new();
        self.for_each_read(|operand| operands.push(operand));
        operands
    }

    pub(crate) fn for_each_read(&self, mut visit: impl FnMut(Operand)) {
        match self {
            Action::Let { operands, .. }
            | Action::Print { values: operands, .. }
            | Action::Printf { values: operands, .. }
            | Action::Annotate(Annotation { operands, .. }) => {
                operands.iter().copied().for_each(visit)
            }
            Action::Set { value: one, .. }
            | Action::If { condition: one, .. }
            | Action::Assert { condition: one, .. } => visit(*one),
            Action::Load { pointer, .. } => visit((*pointer).into()),
            Action::Store { pointer, values } => {
                [(*pointer).into()].iter().chain(values).copied().for_each(visit);
            }
            Action::For { start, end, .. } => [*start, *end].into_iter().for_each(visit),
            Action::Ptx(instruction) => instruction.for_each_register(|register, access| {
                if access != Access::Write {
                    visit(register.var.into());
                }
            }),
            _ => {}
        }
    }

    /// The variables that it gives a new value, apart from in its blocks.
    pub fn assigns(&self) -> Vec<Var> {
        let mut vars = Vec::new();
        self.for_each_assigned(|var| vars.push(var));
        vars
    }

    pub(crate) fn for_each_assigned(&self, mut visit: impl FnMut(Var)) {
        match self {
            Action::Set { var, .. } => visit(*var),
            Action::Ptx(instruction) => instruction.for_each_register(|register, access| {
                if access != Access::Read {
                    visit(register.var);
                }
            }),
            _ => {}
        }
    }

    /// The variables that it declares, and then those that it assigns.
    pub(crate) fn writes(&self) -> Vec<Var> {
        [self.declared(), &self.assigns()].concat()
    }

    /// Calls `visit` on each place that holds a variable or a constant, apart from in its blocks.
    pub(crate) fn for_each_slot(&mut self, mut visit: impl FnMut(Slot<'_>)) {
        use std::slice::from_mut as one;
        let (written, pointer, operands): (&mut [Var], Option<&mut Var>, &mut [Operand]) =
            match self {
                Action::Declare(vars) => (vars, None, &mut []),
                Action::Let { var, operands, .. } => (one(var), None, operands),
                Action::Set { var, value } => (one(var), None, one(value)),
                Action::Load { vars, pointer } => (vars, Some(pointer), &mut []),
                Action::Store { pointer, values } => (&mut [], Some(pointer), values),
                Action::If { condition, .. } | Action::Assert { condition, .. } => {
                    (&mut [], None, one(condition))
                }
                Action::Print { values, .. } | Action::Printf { values, .. } => {
                    (&mut [], None, values)
                }
                Action::Global { var, .. } => (one(var), None, &mut []),
                Action::Annotate(Annotation { result, operands, .. }) => {
                    (result.as_mut_slice(), None, operands)
                }
                Action::For { var, start, end, .. } => {
                    visit(Slot::Operand(start));
                    (one(var), None, one(end))
                }
                Action::Ptx(instruction) => {
                    return instruction.replace_registers(|Register { var, .. }, access| {
                        visit(if access == Access::Read {
                            Slot::Read(var)
                        } else {
                            Slot::Written(var)
                        });
                    });
                }
                Action::Loop { .. }
                | Action::Scope(_)
                | Action::Break
                | Action::Continue
                | Action::Return => return,
            };
        let slots = operands.iter_mut().map(Slot::Operand).chain(pointer.map(Slot::Read));
        slots.chain(written.iter_mut().map(Slot::Written)).for_each(visit);
    }

    /// Replaces each variable that it names, apart from in its blocks.
    pub(crate) fn rename(&mut self, new: impl Fn(Var) -> Var) {
        self.for_each_slot(|slot| match slot {
            Slot::Operand(Operand::Var(var)) | Slot::Read(var) | Slot::Written(var) => {
                *var = new(*var)
            }
            Slot::Operand(Operand::Const(..)) => {}
        });
    }

    /// Whether it is an instruction with any of `effects`.
    pub(crate) fn has_effects(&self, effects: Effects) -> bool {
        matches!(self, Action::Ptx(instruction) if instruction.form().effects().intersects(effects))
    }

    /// Whether the statement after it can never run.
    pub(crate) fn is_jump(&self) -> bool {
        matches!(self, Action::Break | Action::Continue | Action::Return)
    }

    /// Whether it declares an array.
    pub(crate) fn is_array(&self) -> bool {
        matches!(self, Action::Let { op, .. } if matches!(op.rule(), Rule::Array(_)))
    }

    /// Whether it is a math function, which takes many instructions.
    pub(crate) fn is_math(&self, kernel: &Kernel) -> bool {
        match self {
            Action::Let { op: Op::Rem, var, .. } => {
                kernel.type_of(*var).element().is_some_and(|ty| !ty.is_integer())
            }
            Action::Let { op, .. } => op.max_ulps().is_some(),
            _ => false,
        }
    }
}

/// A place in a statement that holds a variable or a constant.
pub(crate) enum Slot<'a> {
    /// It is read, and a constant may stand there.
    Operand(&'a mut Operand),
    /// It is read, and must be a variable.
    Read(&'a mut Var),
    /// It is declared or assigned, and an instruction may read it too.
    Written(&'a mut Var),
}

/// Replaces each variable that `block` names, at any depth.
pub(crate) fn rename(block: &mut Block, new: &impl Fn(Var) -> Var) {
    for Statement { action, .. } in block {
        action.rename(new);
        action.blocks_mut().for_each(|inner| rename(inner, new));
    }
}

/// The variables in global memory that `kernels` name, each once.
pub(crate) fn globals(kernels: &[Kernel]) -> Vec<&Global> {
    let (mut names, mut found) = (rustc_hash::FxHashSet::default(), Vec::new());
    for kernel in kernels {
        walk(&kernel.body, &mut |statement| match &statement.action {
            Action::Global { global, .. } if names.insert(&global.name) => found.push(&**global),
            _ => {}
        });
    }
    found
}

/// Calls `visit` on every statement at any depth, each before those inside it.
pub(crate) fn walk<'a>(block: &'a [Statement], visit: &mut impl FnMut(&'a Statement)) {
    for statement in block {
        visit(statement);
        statement.action.blocks().for_each(|inner| walk(inner, visit));
    }
}

/// How many iterations a loop with constant bounds makes.
pub(crate) fn extent(start: Operand, end: Operand) -> Option<u64> {
    Some((end.integer()? - start.integer()?).max(0) as u64)
}

/// What a kernel asks of its launch and of the assembler.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Bounds {
    /// The shape that its blocks must have.
    pub threads: Option<[u32; 3]>,
    /// The most threads that a block may have, if its shape is left open.
    pub max_threads: Option<u32>,
    /// How many blocks should fit on a multiprocessor at once.
    pub min_blocks: Option<u32>,
    /// The most registers that a thread may use.
    pub max_registers: Option<u32>,
    /// The shape of its clusters, in blocks.
    pub cluster: Option<[u32; 3]>,
}

impl Bounds {
    /// The numbers of each field in the order above, with none for a field that is not set.
    pub(crate) fn values(self) -> [Vec<u64>; 5] {
        let one = |value: Option<u32>| value.into_iter().map(u64::from).collect();
        let shape = |shape: Option<[u32; 3]>| shape.into_iter().flatten().map(u64::from).collect();
        [
            shape(self.threads),
            one(self.max_threads),
            one(self.min_blocks),
            one(self.max_registers),
            shape(self.cluster),
        ]
    }
}

/// A function that the host launches.
#[derive(Clone, Debug, Default)]
pub struct Kernel {
    pub(crate) name: String,
    pub(crate) params: Vec<Var>,
    pub(crate) bounds: Bounds,
    pub(crate) span: Option<Span>,
    pub(crate) types: Vec<Type>,
    pub(crate) body: Block,
}

impl Kernel {
    /// The symbol that the driver finds it by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its parameters, in order.
    pub fn params(&self) -> &[Var] {
        &self.params
    }

    /// What it asks of its launch.
    pub fn bounds(&self) -> Bounds {
        self.bounds
    }

    /// Where it was defined.
    pub fn span(&self) -> Option<&Span> {
        self.span.as_ref()
    }

    /// Its code.
    pub fn body(&self) -> &[Statement] {
        &self.body
    }

    /// The type of a constant, or of one of its variables.
    ///
    /// # Panics
    /// It may, for a variable of another kernel.
    pub fn type_of(&self, operand: impl Into<Operand>) -> Type {
        match operand.into() {
            Operand::Var(var) => self.types[var.index()],
            Operand::Const(ty, _) => ty.into(),
        }
    }

    /// Whether any statement, at any depth, passes `test`.
    pub(crate) fn has(&self, test: impl Fn(&Action) -> bool) -> bool {
        let mut found = false;
        walk(&self.body, &mut |statement| found = found || test(&statement.action));
        found
    }

    /// Gives each variable the number that `new` has for it. Those that have none must be unused.
    pub(crate) fn renumber(&mut self, new: &[Option<Var>]) {
        let mut types = vec![Scalar::Bool.into(); new.iter().flatten().count()];
        for (var, ty) in new.iter().zip(&self.types) {
            var.iter().for_each(|var| types[var.index()] = *ty);
        }
        let number = |old: Var| new[old.index()].expect("the variable is in use");
        self.params.iter_mut().for_each(|param| *param = number(*param));
        rename(&mut self.body, &number);
        self.types = types;
    }

    /// For each variable, whether anything but its declaration gives it a value.
    pub(crate) fn assigned(&self) -> Vec<bool> {
        let mut assigned = vec![false; self.types.len()];
        walk(&self.body, &mut |statement| {
            statement.action.for_each_assigned(|var| assigned[var.index()] = true);
        });
        assigned
    }
}

/// Kernels that passed the verifier. It displays as its text form, and is cheap to clone.
#[derive(Clone, Debug)]
pub struct Module {
    pub(crate) kernels: std::sync::Arc<[Kernel]>,
    /// The text that it was parsed from. Places in that are not printed.
    pub(crate) origin: Option<String>,
    pub(crate) instrumentation: Instrumentation,
}

impl Module {
    /// The kernels, in order of definition.
    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }
}
