//! Where a kernel's arrays and parameters lie.

use warptile_target::Span;

use crate::ir::walk;
use crate::{Action, Kernel, Op, Scalar, Statement, Type, Var};

/// The size and the alignment of a tensor map among the parameters.
pub(crate) const TENSOR_MAP_BYTES: u64 = 128;

pub(crate) struct Array<'a> {
    pub var: Var,
    pub storage: Op,
    pub element: Scalar,
    pub length: u64,
    pub align: u64,
    /// Its place among the arrays of its storage, in bytes.
    pub offset: u64,
    span: &'a Option<Span>,
}

impl Array<'_> {
    pub fn bytes(&self) -> u64 {
        self.length * u64::from(self.element.bytes())
    }
}

/// A kernel's arrays, in order of variable.
pub(crate) struct Layout<'a>(pub Vec<Array<'a>>);

impl<'a> Layout<'a> {
    pub fn of(kernel: &'a Kernel) -> Layout<'a> {
        let mut arrays = Vec::new();
        walk(&kernel.body, &mut |Statement { action, span }| {
            if let Action::Let { var, op: storage, ref operands } = *action
                && action.is_array()
                && let Type::Pointer(_, element) = kernel.type_of(var)
            {
                let constant = |at: usize| operands[at].integer().unwrap_or(0) as u64;
                let (length, align) = (constant(0), constant(1).max(element.bytes().into()));
                arrays.push(Array { var, storage, element, length, align, offset: 0, span });
            }
        });
        // Passes move the declarations, and must not move the arrays.
        arrays.sort_by_key(|array| array.var);
        for storage in [Op::Shared, Op::LargeShared, Op::DynamicShared] {
            let mut end = 0u64;
            for array in arrays.iter_mut().filter(|array| array.storage == storage) {
                array.offset = end.next_multiple_of(array.align);
                end = array.offset + array.bytes();
            }
        }
        Layout(arrays)
    }

    pub fn array(&self, var: Var) -> &Array<'a> {
        &self.0[self.0.partition_point(|array| array.var < var)]
    }

    fn stored(&self, storage: Op) -> impl Iterator<Item = &Array<'a>> {
        self.0.iter().filter(move |array| array.storage == storage)
    }

    pub fn bytes(&self, storage: Op) -> u64 {
        self.stored(storage).last().map_or(0, |last| last.offset + last.bytes())
    }

    /// The alignment of dynamic shared memory, if the kernel has any.
    pub fn dynamic_align(&self) -> Option<u64> {
        self.stored(Op::DynamicShared).map(|array| array.align.max(16)).max()
    }

    /// The shared memory in all, and the first array that ends past `limit`.
    pub fn first_beyond(&self, limit: u64, with_dynamic: bool) -> Option<(u64, &'a Option<Span>)> {
        let mut total = self.bytes(Op::Shared);
        let mut ends: Vec<_> = self.stored(Op::Shared).map(|array| (0, array)).collect();
        if with_dynamic {
            ends.extend(self.stored(Op::LargeShared).map(|array| (total, array)));
            total += self.bytes(Op::LargeShared);
        }
        if with_dynamic && let Some(align) = self.dynamic_align() {
            let base = total.next_multiple_of(align);
            ends.extend(self.stored(Op::DynamicShared).map(|array| (base, array)));
            total = base + self.bytes(Op::DynamicShared);
        }
        let beyond = ends.iter().find(|(base, array)| base + array.offset + array.bytes() > limit);
        beyond.map(|(_, array)| (total, array.span))
    }
}

impl Kernel {
    /// The bytes of dynamic shared memory that a launch must give it.
    pub fn dynamic_shared_bytes(&self) -> u64 {
        Layout::of(self).bytes(Op::DynamicShared)
    }

    pub(crate) fn param_bytes(&self) -> u64 {
        self.params.iter().fold(0, |end: u64, param| {
            let bytes = match self.type_of(*param) {
                Type::TensorMap => TENSOR_MAP_BYTES,
                ty => ty.carrier().bytes().into(),
            };
            end.next_multiple_of(bytes) + bytes
        })
    }
}
