//! Choosing the kernels for a product, and the scratch memory between them.

use warptile::ir::ScalarType;
use warptile::prelude::*;
use warptile::{Backend, Launch};

use super::epilogue::{Activation, Epilogue};
use super::operands::{can_read, is_transposed};
use super::plan::{Plan, Problem};
use super::unaligned::{self, Unaligned};
use super::{Accumulation, GemmElement, persistent, realign, split, thin, tiles};
use crate::views::{aligned, last};
use crate::{Order, Result};

/// A product whose shapes have been checked.
pub struct Product<T> {
    pub operands: [Tensor<T>; 2],
    pub accumulation: Accumulation,
    /// `None` if there is no GPU.
    pub multiprocessors: Option<usize>,
    pub is_on_hopper: bool,
    pub order: Order,
    /// Whether it is the transpose of the caller's product.
    pub is_turned: bool,
    /// The launches that fill the operands. They are queued last of all but the product, since a new
    /// tensor in between would keep the two from overlapping.
    pub copies: Vec<Launch>,
}

impl<T: GemmElement> Product<T> {
    /// The multiprocessors, if Hopper's kernels may be used. They have no full-precision `f32`.
    fn hopper(&self) -> Option<usize> {
        self.multiprocessors.filter(|_| self.is_on_hopper && T::TYPE != ScalarType::F32)
    }

    /// The stages along K.
    fn steps(&self) -> usize {
        let [depth] = last(self.operands[0].shape());
        (depth * T::TYPE.bytes()).div_ceil(tiles::STEP_BYTES)
    }

    /// The operands with K as their last axis.
    fn along_k(&self) -> Result<[Tensor<T>; 2]> {
        Ok([self.operands[0].clone(), self.operands[1].transpose()?])
    }

    /// The plan for Hopper and the multiprocessors, if its kernels can read `operands`, which are
    /// [`along_k`](Self::along_k).
    fn plan<U: Element>(
        &self,
        c: &mut Tensor<U>,
        operands: [&Tensor<T>; 2],
        may_allocate: bool,
    ) -> Result<Option<(Plan, usize)>> {
        let (Some(multiprocessors), false) = (self.hopper(), c.is_empty()) else { return Ok(None) };
        if !can_read(operands[0])? || !can_read(operands[1])? {
            return Ok(None);
        }
        let size: [usize; 2] = last(c.shape());
        let problem = Problem {
            size,
            steps: self.steps(),
            matrices: c.len() / size[0] / size[1],
            is_transposed: operands.map(is_transposed),
            alignment: operands.map(|it| {
                let pitch = last::<_, 2>(it.strides())[usize::from(is_transposed(it))];
                1 << (pitch * T::TYPE.bytes()).trailing_zeros().min(7)
            }),
            output_bytes: U::TYPE.bytes(),
            may_persist: persistent::can_write(c),
            has_aligned_output: persistent::can_store(c),
            promotes: T::TYPE.bits() == 8 && self.accumulation != Accumulation::Fast,
            may_allocate,
            is_batch: c.shape().len() == 3,
            multiprocessors,
        };
        Ok(problem.plan().map(|plan| (plan, multiprocessors)))
    }

    /// The product for the transpose of `c`, which is that of the transposes, the other way round. It is
    /// `None` unless that makes the rows of the output contiguous for Hopper's kernels.
    fn turned<U: Element>(&self, c: &Tensor<U>) -> Result<Option<Product<T>>> {
        if self.hopper().is_none() || !matches!(last(c.strides()), [1, across] if across > 1) {
            return Ok(None);
        }
        let operands = [self.operands[1].transpose()?, self.operands[0].transpose()?];
        Ok(Some(Product { operands, is_turned: true, copies: Vec::new(), ..*self }))
    }

    /// The plan of the [`unaligned`] version, if that is the one for this product.
    fn unaligned(&self, may_allocate: bool) -> Result<Option<Unaligned>> {
        let [a, b] = &self.along_k()?;
        let is_readable = can_read(a)? && can_read(b)?;
        let all = self.hopper().filter(|_| !is_readable);
        Ok(all.and_then(|all| Unaligned::new([a, b], all, may_allocate)))
    }

