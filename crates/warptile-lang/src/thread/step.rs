//! How thread-level operations ride through the staging core.
//!
//! The core records control flow and scalar arithmetic as Tile IR at both levels. What Tile IR has
//! no operation for is a [`Step`], kept beside it. In the IR a step is a `join_tokens`, whose first
//! operand is a marker and whose other operands and results are the step's.

use rustc_hash::FxHashMap;
use warptile_simt::{Bounds, LoopKind, Scalar, Type, Unroll};
use warptile_tile_ir::{Op, ScalarType, Value};

use super::call::Shape;
use crate::KernelError;
use crate::element::Num;
use crate::stage::{Counter, Handle, Traced, Tracer, attempt, refused};

/// A handle, with the type that it has at thread level.
pub(super) type Typed = (Handle, Type);

/// What a thread-level kernel's tracer holds beside its IR.
pub(crate) struct Threads {
    pub(super) bounds: Bounds,
    /// The parameter of each tensor map.
    pub(super) maps: Vec<Value>,
    pub(super) steps: FxHashMap<Value, Step>,
}

pub(super) struct Step {
    pub action: Action,
    pub operands: Vec<Type>,
    pub results: Vec<Type>,
}

pub(super) enum Action {
    Compute(warptile_simt::Op),
    /// Its results have no value yet.
    Declare,
    Load,
    Store,
    /// Its results end with the new value of each operand that it updates.
    Call {
        opcode: String,
        inputs: Vec<Shape>,
    },
    Print(String),
    Annotate(warptile_simt::Intrinsic, Option<String>),
    /// How the loop whose body it is in runs, and its first count and its end.
    Direct(LoopKind, Unroll),
}

impl Threads {
    pub fn new(bounds: Bounds) -> Threads {
        Threads { bounds, maps: Vec::new(), steps: Default::default() }
    }
}

/// Types that the thread level cannot convert are held as bytes.
pub(crate) fn scalar_of(num: Num) -> Scalar {
    Scalar::of(num.ty, num.signed).unwrap_or(Scalar::U8)
}

pub(super) fn type_of<T: crate::Element>() -> Type {
    scalar_of(Num::of::<T>()).into()
}

/// The Tile IR type that stands for `ty`, so that control flow can carry it.
fn stand_in(ty: Type) -> warptile_tile_ir::Type {
    let is_it = |element: &&ScalarType| {
        Scalar::of(**element, ty.carrier().is_signed()) == Some(ty.carrier())
    };
    match ScalarType::ALL.iter().find(is_it) {
        Some(element) => warptile_tile_ir::Type::scalar(*element),
        None => warptile_tile_ir::Type::tile(ScalarType::I64, [2]),
    }
}

impl Tracer {
    pub(super) fn threads(&mut self) -> Traced<&mut Threads> {
        Ok(self.threads.as_mut().ok_or(KernelError::ThreadLevelOnly)?)
    }

    pub(super) fn step(
        &mut self,
        action: Action,
        operands: &[Typed],
        results: &[Type],
    ) -> Traced<Vec<Value>> {
        self.threads()?;
        let mut tokens = vec![self.marker()];
        for (handle, _) in operands {
            tokens.push(self.value(*handle)?);
        }
        let operands = operands.iter().map(|(_, ty)| *ty).collect();
        self.threads()?
            .steps
            .insert(tokens[0], Step { action, operands, results: results.to_vec() });
        let types: Vec<_> = results.iter().map(|ty| self.ir.intern(stand_in(*ty))).collect();
        Ok(self.push(Op::JoinTokens { tokens: tokens.into() }, &types))
    }

    /// Records an instruction that has no operands.
    pub(crate) fn bare_instruction(&mut self, opcode: &str) -> Traced<()> {
        self.step(Action::Call { opcode: opcode.to_owned(), inputs: Vec::new() }, &[], &[])
            .map(drop)
    }

    /// Declares the parameter of the next tensor map.
    pub(crate) fn declare_map(&mut self) {
        let ty = self.ir.intern(stand_in(Type::TensorMap));
        let param = self.arg(ty);
        self.threads.iter_mut().for_each(|threads| threads.maps.push(param));
    }

    /// Says how the current loop runs.
    pub(crate) fn direct_loop(
        &mut self,
        kind: LoopKind,
        unroll: Unroll,
        counter: Counter,
    ) -> Traced<()> {
        if (kind, unroll) != Default::default() {
            let ty = scalar_of(counter.num).into();
            let bounds = [counter.lower, counter.upper].map(|bound| (self.handle(Some(bound)), ty));
            self.step(Action::Direct(kind, unroll), &bounds, &[])?;
        }
        Ok(())
    }
}

/// Records a step, and gives a handle for each result.
#[track_caller]
pub(super) fn record(action: Action, operands: &[Typed], results: &[Type]) -> Vec<Handle> {
    let handles = attempt(|tracer| {
        let values = tracer.step(action, operands, results)?;
        Ok(values.into_iter().map(|value| tracer.handle(Some(value))).collect())
    });
    match handles {
        Some(handles) => handles,
        None => vec![refused(); results.len()],
    }
}

#[track_caller]
pub(super) fn compute(op: warptile_simt::Op, operands: &[Typed], result: Type) -> Handle {
    record(Action::Compute(op), operands, &[result])[0]
}
