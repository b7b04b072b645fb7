//! Tensors as a kernel sees them, and the tokens that order its accesses.

mod access;
mod bounds;
mod broadcast;
mod elements;
mod grid;
mod handles;

use std::sync::Arc;

pub(crate) use bounds::{Bound, Condition};
pub use elements::Accumulator;
pub(crate) use grid::{MAX_GRID, grid_of};
pub(crate) use handles::TensorRef;
pub use handles::{OutTile, Tiles, View};
use warptile_tile_ir::{ElementType, Op, Predicate, TensorViewType, Type, Value, check_tile_shape};

use crate::KernelError;
use crate::element::Num;
use crate::launch::{Layout, TensorArg, Tiling};
use crate::stage::{Traced, Tracer};

/// What the tracer knows of memory.
#[derive(Default)]
pub(crate) struct Memory {
    tensors: Vec<TensorState>,
    /// For each tensor, what its next access is ordered after. A load from an input leaves it as it is.
    pub tokens: Vec<Value>,
    /// This block's tile, in the grid that all outputs share.
    index: Vec<Value>,
    /// What the kernel relies on about its tensors' sizes.
    pub conditions: Vec<Condition>,
    /// Whether the kernel has stored to an output, taken one for raw accesses, or printed.
    pub may_write: bool,
}

/// A tensor that a launch was given.
#[derive(Clone)]
pub(crate) struct TensorParam {
    pub name: &'static str,
    pub tensor: Arc<TensorArg>,
    pub role: Role,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Role {
    Input,
    Output(Tiling),
    Accumulator,
    Raw,
}

impl TensorParam {
    /// How it is cut, if it is an output.
    #[inline]
    pub fn tiling(&self) -> Option<&Tiling> {
        if let Role::Output(tiling) = &self.role { Some(tiling) } else { None }
    }

    /// Refuses a shape of tile that cannot cut it.
    pub fn check_tile(&self, tile: &[usize]) -> Result<(), KernelError> {
        check_tile_shape(tile)?;
        let (name, shape) = (self.name, self.tensor.shape());
        match tile.len() == shape.len() {
            true => Ok(()),
            false => {
                Err(KernelError::TileRank { name, shape: shape.to_vec(), tile: tile.to_vec() })
            }
        }
    }
}

struct TensorState {
    param: TensorParam,
    /// The type of its sizes, strides and tile indices.
    index: Num,
    base: Value,
    sizes: Vec<Value>,
    /// `None` for a stride of 1.
    strides: Vec<Option<Value>>,
    /// Tile IR has no view of an empty tensor.
    view: Option<(Value, TensorViewType)>,
}

impl Memory {
    pub fn base(&self, tensor: usize) -> Value {
        self.tensors[tensor].base
    }

    /// An output, if the kernel writes nothing at all. As with a variable, a name that starts with
    /// `_` says that this is meant.
    pub fn forgotten_output(&self) -> Option<&'static str> {
        let params = || self.tensors.iter().map(|state| &state.param);
        let may_write = self.may_write
            || params().any(|param| matches!(param.role, Role::Accumulator | Role::Raw));
        let mut outputs = params().filter(|param| param.tiling().is_some()).map(|param| param.name);
        outputs.find(|name| !may_write && !name.starts_with('_'))
    }

    pub fn view(&self, tensor: usize) -> Traced {
        let TensorState { view, param, .. } = &self.tensors[tensor];
        Ok(view.as_ref().ok_or(KernelError::Empty { name: param.name })?.0)
    }
}

impl Tracer {
    /// Declares a tensor's parameters, in the order that [`Layout::params`] gives their values.
    pub(crate) fn declare_tensor(&mut self, param: TensorParam) {
        let (element, layout) = (param.tensor.element(), Layout::of(&param.tensor));
        let index = if layout.is_wide() { Num::I64 } else { Num::I32 };
        let base =
            self.param(Type::scalar(ElementType::pointer(element)), layout.alignment(), false);
        let mut extent = |divisor| self.param(Type::scalar(index.ty), divisor, true);
        let sizes: Vec<Value> = layout.axes().map(|axis| extent(axis.size_divisor)).collect();
        let strides: Vec<Option<Value>> =
            layout.axes().map(|axis| axis.stride_divisor.map(&mut extent)).collect();
        let view = (!layout.is_empty()).then(|| {
            let known = strides.iter().map(|stride| stride.is_none().then_some(1));
            let mut ty = TensorViewType::new(element, vec![None; sizes.len()], known.collect());
            if sizes.is_empty() {
                // Tile IR cannot cut a view of rank 0, so it gets an axis of size 1.
                (ty.shape, ty.strides) = (vec![Some(1)], vec![Some(1)]);
            }
            let op = Op::MakeTensorView {
                base,
                shape: sizes[..].into(),
                strides: strides.iter().flatten().copied().collect(),
            };
            (self.emit(op, Type::TensorView(ty.clone())), ty)
        });
        let token = self.emit(Op::MakeToken {}, Type::Token);
        self.memory.tokens.push(token);
        self.memory.tensors.push(TensorState { param, index, base, sizes, strides, view });
    }

    /// The elements from one index along `axis` to the next, as an `i64`.
    pub(crate) fn stride(&mut self, tensor: usize, axis: usize) -> Traced {
        let TensorState { strides, index, .. } = &self.memory.tensors[tensor];
        Ok(match *strides.get(axis).ok_or(KernelError::Axis { axis, rank: strides.len() })? {
            Some(stride) => self.convert(stride, *index, Num::I64),
            None => self.constant(Num::I64.ty, 1, &[]),
        })
    }

    fn param(&mut self, ty: Type, divisor: u64, is_extent: bool) -> Value {
        let ty = self.ir.intern(ty);
        let predicates = [
            is_extent.then_some(Predicate::Bounded { lower: Some(0), upper: None }),
            (divisor > 1).then_some(Predicate::DivBy(divisor)),
        ];
        let param = self.arg(ty);
        predicates.into_iter().flatten().fold(param, |source, predicate| {
            self.emit_like(Op::Assume { predicate, source }, source)
        })
    }
}
