//! Views, and the loads and stores through them.

use std::rc::Rc;

use warptile_tile_ir::{Inst, PartitionViewType, ScalarType, Type, Value};

use crate::machine::{Datum, Machine, Outcome};
use crate::memory::Address;
use crate::tile::{Tile, Word, with_word};
use crate::{FailureKind, layout};

/// A tensor view with its sizes and strides filled in. Its partitions share it.
pub(crate) struct View {
    base: Address,
    shape: Vec<u64>,
    strides: Vec<u64>,
}

/// The part of one tile that is inside its view, and known to be inside its buffer.
struct Footprint {
    buffer: usize,
    /// For each row, where it starts in the tile and in the buffer, in elements.
    rows: Vec<(usize, usize)>,
    width: usize,
    stride: usize,
}

/// What a load with no padding gives beyond the edge: a value that stands out in any result.
fn poison(ty: ScalarType) -> u64 {
    ty.float_format().map_or(0xCDCD_CDCD_CDCD_CDCD & ty.mask(), |format| format.encode(f64::NAN))
}

impl Footprint {
    fn read<W: Word>(&self, memory: &[u8], words: &mut [W]) {
        let size = size_of::<W>();
        for (in_tile, in_buffer) in &self.rows {
            let (row, memory) = (&mut words[*in_tile..][..self.width], &memory[in_buffer * size..]);
            if self.stride == 1 && cfg!(target_endian = "little") {
                bytemuck::cast_slice_mut(row).copy_from_slice(&memory[..self.width * size]);
                continue;
            }
            for (word, bytes) in row.iter_mut().zip(memory.chunks(self.stride * size)) {
                *word = bytemuck::pod_read_unaligned::<W>(&bytes[..size]).little_endian();
            }
        }
    }

    fn write<W: Word>(&self, memory: &mut [u8], words: &[W]) {
        let size = size_of::<W>();
        for (in_tile, in_buffer) in &self.rows {
            let (row, memory) = (&words[*in_tile..][..self.width], &mut memory[in_buffer * size..]);
            if self.stride == 1 && cfg!(target_endian = "little") {
                memory[..self.width * size].copy_from_slice(bytemuck::cast_slice(row));
                continue;
            }
            for (word, bytes) in row.iter().zip(memory.chunks_mut(self.stride * size)) {
                bytes[..size].copy_from_slice(bytemuck::bytes_of(&word.little_endian()));
            }
        }
    }
}

