//! What the rules know of a kernel as a whole.

use rustc_hash::FxHashSet;

use crate::{Hint, Interner, Kernel, Op, Type, Value};

/// The fewest rows and columns of a product that surely runs on the tensor cores.
const TENSOR_CORE_SIDE: usize = 64;

/// The most threads among which tileiras spreads a tile.
pub(super) const MOST_WORKERS: usize = 256;

pub(super) struct Survey {
    /// The operand and the result of each `reshape` that splits or joins axes, and does not just add
    /// or drop those of size 1.
    pub regrouped: FxHashSet<Value>,
    /// Whether anything moves or combines the elements of a tile, or multiplies matrices.
    pub mixes_elements: bool,
    /// Whether it loads a tile of 16-bit elements that has no more of them than there are threads.
    pub loads_few_halves: bool,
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
        let (mut regrouped, mut stores, mut products) = (FxHashSet::default(), 0, Vec::new());
        let mut loads_few_halves = false;
        kernel.body().walk(&mut |inst| match inst.op {
            Op::LoadViewTko { .. } | Op::LoadViewMasked { .. } | Op::LoadPtrTko { .. } => {
                let loaded = inst.results.at(0);
                let tile = types[kernel.type_of(loaded).index()].as_tile();
                loads_few_halves |=
                    tile.and_then(|it| it.scalar()).is_some_and(|it| it.bits() == 16)
                        && (2..=MOST_WORKERS).contains(&shape(loaded).iter().product());
            }
            Op::Reshape { source } if !long_axes(source).eq(long_axes(inst.results.at(0))) => {
                regrouped.extend([source, inst.results.at(0)]);
            }
            Op::StoreViewTko { .. } => stores += 1,
            Op::MmaF { acc, .. } | Op::MmaI { acc, .. } | Op::MmaFScaled { acc, .. } => {
                products.push(shape(acc));
            }
            _ => {}
        });
        let mut mixes_elements = !regrouped.is_empty() || !products.is_empty();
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
        Survey {
            regrouped,
            mixes_elements,
            loads_few_halves,
            is_used,
            occupancy,
            stores,
            large_product,
        }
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
