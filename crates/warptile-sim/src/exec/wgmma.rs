//! `wgmma`. Each warp computes its own 16 rows when it issues the instruction.

use std::ops::Range;

use warptile_ptx::Space;

use super::matrix::{Factor, Fragment, accumulator_layout, factor_layout};
use super::{Core, Flow, Outcome};
use crate::FailureKind;
use crate::alu::mask;
use crate::cluster::Channel;
use crate::memory::RANK_SHIFT;
use crate::order::{Access, Engine};
use crate::program::{Base, Mma};
use crate::tensor_map::swizzled;
use crate::warp::{LANES, Value};

const WARPS_PER_GROUP: usize = 4;
const ROWS_PER_WARP: usize = 16;
/// A core matrix is 8 rows of this many bytes.
const PIECE: usize = 16;
/// More than a warpgroup has groups in flight.
const KEPT_FENCES: usize = 8;
/// The first of the inputs that give A.
const A_INPUT: usize = 8;

/// Where a matrix lies in shared memory.
struct Descriptor {
    start: u64,
    leading: u64,
    stride: u64,
    /// In bytes. It is 16 for none.
    swizzle: u64,
    /// How far the swizzle's pattern starts past a multiple of its period, in bytes.
    base: u64,
}

impl Descriptor {
    fn new(bits: u64) -> Descriptor {
        let [start, leading, stride] = [0, 16, 32].map(|at| (bits >> at & mask(14)) << 4);
        Descriptor {
            start,
            leading,
            stride,
            swizzle: [16, 128, 64, 32][(bits >> 62) as usize],
            base: (bits >> 49 & 7) << 7,
        }
    }

    /// The address of piece number `piece` of `line`. A line is a row along K, or if the matrix
    /// `is_transposed` a column along M or N.
    fn address(&self, line: u64, piece: u64, is_transposed: bool) -> u64 {
        let per_line = self.swizzle / PIECE as u64;
        let (next_lines, next_pieces) = match is_transposed && per_line == 1 {
            true => (self.leading, self.stride),
            false => (self.stride, self.leading),
        };
        let across = piece / per_line * next_pieces + piece % per_line * PIECE as u64;
        let address = self.start + line / 8 * next_lines + line % 8 * self.swizzle + across;
        swizzled(address.wrapping_sub(self.base), self.swizzle).wrapping_add(self.base)
    }
}

/// An operand of `wgmma` in shared memory.
struct Shared {
    descriptor: Descriptor,
    is_transposed: bool,
    /// Those of A, or the columns of B, that this warp reads.
    rows: Range<usize>,
    depth: usize,
    bits: u32,
}

impl Core<'_, '_> {
    fn warpgroup(&self) -> Range<usize> {
        let first = self.warp.number / WARPS_PER_GROUP * WARPS_PER_GROUP;
        first..first + WARPS_PER_GROUP
    }

    fn wgmma_actor(&mut self) -> u32 {
        let first = self.warp.first_thread - (self.warp.number % WARPS_PER_GROUP * LANES) as u32;
        self.cluster.actor(Channel::Wgmmas(first))
    }

    pub(super) fn wgmma(&mut self, mma: &Mma) -> Outcome {
        let ([_, n, depth], product) = (mma.shape, &mma.product);
        self.require(
            0,
            self.warpgroup().end <= self.machine.shape.warps(),
            "the block has no whole warpgroup here",
        )?;
        let [_, _, b, accumulates, a_sign, b_sign, a_transposed, b_transposed] =
            self.operands()?.map(|bits| bits[0]);
        self.warp.wgmmas.issued += 1;
        self.take_registers(accumulates & 1 != 0)?;
        let (time, number) = (self.warp.wgmmas.issued, self.warp.number);
        self.block().wgmmas[number].issued = time;
        self.machine.epoch += 1;
        let actor = self.wgmma_actor();
        let access = self.async_access(0, Engine::Wgmma, (actor, time), false);
        let factor =
            |operand, shape, sign: u64| Factor::new(product, operand, shape, (sign as i32) < 0);
        let (left, right) =
            (factor(1, [ROWS_PER_WARP, mma.held()], a_sign), factor(2, [depth, n], b_sign));
        let (registers, bits) = (self.inputs_from(A_INPUT)?, product.bits[1]);
        let shared = |descriptor, transposed, rows, depth| Shared {
            descriptor: Descriptor::new(descriptor),
            is_transposed: transposed != 0,
            rows,
            depth,
            bits,
        };
        let first_row = number % WARPS_PER_GROUP * ROWS_PER_WARP;
        let left = match &registers[..] {
            [descriptor] => {
                let rows = first_row..first_row + ROWS_PER_WARP;
                let a = shared(descriptor.bits[0], a_transposed, rows, mma.held());
                self.read_factor(&access, &a, left, |row, k| [row, k])?
            }
            _ => left.fill(&Fragment { registers, bits }, factor_layout(ROWS_PER_WARP, bits)),
        };
        let b = shared(b, b_transposed, 0..n, depth);
        let right = self.read_factor(&access, &b, right, |column, k| [k, column])?;
        let mut c = self.result(product.bits[3]);
        for (register, output) in
            c.registers.iter_mut().zip(&self.instr.outputs).filter(|_| accumulates & 1 != 0)
        {
            *register = self.peek_in(self.split.frame, Base::Register(output.register).into());
        }
        let d =
            self.multiply(product, [&left, &right], self.sparsity(mma)?, &c, accumulator_layout);
        for (nth, register) in d.registers.into_iter().enumerate() {
            let origin = if register.undefined == 0 { self.split.pc } else { register.origin };
            self.set(nth, &Value { wgmma: time, origin, ..register });
        }
        Ok(())
    }

