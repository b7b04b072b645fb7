//! The verifier: scopes, jumps, loops and limits.

mod typing;

use rustc_hash::{FxHashMap, FxHashSet};
use warptile_target::{Located, Span};

use crate::ir::{extent, walk};
use crate::layout::Layout;
use crate::{
    Action, Bounds, Error, Kernel, LoopKind, Operand, Scalar, Space, Statement, Type, Unroll, Var,
    passes,
};

/// How deep blocks may nest.
pub const MAX_NESTING: usize = 256;

/// The most statements that a kernel may have once its loops are unrolled.
pub const MAX_STATEMENTS: usize = 1 << 22;

/// About how many statements a math function expands to.
const MATH_STATEMENTS: u64 = 128;

/// What the driver takes.
const MAX_PARAM_BYTES: u64 = 32_764;

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Undeclared,
    Assignable,
    Fixed,
    OutOfScope,
}

struct Verifier<'a> {
    kernel: &'a Kernel,
    standings: Vec<Standing>,
    /// The loops around the current statement, outermost first.
    loops: Vec<LoopKind>,
    depth: usize,
    faults: Vec<Located<Error>>,
}

pub(crate) fn kernels(kernels: &[Kernel]) -> Vec<Located<Error>> {
    let (mut names, mut faults) = (FxHashSet::default(), Vec::new());
    for kernel in kernels {
        let standings = vec![Standing::Undeclared; kernel.types.len()];
        let mut verifier =
            Verifier { kernel, standings, loops: Vec::new(), depth: 0, faults: Vec::new() };
        if !is_identifier(&kernel.name) || !names.insert(&kernel.name) {
            verifier.check(Err(Error::Name { name: kernel.name.clone() }), &kernel.span);
        }
        verifier.kernel();
        faults.append(&mut verifier.faults);
    }
    faults.extend(clashing_globals(kernels));
    if faults.is_empty() { crate::profiling::faults(kernels) } else { faults }
}

/// Refuses a global whose name is a kernel's, or that of a global which is described otherwise.
fn clashing_globals(kernels: &[Kernel]) -> Vec<Located<Error>> {
    let mut owners = FxHashMap::from_iter(kernels.iter().map(|kernel| (&kernel.name, None)));
    let mut faults = Vec::new();
    for kernel in kernels {
        walk(&kernel.body, &mut |statement| {
            if let Action::Global { global, .. } = &statement.action
                && *owners.entry(&global.name).or_insert(Some(global)) != Some(global)
            {
                let error = Error::Name { name: global.name.clone() };
                faults.push(Located::new(error, statement.span.clone()));
            }
        });
    }
    faults
}

fn is_identifier(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && name.bytes().any(|byte| byte.is_ascii_alphanumeric())
        && !name.starts_with(|first: char| first.is_ascii_digit())
}

fn in_range(
    holds: bool,
    what: &'static str,
    expected: &'static str,
    found: impl std::fmt::Debug,
) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::Range { what, expected, found: format!("{found:?}") }) }
}

impl Bounds {
    /// Refuses bounds that no GPU allows.
    pub fn check(&self) -> Result<(), Error> {
        let size = |shape: [u32; 3]| shape.into_iter().fold(1, u32::saturating_mul);
        if let Some(shape) = self.threads {
            let fits = (1..=1024).contains(&size(shape)) && shape[2] <= 64;
            in_range(fits, "a block", "1 to 1024 threads, at most 64 along z", shape)?;
        }
        if let Some(most) = self.max_threads {
            let fits = (1..=1024).contains(&most) && self.threads.is_none();
            in_range(fits, "`max_threads`", "1 to 1024, and only if `threads` is not given", most)?;
        }
        if let Some(blocks) = self.min_blocks {
            in_range(
                (1..=32).contains(&blocks),
                "the blocks on a multiprocessor",
                "1 to 32",
                blocks,
            )?;
        }
        if let Some(most) = self.max_registers {
            in_range((24..=255).contains(&most), "`max_registers`", "24 to 255", most)?;
        }
        self.cluster.map_or(Ok(()), |shape| {
            in_range((1..=16).contains(&size(shape)), "a cluster", "1 to 16 blocks", shape)
        })
    }
}

