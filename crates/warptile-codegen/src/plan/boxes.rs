//! Accesses as the boxes that TMA copies.

use warptile_dtype::ScalarType;
use warptile_tile_ir::MemoryOrder;

use super::Analysis;
use super::buffers::{DEPTH_BYTES, ROW_BYTES, Swizzled};
use crate::Convention;
use crate::explain::Obstacle;
use crate::ir::{Axis, Effect, Function, Integer, Kind, Order, Sign, Value};
use crate::launch::{Extent, TensorMap};
use crate::layout::{Layout, Linear, compress, each_bit, union};

/// The most index bits along one side of a box.
const BOX_SIDE_BITS: usize = 8;
const MAX_RANK: usize = 5;
/// TMA moves multiples of two to the power of this many bytes.
const GRAIN_BITS: u32 = 4;
/// The bytes of the largest box that a warp stores.
pub const STORED_BYTES: u32 = 2 << 10;

#[derive(Clone, Debug)]
pub struct Boxes {
    pub map: TensorMap,
    /// The window's axis for each axis of the map.
    pub axes: Vec<usize>,
    /// The index bits that tell the boxes apart.
    pub repeats: u32,
}

/// A store in which each warp writes its own elements to shared memory, a box at a time.
#[derive(Clone, Debug)]
pub struct BulkStore {
    pub boxes: Boxes,
    /// One box. It ignores the index bits that tell the boxes apart.
    pub buffer: Swizzled,
}

fn require(holds: bool, obstacle: Obstacle) -> Result<(), Obstacle> {
    if holds { Ok(()) } else { Err(obstacle) }
}

impl Analysis<'_> {
    pub fn has_tensor_maps(&self) -> bool {
        self.arch() >= 90 && self.options.convention == Convention::Planned
    }

    /// A scalar as the host can know it before the launch.
    fn extent(&self, value: Value) -> Option<Extent> {
        let node = &self.graph[value];
        match node.kind {
            Kind::Constant(known) => Some(Extent::Constant(known)),
            Kind::Parameter(number) if node.ty != ScalarType::I1 => Some(Extent::Parameter(number)),
            Kind::Assume(_) => self.extent(node.operands[0]),
            Kind::Map(Function::Integer(Integer::Resize(Sign::Unsigned)))
                if node.ty.bits() > self.graph[node.operands[0]].ty.bits() =>
            {
                self.extent(node.operands[0])
            }
            _ => None,
        }
    }

    /// The boxes that copy an access to or from `buffer`, whose rows run along the bits `inner`.
    pub fn boxes(&self, value: Value, inner: u32, buffer: &Swizzled) -> Result<Boxes, Obstacle> {
        let (graph, facts, node) = (self.graph, &self.facts, &self.graph[value]);
        let access = node.access().expect("only accesses are copied");
        require(self.has_tensor_maps(), Obstacle::NoTensorMaps)?;
        let window = access.window.as_ref().filter(|window| window.axes.len() <= MAX_RANK);
        let window = window.filter(|window| !window.axes.is_empty()).ok_or(Obstacle::NotABox)?;
        let is_load = access.effect == Effect::Load;
        require(!is_load || access.data.is_none(), Obstacle::Padding)?;

        let mut axes: Vec<usize> = (0..window.axes.len()).collect();
        axes.sort_by_key(|axis| {
            let bits = window.axes[*axis].bits;
            (bits != inner, bits.wrapping_sub(1))
        });
        let (first, spare) =
            (window.axes[axes[0]], GRAIN_BITS.saturating_sub(node.ty.bytes().ilog2()));
        let is_aligned = |value: Value, zeros: u32| facts[value].common_alignment() >= zeros;
        let is_dense = graph.constant(first.stride) == Some(1) && inner.count_ones() >= spare;
        let rows_align = axes[1..].iter().all(|axis| is_aligned(window.axes[*axis].stride, spare));
        let starts_align = is_aligned(window.base, GRAIN_BITS) && is_aligned(first.origin, spare);
        // A store writes the whole of a row's last grain.
        let ends_align = is_load || is_aligned(first.size, spare);
        require(is_dense && rows_align && starts_align && ends_align, Obstacle::Misaligned)?;

        // The box is the longest start of the buffer that runs through the axes in order.
        let (mut sides, mut repeats, mut next) = (Vec::new(), node.mask(), buffer.element_bytes);
        for axis in &axes {
            let mut side = 1;
            for bit in each_bit(window.axes[*axis].bits).take(BOX_SIDE_BITS) {
                if buffer.offsets.apply(bit) != next {
                    break;
                }
                (side, repeats, next) = (side * 2, repeats & !bit, next * 2);
            }
            sides.push(side);
        }
        let extents = |pick: fn(&Axis) -> Value| -> Option<Vec<Extent>> {
            axes.iter().map(|axis| self.extent(pick(&window.axes[*axis]))).collect()
        };
        let known =
            (self.extent(window.base), extents(|axis| axis.size), extents(|axis| axis.stride));
        let (Some(Extent::Parameter(base)), Some(sizes), Some(strides)) = known else {
            return Err(Obstacle::ComputedView);
        };
        // Coordinates are `i32`s, and strides are below 2^40 bytes.
        let is_small = |value: Value| facts[value].range[1] <= i32::MAX.into();
        let are_small = window.axes.iter().all(|axis| is_small(axis.size) && is_small(axis.stride));
        require(are_small, Obstacle::WideView)?;
        let element_bytes = buffer.element_bytes;
        let map = TensorMap { base, element_bytes, sizes, strides, sides, swizzle: buffer.swizzle };
        Ok(Boxes { map, axes, repeats })
    }

    /// How TMA can do a store whose tile is in `layout`, while the threads go on.
    pub fn bulk_store(&self, value: Value, layout: &Layout, threads: usize) -> Option<BulkStore> {
        let node = &self.graph[value];
        let access = node.access().filter(|access| access.effect == Effect::Store)?;
        let is_unordered = Order { follows_wait: false, ..node.order } == Order::default();
        if access.semantics != MemoryOrder::Weak || !is_unordered || layout.copies(threads) != 0 {
            return None;
        }
        let (size, lanes) = (node.ty.bytes() as u32, union(layout.lanes().iter().copied()));
        // The first bits of an axis that one warp has all of.
        let run = |axis: u32, most: u32| {
            let own = each_bit(axis).take_while(|bit| (lanes | layout.registers) & bit != 0);
            union(own.take(most.ilog2() as usize))
        };
        let inner = self.shape(value).inner;
        let row = run(inner, ROW_BYTES / size);
        let row_bytes = size << row.count_ones();
        let outer = access.axes.iter().find(|axis| **axis != inner && **axis & lanes != 0)?;
        let within = row | run(*outer, STORED_BYTES / row_bytes);
        if row_bytes < DEPTH_BYTES || lanes & !within != 0 {
            return None;
        }
        let buffer = Swizzled::new(within.count_ones(), size, compress(row, within))
            .seen_through(&Linear::keeping(within, node.bits));
        let boxes = self.boxes(value, inner, &buffer).ok()?;
        (buffer.swizzle > 0 && boxes.repeats == node.mask() & !within)
            .then_some(BulkStore { boxes, buffer })
    }
}
