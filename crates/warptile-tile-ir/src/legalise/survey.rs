//! What the rules know of a kernel as a whole.

use crate::{Hint, Interner, Kernel, Op, Type, Value};

/// The fewest rows and columns of a product that surely runs on the tensor cores.
const TENSOR_CORE_SIDE: usize = 64;

pub(super) struct Survey {
    /// Whether some `reshape` splits or joins axes, and does not just add or drop those of size 1.
    pub regroups: bool,
    /// Whether anything moves or combines the elements of a tile, or multiplies matrices.
    pub mixes_elements: bool,
    /// For each value, whether any operation takes it.
    pub is_used: Vec<bool>,
    /// The greatest occupancy that a hint asks for, or 1.
    pub occupancy: u32,
    /// How many operations store through a view.
    pub stores: usize,
    /// The shape of its accumulators, if it has products, and all are large and of one shape.
    pub large_product: Option<Vec<usize>>,
}

impl Survey {
    pub fn of(kernel: &Kernel, types: &Interner<Type>) -> Survey {
        let shape = |value: Value| {
            types[kernel.type_of(value).index()].as_tile().map_or(&[][..], |tile| &tile.shape)
        };
        let long_axes = |value| shape(value).iter().filter(|size| **size > 1);
        let (mut regroups, mut stores, mut products) = (false, 0, Vec::new());
        kernel.body().walk(&mut |inst| match inst.op {
            Op::Reshape { source } => {
                regroups |= !long_axes(source).eq(long_axes(inst.results.at(0)));
            }
            Op::StoreViewTko { .. } => stores += 1,
            Op::MmaF { acc, .. } | Op::MmaI { acc, .. } | Op::MmaFScaled { acc, .. } => {
                products.push(shape(acc));
            }
            _ => {}
        });
        let mut mixes_elements = regroups || !products.is_empty();
        let mut is_used = vec![false; kernel.value_count()];
        kernel.body().walk(&mut |inst| {
            mixes_elements |= moves_elements(&inst.op);
            inst.op.for_each_operand(|operand| is_used[operand.index()] = true);
        });
        products.dedup();
        let large_product = match products[..] {
            [&[rows, columns]] if rows.min(columns) >= TENSOR_CORE_SIDE => {
                Some(vec![rows, columns])
            }
            _ => None,
        };
        let entries = kernel.hints.iter().flat_map(|group| group.entries.iter());
        let occupancy =
            entries.fold(1, |most, (name, value)| match Hint::from_entry(name, value) {
                Some(Hint::Occupancy(blocks)) => most.max(blocks),
                _ => most,
            });
        Survey { regroups, mixes_elements, is_used, occupancy, stores, large_product }
    }
}

/// Whether an element of the result can come from another place of an operand. A `reshape` is judged
/// by its shapes instead.
pub(super) fn moves_elements(op: &Op) -> bool {
    matches!(
        op,
        Op::Reduce { .. }
            | Op::Scan { .. }
            | Op::Permute { .. }
            | Op::Cat { .. }
            | Op::Extract { .. }
            | Op::Insert { .. }
            | Op::Pack { .. }
            | Op::Unpack { .. }
    )
}
