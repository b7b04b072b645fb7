//! The tensors of the kernel that is being traced, and the tokens that order its accesses.

use warptile_tile_ir::{Op, TensorViewType, Type, Value};

use super::{Traced, Tracer};
use crate::arguments::{Condition, Layout, Role, TensorParam};
use crate::element::Num;
use crate::emit::Parameter;
use crate::error::KernelError;

/// What the tracer knows of memory.
#[derive(Default)]
pub(crate) struct Memory {
    pub tensors: Vec<TensorState>,
    /// For each tensor of a tile kernel, what its next access is ordered after.
    /// A load from an input leaves it as it is.
    pub tokens: Vec<Value>,
    /// This block's tile, in the grid that all outputs share.
    pub index: Vec<Value>,
    /// What the kernel relies on about its tensors' sizes.
    pub conditions: Vec<Condition>,
    /// Whether the kernel has stored to an output, taken one for raw accesses, or printed.
    pub may_write: bool,
}

pub(crate) struct TensorState {
    pub param: TensorParam,
    /// The type of its sizes, strides and tile indices.
    pub index: Num,
    pub base: Value,
    pub sizes: Vec<Value>,
    /// `None` for a stride of 1.
    pub strides: Vec<Option<Value>>,
    /// Tile IR has no view of an empty tensor, and a thread-level kernel has no views.
    pub view: Option<(Value, TensorViewType)>,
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
        let base = self.parameter(Parameter::Address { element, alignment: layout.alignment() });
        let mut extent = |divisor| self.parameter(Parameter::Extent { num: index, divisor });
        let sizes: Vec<Value> = layout.axes().map(|axis| extent(axis.size_divisor)).collect();
        let strides: Vec<Option<Value>> =
            layout.axes().map(|axis| axis.stride_divisor.map(&mut extent)).collect();
        let has_tiles = !self.is_thread_level();
        let view = (has_tiles && !layout.is_empty()).then(|| {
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
        let token = has_tiles.then(|| self.emit(Op::MakeToken {}, Type::Token));
        self.memory.tokens.extend(token);
        self.memory.tensors.push(TensorState { param, index, base, sizes, strides, view });
    }
}