impl<'a> Machine<'a, '_> {
    pub(super) fn make_view(
        &mut self,
        inst: &Inst,
        base: Value,
        shape: &[Value],
        strides: &[Value],
    ) -> Outcome {
        let result = inst.results.at(0);
        let Type::TensorView(ty) = self.ty(result) else {
            unreachable!("the verifier required a tensor view")
        };
        let view = View {
            base: Address(self.scalar(base)),
            shape: self.extents(inst, "size", &ty.shape, shape)?,
            strides: self.extents(inst, "stride", &ty.strides, strides)?,
        };
        self.set_datum(result, Datum::View(Rc::new(view)));
        Ok(())
    }

    fn extents(
        &self,
        inst: &Inst,
        what: &'static str,
        known: &[Option<u64>],
        dynamic: &[Value],
    ) -> Outcome<Vec<u64>> {
        let mut dynamic =
            dynamic.iter().map(|value| self.scalar_type(*value).sign_extend(self.scalar(*value)));
        let extents = known.iter().enumerate().map(|(axis, known)| {
            let value = known.map(u64::cast_signed).or_else(|| dynamic.next());
            match value.expect("the verifier counted the operands") {
                value @ ..=0 => Err(self.fail(inst, FailureKind::ViewExtent { what, axis, value })),
                value => Ok(value.cast_unsigned()),
            }
        });
        extents.collect()
    }

    pub(super) fn load(
        &mut self,
        inst: &Inst,
        view: Value,
        indices: &[Value],
        in_bounds: &[bool],
    ) -> Outcome {
        let (cut, _) = self.partition(view);
        let footprint = self.footprint(inst, view, indices, in_bounds)?;
        let ty = cut.view.element;
        let fill = cut.padding.and_then(|padding| padding.bits(ty)).unwrap_or_else(|| poison(ty));
        let mut tile = with_word!(ty.bytes(), W => {
            let mut words = vec![W::truncate(fill); cut.tile.iter().product()];
            footprint.read(self.buffers[footprint.buffer].bytes(), &mut words);
            Tile::from(words)
        });
        if ty == ScalarType::I1 {
            tile = tile.map(|byte: u8| u8::from(byte != 0));
        }
        self.set(inst.results.at(0), tile);
        Ok(())
    }

    pub(super) fn store(
        &mut self,
        inst: &Inst,
        tile: Value,
        view: Value,
        indices: &[Value],
        in_bounds: &[bool],
    ) -> Outcome {
        let footprint = self.footprint(inst, view, indices, in_bounds)?;
        let (tile, buffer) = (self.tile(tile).clone(), footprint.buffer);
        let Some(memory) = self.buffers[buffer].bytes_mut() else {
            return Err(self.fail(inst, FailureKind::ReadOnly { buffer }));
        };
        with_word!(tile.word_bytes(), W => footprint.write(memory, W::of(&tile)));
        Ok(())
    }

    fn partition(&self, view: Value) -> (&'a PartitionViewType, &View) {
        match (self.ty(view), self.datum(view)) {
            (Type::PartitionView(cut), Datum::View(view)) => (cut, view),
            _ => unreachable!("the verifier required a partition view in scope"),
        }
    }

    /// Checks an access, and says which memory it touches.
    fn footprint(
        &self,
        inst: &Inst,
        view: Value,
        indices: &[Value],
        in_bounds: &[bool],
    ) -> Outcome<Footprint> {
        let (cut, view) = self.partition(view);
        let element_bytes = cut.view.element.bytes() as u128;
        let mut start = u128::from(view.base.offset()) / element_bytes;
        let (mut inside, mut strides) = (Vec::new(), Vec::new());
        for (axis, along) in cut.dim_map.iter().enumerate() {
            let (size, stride, tile) =
                (view.shape[*along], view.strides[*along], cut.tile[axis] as u64);
            let (index, count) = (self.scalar(indices[axis]), size.div_ceil(tile));
            if index >= count {
                return Err(self.fail(inst, FailureKind::TileIndex { axis, index, count }));
            }
            let extent = tile.min(size - index * tile);
            if in_bounds[axis] && extent < tile {
                let mut element = vec![0; indices.len()];
                element[axis] = extent as usize;
                return Err(self.fail_at(inst, FailureKind::FalseInBounds { axis }, element));
            }
            start = start.saturating_add(u128::from(index * tile) * u128::from(stride));
            inside.push(extent as usize);
            // An axis of one element never steps, so its stride need not fit the buffer.
            strides.push(if extent == 1 { 1 } else { stride });
        }

        let buffer = view.base.buffer();
        let length = self.buffers[buffer].bytes().len();
        if let Some((element, at)) =
            first_outside(start, &inside, &strides, length as u128 / element_bytes)
        {
            let offset = at.saturating_mul(element_bytes);
            return Err(self.fail_at(
                inst,
                FailureKind::OutOfBounds { buffer, offset, length },
                element,
            ));
        }

        let strides: Vec<usize> = strides.into_iter().map(|stride| stride as usize).collect();
        let in_tile = layout::row_starts(&inside, &layout::strides(&cut.tile));
        let in_buffer =
            layout::row_starts(&inside, &strides).into_iter().map(|row| start as usize + row);
        let last = inside.len() - 1;
        let rows = in_tile.into_iter().zip(in_buffer).collect();
        Ok(Footprint { buffer, rows, width: inside[last], stride: strides[last] })
    }
}

/// The first element, in row-major order, whose place is `limit` or more, and that place.
fn first_outside(
    start: u128,
    shape: &[usize],
    strides: &[u64],
    limit: u128,
) -> Option<(Vec<usize>, u128)> {
    let reach = |axis: usize| (shape[axis] as u128 - 1) * u128::from(strides[axis]);
    let mut still_reachable: u128 = (0..shape.len()).map(reach).sum();
    if start.saturating_add(still_reachable) < limit {
        return None;
    }
    let mut at = start;
    let element = (0..shape.len()).map(|axis| {
        still_reachable -= reach(axis);
        let steps =
            limit.saturating_sub(at.saturating_add(still_reachable)).div_ceil(strides[axis].into());
        at += steps * u128::from(strides[axis]);
        steps as usize
    });
    Some((element.collect(), at))
}