    /// The multiprocessors, if the [`thin`] version is the one for `c`.
    fn thin<U: Element>(&self, c: &Tensor<U>, operands: [&Tensor<T>; 2]) -> Option<usize> {
        let may =
            self.is_on_hopper && self.accumulation != Accumulation::Tf32 && self.copies.is_empty();
        self.multiprocessors.filter(|_| may && thin::suits(c.shape(), operands))
    }

    /// The order of a kernel that the caller's own does not apply to.
    fn after_copies(&self) -> Order {
        if self.copies.is_empty() { Order::SERIAL } else { Order::WAITING }
    }

    /// Queues the copies, and then the product's `launch`, which was given `order`.
    fn start(&mut self, launch: Launch, order: Order, device: &Device) -> Result<()> {
        self.copies.drain(..).try_for_each(|copy| copy.launch(device))?;
        order.queue(launch, &["weights"], device)
    }

    fn in_tiles<U: Element>(
        &self,
        c: &mut Tensor<U>,
        is_split: bool,
        epilogue: (&Epilogue, impl Activation),
    ) -> Launch {
        let options = (self.accumulation, is_split, self.after_copies());
        let launch = tiles::launch(c, self.operands.each_ref(), options, epilogue);
        // Here it has rows that TMA cannot move, and tileiras takes twice as long over those.
        if self.is_on_hopper { launch.backend(Backend::Native) } else { launch }
    }

    /// The whole product as one launch.
    pub fn launch<U: Element>(
        &self,
        c: &mut Tensor<U>,
        epilogue: (&Epilogue, impl Activation),
    ) -> Result<Launch> {
        if let Some(turned) = self.turned(c)? {
            return turned.launch(&mut c.transpose()?, (&epilogue.0.transposed()?, epilogue.1));
        }
        let [a, b] = &self.along_k()?;
        Ok(match self.plan(c, [a, b], false)? {
            Some((Plan::Split(plan), _)) => {
                split::launch(c, [a, b], (plan, Order::SERIAL, false), epilogue)?
            }
            Some((Plan::Persistent(plan), all)) if persistent::can_store(c) => {
                persistent::launch(c, [a, b], (plan, all, Order::SERIAL), epilogue)?
            }
            None if let Some(plan) = self.unaligned(false)? => {
                unaligned::launch(c, [a, b], plan, epilogue)
            }
            None if let Some(all) = self.thin(c, [a, b]) => thin::launch(c, [a, b], all, epilogue),
            _ => self.in_tiles(c, false, epilogue),
        })
    }

    /// Copies the operands that Hopper's kernel cannot read into layouts that it can, if the product
    /// uses each of their elements often enough to repay that.
    fn align_operands(&mut self, size: [usize; 2], device: &Device) -> Result<()> {
        let [a, b] = &self.along_k()?;
        let is_readable = [can_read(a)?, can_read(b)?];
        if (0..2).any(|side| !is_readable[side] && size[1 - side] <= 64) {
            return Ok(());
        }
        // Only 16-bit operands may be contiguous along M or N.
        let is_across = [a, b].map(|it| T::TYPE.bits() == 16 && is_transposed(it));
        let sides = Vec::from_iter((0..2).filter(|side| !is_readable[*side]));
        let turn = |side: usize, it: &Tensor<T>| match is_across[side] == (side == 0) {
            true => it.transpose(),
            false => Ok(it.clone()),
        };
        let from = [turn(0, &self.operands[0])?, turn(1, &self.operands[1])?];
        for sides in sides.chunks(1 + usize::from(realign::can_stack(from.each_ref()))) {
            let (views, copy) = realign::copies(device, &from[sides[0]..][..sides.len()])?;
            for (side, view) in sides.iter().zip(views) {
                self.operands[*side] = turn(*side, &view)?;
            }
            self.copies.push(copy);
            // A copy is no weight that can be read early.
            self.order = Order::WAITING;
        }
        Ok(())
    }

