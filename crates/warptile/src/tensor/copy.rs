//! Copying and converting between views, and between devices.

use std::cmp::Reverse;

use super::Tensor;
use crate::{Device, Element, OutTile, Result, View, kernel};

/// The elements that one block of a copy or a fill writes.
pub(super) const BLOCK_ELEMENTS: usize = 2048;

/// The side of a tile that is transposed.
const TRANSPOSED_SIDE: usize = 64;

#[kernel]
fn copy<T: Element, U: Element>(to: &mut OutTile<U>, from: &View<T>) {
    to.store(from.load_like(to).cast());
}

/// One shape and each view's strides, which reach the same elements in as few axes as can be, and in
/// the order in which the first view lies in memory.
pub(super) fn merge_axes<const N: usize>(
    shape: &[usize],
    strides: [&[usize]; N],
) -> (Vec<usize>, [Vec<usize>; N]) {
    let mut order = Vec::from_iter((0..shape.len()).filter(|axis| shape[*axis] != 1));
    order.sort_by_key(|axis| Reverse(strides[0][*axis]));
    let mut axes: Vec<(usize, [usize; N])> = Vec::new();
    for axis in order {
        let (size, steps) = (shape[axis], strides.map(|it| it[axis]));
        match axes.last_mut() {
            Some(outer) if outer.1 == steps.map(|it| it.saturating_mul(size)) => {
                *outer = (outer.0 * size, steps);
            }
            _ => axes.push((size, steps)),
        }
    }
    if axes.is_empty() {
        axes.push((1, [1; N]));
    }
    let strides = std::array::from_fn(|view| axes.iter().map(|axis| axis.1[view]).collect());
    (axes.iter().map(|axis| axis.0).collect(), strides)
}

/// A tile that is long on the last axis, and on the one along which the source is contiguous.
pub(super) fn tile_for(shape: &[usize], source_strides: &[usize]) -> Vec<usize> {
    let (last, mut tile) = (shape.len() - 1, vec![1; shape.len()]);
    match source_strides.iter().rposition(|stride| *stride == 1) {
        _ if last == 0 => tile[0] = BLOCK_ELEMENTS,
        Some(axis) if axis != last => (tile[axis], tile[last]) = (TRANSPOSED_SIDE, TRANSPOSED_SIDE),
        _ => {
            tile[last] = shape[last].min(BLOCK_ELEMENTS / 8).next_power_of_two();
            tile[last - 1] = BLOCK_ELEMENTS / tile[last];
        }
    }
    tile
}

impl<T: Element> Tensor<T> {
    /// Overwrites this view with `source`, which is broadcast to its shape. The source may have any
    /// strides, may be on any device, and may overlap this view.
    #[track_caller]
    #[doc(alias = "copy", alias = "copy_")]
    pub fn assign(&mut self, source: &Tensor<T>) -> Result<()> {
        source.broadcast(self.shape())?;
        let source = source.to(self.device())?;
        let source = if source.overlaps(self) { source.cast()? } else { source };
        self.convert_from(&source.broadcast(self.shape())?)
    }

    /// The tensor on `device`: itself if that can reach its memory, and otherwise a row-major copy,
    /// which goes by way of the host.
    #[track_caller]
    #[doc(alias = "to_device")]
    pub fn to(&self, device: &Device) -> Result<Self> {
        match device.shares_memory_with(self.device()) {
            true => Ok(self.clone()),
            false => device.tensor(self.shape(), &self.to_vec()?),
        }
    }

    /// The tensor itself if it [is contiguous](Self::is_contiguous), and otherwise a row-major copy.
    #[track_caller]
    pub fn contiguous(&self) -> Result<Self> {
        if self.is_contiguous() { Ok(self.clone()) } else { self.cast() }
    }

    /// A new row-major tensor, with each element converted as by [`Tile::cast`](crate::Tile::cast).
    #[track_caller]
    pub fn cast<U: Element>(&self) -> Result<Tensor<U>> {
        let mut result = self.device().empty(self.shape())?;
        result.convert_from(self)?;
        Ok(result)
    }

    /// `source` has this shape, and other memory on the same GPU.
    #[track_caller]
    fn convert_from<U: Element>(&mut self, source: &Tensor<U>) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let (shape, [own, its]) = merge_axes(self.shape(), [self.strides(), source.strides()]);
        let to = self.as_strided(&shape, own)?.partition(tile_for(&shape, &its));
        copy(to, &source.as_strided(&shape, its)?).launch(self.device())
    }
}