impl Verifier<'_> {
    fn check(&mut self, outcome: Result<(), Error>, span: &Option<Span>) {
        self.faults.extend(outcome.err().map(|error| Located::new(error, span.clone())));
    }

    fn kernel(&mut self) {
        let kernel = self.kernel;
        self.check(kernel.bounds.check(), &kernel.span);
        for param in &kernel.params {
            let declared = self.declare(*param, Standing::Fixed).and_then(|()| {
                let ty = kernel.type_of(*param);
                let passable = !matches!(
                    ty,
                    Type::Pointer(Space::Shared | Space::Local, _)
                        | Type::Scalar(Scalar::B128)
                        | Type::Vector(..)
                );
                let expected = "numbers, tensor maps, and global or generic pointers";
                typing::require(passable, "kernel", expected, &[ty])
            });
            self.check(declared, &kernel.span);
        }
        if self.block(&kernel.body) > MAX_STATEMENTS as u64 {
            let what = "statements once loops are unrolled";
            self.check(Err(Error::Limit { what, limit: MAX_STATEMENTS }), &kernel.span);
        }
        if !self.faults.is_empty() {
            return;
        }
        if kernel.param_bytes() > MAX_PARAM_BYTES {
            let limit = MAX_PARAM_BYTES as usize;
            self.check(Err(Error::Limit { what: "bytes of parameters", limit }), &kernel.span);
        }
        let limit = warptile_target::MAX_STATIC_SHARED_BYTES.into();
        if let Some((bytes, span)) = Layout::of(kernel).first_beyond(limit, false) {
            self.check(Err(Error::StaticShared { bytes, limit }), span);
        }
        self.faults.extend(passes::vectorizer_faults(kernel));
    }

    fn declare(&mut self, var: Var, standing: Standing) -> Result<(), Error> {
        match self.standings.get_mut(var.index()) {
            Some(known @ Standing::Undeclared) => *known = standing,
            Some(_) => return Err(Error::Redeclared { var }),
            None => return Err(Error::Undeclared { name: var.to_string() }),
        }
        let ty = self.kernel.type_of(var);
        if let Type::Vector(element, lanes) = ty {
            let fits = lanes > 1
                && element != Scalar::Bool
                && matches!(element.bits() * u32::from(lanes), 32 | 64 | 128);
            typing::require(
                fits,
                "let",
                "a vector of numbers with 32, 64 or 128 bits in all",
                &[ty],
            )?;
        }
        let has_bytes = !matches!(ty, Type::Pointer(_, Scalar::Bool));
        typing::require(has_bytes, "let", "a pointer to whole bytes, such as u8", &[ty])
    }

    fn standing(&self, var: Var) -> Result<Standing, Error> {
        match self.standings.get(var.index()) {
            Some(standing @ (Standing::Assignable | Standing::Fixed)) => Ok(*standing),
            _ => Err(Error::Undeclared { name: var.to_string() }),
        }
    }

    fn forget(&mut self, vars: &[Var]) {
        for var in vars {
            self.standings.get_mut(var.index()).into_iter().for_each(|s| *s = Standing::OutOfScope);
        }
    }

    /// Gives the number of statements, once unrolled.
    fn block(&mut self, block: &[Statement]) -> u64 {
        self.depth += 1;
        let size = block.iter().map(|statement| self.statement(statement));
        let size = size.fold(0, u64::saturating_add);
        block.iter().for_each(|statement| self.forget(statement.action.declared()));
        self.depth -= 1;
        size
    }

    fn statement(&mut self, Statement { action, span }: &Statement) -> u64 {
        let mut outcome = self.operands(action);
        let is_fixed = action.is_array() || matches!(action, Action::For { .. });
        for var in action.declared() {
            let standing = if is_fixed { Standing::Fixed } else { Standing::Assignable };
            outcome = outcome.and(self.declare(*var, standing));
        }
        let outcome = outcome.and_then(|()| typing::action(self.kernel, action));
        let outcome = outcome.and_then(|()| self.control(action));
        let is_math = outcome.is_ok() && action.is_math(self.kernel);
        self.check(outcome, span);
        if is_math {
            return MATH_STATEMENTS
                * self.kernel.type_of(action.declared()[0]).lanes().unwrap_or(1) as u64;
        }
        if self.depth > MAX_NESTING && action.blocks().next().is_some() {
            self.check(Err(Error::Limit { what: "nested blocks", limit: MAX_NESTING }), span);
            return 1;
        }

        let (kind, copies) = match *action {
            Action::For {
                kind: kind @ (LoopKind::Unrolled | LoopKind::Vectorized),
                start,
                end,
                ..
            } => (Some(kind), extent(start, end).unwrap_or(1)),
            Action::For { kind, unroll, .. } => (Some(kind), copies(unroll)),
            Action::Loop { unroll, .. } => (Some(LoopKind::Serial), copies(unroll)),
            _ => (None, 1),
        };
        self.loops.extend(kind);
        let size = action.blocks().map(|block| self.block(block)).fold(1, u64::saturating_add);
        if kind.is_some() {
            self.loops.pop();
            self.forget(action.declared());
        }
        size.saturating_mul(copies.max(1))
    }

    fn operands(&self, action: &Action) -> Result<(), Error> {
        for operand in action.reads() {
            match operand {
                Operand::Var(var) => _ = self.standing(var)?,
                Operand::Const(ty, bits) if ty.layout().is_some_and(|ty| ty.holds(bits)) => {}
                Operand::Const(ty, bits) => return Err(Error::Constant { ty, bits }),
            }
        }
        action.assigns().into_iter().try_for_each(|var| match self.standing(var)? {
            Standing::Fixed => Err(Error::Fixed { var }),
            _ => Ok(()),
        })
    }

    fn control(&self, action: &Action) -> Result<(), Error> {
        let refuse = |jump, place| Err(Error::Jump { jump, place });
        let innermost = self.loops.last();
        match *action {
            Action::Break if innermost.is_none() => refuse("break", "outside a loop"),
            Action::Continue if innermost.is_none() => refuse("continue", "outside a loop"),
            Action::Break if matches!(innermost, Some(LoopKind::Parallel(_))) => {
                refuse("break", "to leave a parallel loop, whose passes have no order")
            }
            Action::For { var, start, end, kind, unroll, .. } => {
                let ty = self.kernel.type_of(var);
                let whole = match kind {
                    LoopKind::Parallel(axis) if axis.is_axis() && ty != Scalar::I32.into() => {
                        return Err(Error::AxisType { axis, ty });
                    }
                    LoopKind::Unrolled => "an unrolled",
                    LoopKind::Vectorized => "a vectorized",
                    _ => return check_count(unroll),
                };
                extent(start, end).ok_or(Error::UnknownExtent { kind: whole })?;
                let expected = "left out where the whole loop is unrolled";
                in_range(unroll == Unroll::Auto, "an unroll count", expected, unroll)
            }
            Action::Loop { unroll, .. } => check_count(unroll),
            _ => Ok(()),
        }
    }
}

fn check_count(unroll: Unroll) -> Result<(), Error> {
    in_range(unroll != Unroll::By(0), "an unroll count", "1 or more", 0)
}

/// How often a loop's body is written out, with the one that runs the last few iterations.
fn copies(unroll: Unroll) -> u64 {
    if let Unroll::By(count @ 2..) = unroll { u64::from(count) + 1 } else { 1 }
}