    /// Queues the product in as many launches as make it fastest.
    pub fn queue<U: Element>(
        mut self,
        c: &mut Tensor<U>,
        epilogue: (&Epilogue, impl Activation),
    ) -> Result<()> {
        if let Some(turned) = self.turned(c)? {
            return turned.queue(&mut c.transpose()?, (&epilogue.0.transposed()?, epilogue.1));
        }
        let (size, [depth]) = (last(c.shape()), last(self.operands[0].shape()));
        let unaligned = self.unaligned(true)?;
        // Below this, an extra launch costs more than Hopper's kernels save.
        if self.hopper().is_some()
            && unaligned.is_none()
            && c.len().saturating_mul(depth) >= 1 << 24
        {
            self.align_operands(size, c.device())?;
        }
        let ([a, b], plain) = (&self.along_k()?, (&Epilogue::default(), |acc| acc));
        let mut order = self.after_copies();
        let launch = match self.plan(c, [a, b], true)? {
            Some((Plan::Split(plan), _)) if plan.clusters > 1 => {
                return self.in_parts(c, plan.clusters, epilogue, |_, sums| {
                    Ok(split::launch(sums, [a, b], (plan, order, false), plain)?)
                });
            }
            Some((Plan::Split(plan), _)) => {
                order = self.order;
                split::launch(c, [a, b], (plan, order, self.is_turned), epilogue)?
            }
            Some((Plan::Persistent(plan), all)) if persistent::can_store(c) => {
                persistent::launch(c, [a, b], (plan, all, order), epilogue)?
            }
            // The tile kernel is persistent too, and can write any rows.
            Some((Plan::Persistent(_), _)) => self.in_tiles(c, false, epilogue),
            None if let Some(plan) = unaligned => match plan.clusters {
                1 => unaligned::launch(c, [a, b], plan, epilogue),
                parts => {
                    return self.in_parts(c, parts, epilogue, |_, sums| {
                        Ok(unaligned::launch(sums, [a, b], plan, plain))
                    });
                }
            },
            None if let Some(all) = self.thin(c, [a, b]) => match thin::parts(size, depth, all) {
                1 => thin::launch(c, [a, b], all, epilogue),
                parts => {
                    return self.in_parts(c, parts, epilogue, |_, sums| {
                        Ok(thin::launch(sums, [a, b], all, plain))
                    });
                }
            },
            None if c.is_empty() || c.shape().len() == 3 => self.in_tiles(c, false, epilogue),
            None => match tile_parts(size, self.steps(), self.multiprocessors.unwrap_or(2)) {
                1 => self.in_tiles(c, false, epilogue),
                parts => {
                    return self.in_parts(c, parts, epilogue, |product, sums| {
                        Ok(product.in_tiles(sums, true, plain))
                    });
                }
            },
        };
        self.start(launch, order, c.device())
    }

    /// Queues the launch that `multiply` makes, which writes a matrix for each of `parts` along K, and
    /// then their sum.
    fn in_parts<U: Element>(
        mut self,
        c: &mut Tensor<U>,
        parts: usize,
        epilogue: (&Epilogue, impl Activation),
        multiply: impl FnOnce(&Self, &mut Tensor<f32>) -> Result<Launch>,
    ) -> Result<()> {
        let (device, [rows, columns]) = (c.device().clone(), last(c.shape()));
        let mut sums = aligned::<f32>(&device, &[parts, rows, columns])?;
        self.start(multiply(&self, &mut sums)?, self.after_copies(), &device)?;
        if !self.is_on_hopper {
            return Ok(tiles::finish(c, (&sums, Order::SERIAL), epilogue).launch(&device)?);
        }
        // Not every release of tileiras has dependent launches.
        let sum = tiles::finish(c, (&sums, Order::WAITING), epilogue).backend(Backend::Native);
        Order::WAITING.queue(sum, &[], &device)
    }
}

/// Into how many parts the tile kernel splits K, so that each multiprocessor has two blocks.
fn tile_parts(size: [usize; 2], steps: usize, multiprocessors: usize) -> usize {
    let tile = tiles::tile_for(size);
    let blocks = size[0].div_ceil(tile[0]) * size[1].div_ceil(tile[1]);
    // A second launch costs as much as a few steps.
    if steps < 8 { 1 } else { (2 * multiprocessors / blocks).min(steps / 2).max(1) }
}
