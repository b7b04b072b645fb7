//! The tensors of the kernel that is being traced, and the tokens that order its accesses.

use warptile_tile_ir::{Op, ScalarType, TensorViewType, Type, Value};

use super::{Traced, Tracer};
use crate::arguments::{Layout, Role, TensorParam};
use crate::bounds::Decisions;
use crate::element::Num;
use crate::emit::Parameter;
use crate::error::KernelError;

/// The stride of an axis of size 1. It is whole vectors of any type, so it hinders no access.
const UNUSED_STRIDE: u64 = 16;

/// What the tracer knows of memory.
#[derive(Default)]
pub(crate) struct Memory {
    pub tensors: Vec<TensorState>,
    /// For each tensor of a tile kernel, what its next access is ordered after.
    /// A load from an input leaves it as it is.
    pub tokens: Vec<Value>,
    /// The blocks of the launch that is being traced.
    pub grid: [u32; 3],
    /// What the kernel relies on about its tensors' sizes and its scalars.
    pub decisions: Decisions,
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
    /// For an output, this block's place along each axis.
    pub block: Vec<Value>,
    /// The values by which the kernel is told that its address, sizes and strides are aligned.
    pub assumptions: Vec<Value>,
    /// Whether any access to it may move vectors. If none does, its alignment changes no code.
    pub needs_alignment: bool,
}

impl TensorState {
    /// The axes whose stride is 0.
    pub fn repeated_axes(&self) -> Vec<usize> {
        let strides = self.param.tensor.strides();
        (0..strides.len()).filter(|axis| strides[*axis] == 0).collect()
    }
}

impl Memory {
    /// The tensor's address, for accesses that the tracer does not see.
    pub fn base(&mut self, tensor: usize) -> Value {
        self.tensors[tensor].needs_alignment = true;
        self.tensors[tensor].base
    }

    /// An output, if the kernel writes nothing at all. As with a variable, a name that starts with
    /// `_` says that this is meant.
    pub fn forgotten_output(&self) -> Option<&'static str> {
        let params = || self.tensors.iter().map(|state| &state.param);
        let may_write =
            self.may_write || params().any(|param| matches!(param.role, Role::Shared | Role::Raw));
        let mut outputs = params().filter(|param| param.tiling().is_some()).map(|param| param.name);
        outputs.find(|name| !may_write && !name.starts_with('_'))
    }

    /// The same as a view.
    pub fn view(&mut self, tensor: usize) -> Traced {
        let state = &mut self.tensors[tensor];
        let name = state.param.name;
        state.needs_alignment = true;
        if !state.repeated_axes().is_empty() {
            return Err(KernelError::Repeated { name }.into());
        }
        Ok(state.view.as_ref().ok_or(KernelError::Empty { name })?.0)
    }
}

impl Tracer {
    /// Declares a tensor's parameters, in the order that [`Layout::params`] gives their values.
    pub(crate) fn declare_tensor(&mut self, param: TensorParam) {
        let (element, layout) = (param.tensor.element(), Layout::of(&param.tensor));
        let index = if layout.is_wide() { Num::I64 } else { Num::I32 };
        let base = self.parameter(Parameter::Address { element, alignment: layout.alignment() });
        let mut assumptions = Vec::from_iter((layout.alignment() > 1).then_some(base));
        let mut extent = |divisor| {
            let value = self.parameter(Parameter::Extent { num: index, divisor });
            assumptions.extend((divisor > 1).then_some(value));
            value
        };
        let sizes: Vec<Value> = layout.axes().map(|axis| extent(axis.size_divisor)).collect();
        let strides: Vec<Option<Value>> =
            layout.axes().map(|axis| axis.stride_divisor.map(&mut extent)).collect();
        let has_tiles = !self.is_thread_level();
        let view = (has_tiles && !layout.is_empty())
            .then(|| self.make_view(element, layout, base, (&sizes, &strides)));
        let token = has_tiles.then(|| self.emit(Op::MakeToken {}, Type::Token));
        self.memory.tokens.extend(token);
        self.memory.tensors.push(TensorState {
            param,
            index,
            base,
            sizes,
            strides,
            view,
            block: Vec::new(),
            assumptions,
            needs_alignment: !has_tiles,
        });
    }

    fn make_view(
        &mut self,
        element: ScalarType,
        layout: Layout<'_>,
        base: Value,
        (sizes, strides): (&[Value], &[Option<Value>]),
    ) -> (Value, TensorViewType) {
        let (mut known_sizes, mut known_strides, mut shape, mut steps) =
            (vec![], vec![], vec![], vec![]);
        for (axis, (size, stride)) in layout.axes().zip(sizes.iter().zip(strides)) {
            // A view's strides must be positive, so an axis of stride 0 becomes one of size 1.
            if axis.is_repeated {
                known_sizes.push(Some(1));
                known_strides.push(Some(UNUSED_STRIDE));
            } else {
                known_sizes.push(None);
                known_strides.push(stride.is_none().then_some(1));
                shape.push(*size);
                steps.extend(stride);
            }
        }
        if sizes.is_empty() {
            // Tile IR cannot cut a view of rank 0, so it gets an axis of size 1.
            (known_sizes, known_strides) = (vec![Some(1)], vec![Some(1)]);
        }
        let ty = TensorViewType::new(element, known_sizes, known_strides);
        let op = Op::MakeTensorView { base, shape: shape.into(), strides: steps.into() };
        (self.emit(op, Type::TensorView(ty.clone())), ty)
    }
}
