//! Choosing the kernels for a product, and the scratch memory between them.

use warptile::Launch;
use warptile::ir::ScalarType;
use warptile::prelude::*;

use super::epilogue::{Activation, Epilogue};
use super::{Accumulation, GemmElement, hopper, plan, tiles};
use crate::Result;
use crate::views::{aligned, last};

/// A product whose shapes have been checked.
pub struct Product<T> {
    pub operands: [Tensor<T>; 2],
    pub accumulation: Accumulation,
    /// `None` if there is no GPU.
    pub multiprocessors: Option<usize>,
    pub is_on_hopper: bool,
}

impl<T: GemmElement> Product<T> {
    /// The multiprocessors, if Hopper's kernel may be used. It has no full-precision `f32`.
    fn hopper(&self) -> Option<usize> {
        self.multiprocessors.filter(|_| self.is_on_hopper && T::TYPE != ScalarType::F32)
    }

    /// Hopper's launch, if it can take the tensors as they lie.
    fn on_hopper<U: Element>(
        &self,
        c: &mut Tensor<U>,
        is_split: bool,
        (epilogue, activation): (&Epilogue, impl Activation),
    ) -> Result<Option<Launch>> {
        let Some(multiprocessors) = self.hopper() else { return Ok(None) };
        let (a, b) = (&self.operands[0], &self.operands[1].transpose()?);
        let options = (multiprocessors, self.accumulation, is_split);
        Ok(match last(c.strides()) {
            // The transpose of a product is the product of the transposes, the other way round.
            [1, across] if across > 1 => hopper::launch(
                &mut c.transpose()?,
                [b, a],
                options,
                (&epilogue.transposed()?, activation),
            )?,
            _ => hopper::launch(c, [a, b], options, (epilogue, activation))?,
        })
    }

    fn in_tiles<U: Element>(
        &self,
        c: &mut Tensor<U>,
        is_split: bool,
        epilogue: (&Epilogue, impl Activation),
    ) -> Launch {
        tiles::launch(c, self.operands.each_ref(), (self.accumulation, is_split), epilogue)
    }

    /// The whole product as one launch.
    pub fn launch<U: Element>(
        &self,
        c: &mut Tensor<U>,
        epilogue: (&Epilogue, impl Activation),
    ) -> Result<Launch> {
        Ok(self.on_hopper(c, false, epilogue)?.unwrap_or_else(|| self.in_tiles(c, false, epilogue)))
    }

    /// Whether Hopper's kernel can read each operand as it lies.
    fn is_readable(&self) -> Result<[bool; 2]> {
        Ok([
            hopper::can_read(&self.operands[0])?,
            hopper::can_read(&self.operands[1].transpose()?)?,
        ])
    }

    /// Copies the operands that Hopper's kernel cannot read into layouts that it can, if the product
    /// uses each of their elements often enough to repay that.
    fn align_operands(&mut self, size: [usize; 2]) -> Result<()> {
        let is_readable = self.is_readable()?;
        if (0..2).any(|side| !is_readable[side] && size[1 - side] < 32) {
            return Ok(());
        }
        for side in (0..2).filter(|side| !is_readable[*side]) {
            let operand = &self.operands[side];
            // Only 16-bit operands may be contiguous along M or N.
            let is_transposed =
                if T::TYPE.bits() == 16 { last(operand.strides()) != [1] } else { side == 1 };
            let turn = |it: &Tensor<T>| if is_transposed { it.transpose() } else { Ok(it.clone()) };
            let from = turn(operand)?;
            let [_, mut to] = aligned(from.device(), from.shape())?;
            to.assign(&from)?;
            self.operands[side] = turn(&to)?;
        }
        Ok(())
    }

    /// Queues the product in as many launches as make it fastest.
    pub fn queue<U: Element>(
        mut self,
        c: &mut Tensor<U>,
        epilogue: (&Epilogue, impl Activation),
    ) -> Result<()> {
        let (device, size, [depth]) =
            (c.device().clone(), last(c.shape()), last(self.operands[0].shape()));
        // Below this, an extra launch costs more than Hopper's kernel saves.
        let is_large = c.len().saturating_mul(depth) >= 1 << 24;
        if is_large && self.hopper().is_some() {
            self.align_operands(size)?;
        }
        let steps = (depth * T::TYPE.bytes()).div_ceil(tiles::STEP_BYTES);
        let parts = match self.hopper() {
            _ if c.is_empty() || c.shape().len() == 3 => 1,
            Some(multiprocessors) if self.is_readable()? == [true; 2] => {
                plan::parts(size, steps, multiprocessors)
            }
            _ => tile_parts(size, steps, self.multiprocessors.unwrap_or(2)),
        };
        if parts > 1 {
            let [mut whole, parts] = aligned::<f32>(&device, &[parts, size[0], size[1]])?;
            let plain = (&Epilogue::default(), |acc| acc);
            let launch = self.on_hopper(&mut whole, true, plain)?;
            launch.unwrap_or_else(|| self.in_tiles(&mut whole, true, plain)).launch(&device)?;
            return Ok(tiles::finish(c, &parts, epilogue).launch(&device)?);
        }
        if let Some(launch) = self.on_hopper(c, false, epilogue)? {
            return Ok(launch.launch(&device)?);
        }
        if is_large
            && self.hopper().is_some()
            && hopper::can_write::<U>()
            && self.is_readable()? == [true; 2]
        {
            let [mut whole, product] = aligned::<U>(&device, c.shape())?;
            if let Some(launch) = self.on_hopper(&mut whole, false, epilogue)? {
                launch.launch(&device)?;
                return Ok(c.assign(&product)?);
            }
        }
        Ok(self.in_tiles(c, false, epilogue).launch(&device)?)
    }
}

/// Into how many parts the tile kernel splits K, so that each multiprocessor has a few blocks.
fn tile_parts(size: [usize; 2], steps: usize, multiprocessors: usize) -> usize {
    let tile = tiles::tile_for(size);
    let blocks = size[0].div_ceil(tile[0]) * size[1].div_ceil(tile[1]);
    (4 * multiprocessors / blocks).min(steps / 8).max(1)
}