    pub(super) fn fence_wgmmas(&mut self) {
        self.warp.fenced_after = Some(self.warp.wgmmas.committed);
        let fence = (self.warp.wgmmas.issued, self.warp.release(self.active));
        let fences = &mut self.cluster.blocks[self.warp.rank].wgmmas[self.warp.number].fences;
        fences.truncate(KEPT_FENCES - 1);
        fences.push_front(fence);
    }

    /// Checks that a fence follows the writes of the registers that this `wgmma` reads.
    fn take_registers(&mut self, accumulates: bool) -> Outcome {
        let (fence, time) = (self.warp.fenced_after, self.warp.wgmmas.issued);
        // Compilers move writes down past a fence, and the assembler copes, but never past a commit.
        let is_fenced = |it: &Value| it.wgmma != 0 || Some(it.written_after) <= fence;
        let registers = &mut self.warp.frames[self.split.frame].registers;
        let mut all_fenced = fence.is_some();
        for output in self.instr.outputs.iter().filter(|_| accumulates) {
            all_fenced &= is_fenced(&registers[output.register as usize]);
        }
        for input in self.instr.inputs.get(A_INPUT..A_INPUT + 4).unwrap_or_default() {
            if let Base::Register(number) = input.base {
                all_fenced &= is_fenced(&registers[number as usize]);
                registers[number as usize].reader = time;
            }
        }
        if all_fenced { Ok(()) } else { Err(self.fail(FailureKind::MissingWgmmaFence)) }
    }

    /// `setmaxnreg`. A warp that grows waits for what the block's other warps give up.
    pub(super) fn set_registers(&mut self) -> Outcome<Flow> {
        let ([[wanted, ..]], warps) = (self.operands()?, self.machine.shape.warps());
        let own = self.warp.registers.unwrap_or(self.machine.program.registers_at_launch(warps));
        let Some(spare) = (self.block().spare_registers + own).checked_sub(wanted) else {
            return Ok(self.blocked());
        };
        (self.block().spare_registers, self.warp.registers) = (spare, Some(wanted));
        self.machine.epoch += 1;
        Ok(Flow::Next)
    }

    fn read_factor(
        &mut self,
        access: &Access,
        matrix: &Shared,
        mut factor: Factor,
        at: impl Fn(usize, usize) -> [usize; 2],
    ) -> Outcome<Factor> {
        let Shared { ref descriptor, is_transposed, ref rows, depth, bits } = *matrix;
        let each = PIECE * 8 / bits as usize;
        let (lines, across) =
            if is_transposed { (0..depth, rows.clone()) } else { (rows.clone(), 0..depth) };
        for (line, first) in
            lines.flat_map(|line| across.clone().step_by(each).map(move |first| (line, first)))
        {
            let address = descriptor.address(line as u64, (first / each) as u64, is_transposed);
            let place = self.locate(
                0,
                Space::Shared,
                (self.warp.rank as u64) << RANK_SHIFT | address,
                PIECE,
                1,
            )?;
            let piece = u128::from_le_bytes(
                self.read(access, place, PIECE)?.try_into().expect("it is a piece"),
            );
            let undefined = self.is_undefined(place, PIECE).then_some(self.split.pc);
            for nth in 0..each {
                let [row, column] =
                    if is_transposed { [first + nth, line] } else { [line, first + nth] };
                let element = (piece >> (nth as u32 * bits)) as u64 & mask(bits);
                factor.set(at(row - rows.start, column), (element, undefined));
            }
        }
        Ok(factor)
    }

    /// A `wgmma` is one operation of four warps, so it is complete only once all have issued it, and
    /// have done whatever came before their fences.
    pub(super) fn wait_for_wgmmas(&mut self, pending: u64) -> Flow {
        let (time, actor) = (self.warp.wgmmas.completed(pending), self.wgmma_actor());
        let all = self.cluster.blocks[self.warp.rank].wgmmas.iter();
        let warps = all.skip(self.warpgroup().start).take(WARPS_PER_GROUP);
        if warps.clone().any(|warp| warp.issued < time) {
            return self.blocked();
        }
        let fences = warps.filter_map(|warp| warp.fences.iter().find(|(issued, _)| *issued < time));
        self.warp.update_clocks(self.active, |clock, _| {
            fences.clone().for_each(|(_, known)| clock.join(known));
            clock.learn(actor, time);
        });
        self.warp.wgmmas_done = self.warp.wgmmas_done.max(time);
        Flow::Next
    }
}
