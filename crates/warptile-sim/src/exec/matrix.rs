//! Matrices that are spread over a warp's registers: `ldmatrix`, `mma`, `wmma` and their kin.

use warptile_ptx::Space;

use super::{Core, Flow, Outcome};
use crate::FailureKind;
use crate::alu::{Matrix, Product, mask};
use crate::memory::word;
use crate::program::{Aligned, Mma};
use crate::warp::{LANES, Value};
use crate::wmma::{Part, Wmma};

/// The row and the column of a lane's element number `nth`.
pub(super) trait Layout: Fn(usize, usize) -> [usize; 2] {}

impl<F: Fn(usize, usize) -> [usize; 2]> Layout for F {}

/// A of `mma` and `wgmma`, with `rows` of 8 or 16. With 8 it is also B, transposed.
pub(super) fn factor_layout(rows: usize, bits: u32) -> impl Layout {
    let (each, halves) = ((32 / bits as usize).max(1), rows / 8);
    move |lane, nth| {
        let register = nth / each;
        [lane / 4 + register % halves * 8, (register / halves * 4 + lane % 4) * each + nth % each]
    }
}

/// C and D of `mma` and `wgmma`.
pub(super) fn accumulator_layout(lane: usize, nth: usize) -> [usize; 2] {
    [lane / 4 + nth / 2 % 2 * 8, nth / 4 * 8 + lane % 4 * 2 + nth % 2]
}

/// B of `mma`.
fn right_layout(bits: u32) -> impl Layout {
    let transposed = factor_layout(8, bits);
    move |lane, nth| {
        let [column, row] = transposed(lane, nth);
        [row, column]
    }
}

/// The elements of `bits` each that a warp holds in some registers.
pub(super) struct Fragment {
    pub registers: Vec<Value>,
    pub bits: u32,
}

impl Fragment {
    /// The register that holds element number `nth`, and the element's lowest bit there.
    fn position(&self, nth: usize) -> (usize, usize) {
        let bit = nth * self.bits.min(32) as usize;
        (bit / 32, bit % 32)
    }

    /// The lane and the number of each element.
    pub fn elements(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        (0..self.registers.len() * 32 / self.bits.min(32) as usize)
            .flat_map(|nth| (0..LANES).map(move |lane| (lane, nth)))
    }

    /// An element's bits, and the instruction that it is undefined because of, if it is.
    pub fn get(&self, lane: usize, nth: usize) -> (u64, Option<u32>) {
        let (index, shift) = self.position(nth);
        let register = &self.registers[index];
        (
            register.bits[lane] >> shift & mask(self.bits),
            (register.undefined >> lane & 1 != 0).then_some(register.origin),
        )
    }

    /// Sets an element that is still 0.
    pub fn put(&mut self, lane: usize, nth: usize, (bits, origin): (u64, Option<u32>)) {
        let (index, shift) = self.position(nth);
        let register = &mut self.registers[index];
        register.bits[lane] |= (bits & mask(self.bits)) << shift;
        if let Some(origin) = origin {
            (register.undefined, register.origin) = (register.undefined | 1 << lane, origin);
        }
    }
}

/// A or B.
pub(super) struct Factor {
    matrix: Matrix,
    shape: [usize; 2],
    /// The axis that is not K, and for each line along it an instruction that left it undefined.
    outer: usize,
    undefined: Vec<Option<u32>>,
}

impl Factor {
    /// A or B, as `operand` is 1 or 2.
    pub fn new(product: &Product, operand: usize, shape: [usize; 2], is_negated: bool) -> Factor {
        let (matrix, outer) = (product.matrix(operand, shape, is_negated), operand - 1);
        Factor { matrix, shape, outer, undefined: vec![None; shape[outer]] }
    }

    #[inline]
    pub fn set(&mut self, at: [usize; 2], (bits, undefined): (u64, Option<u32>)) {
        self.matrix.set(at, bits);
        if undefined.is_some() {
            self.undefined[at[self.outer]] = undefined;
        }
    }

    pub fn fill(mut self, fragment: &Fragment, layout: impl Layout) -> Factor {
        // Of an element that is held twice, the first counts.
        fragment
            .elements()
            .take(self.shape[0] * self.shape[1])
            .for_each(|(lane, nth)| self.set(layout(lane, nth), fragment.get(lane, nth)));
        self
    }
}

/// Which half of its elements a sparse A holds.
pub(super) struct Sparsity {
    pub metadata: [u64; LANES],
    pub selector: usize,
    /// The bits of an element.
    pub bits: u32,
}

impl Sparsity {
    /// The column of the whole matrix that `row`'s element number `nth` lies in, out of `held`.
    fn column(&self, row: usize, nth: usize, held: usize) -> usize {
        // Two bits place each unit of 16 or 8 bits among four.
        let (bits, unit_bits) = (self.bits as usize, self.bits.clamp(8, 16) as usize);
        let unit = nth * bits / unit_bits;
        let (thread, index) = match unit_bits {
            16 => (unit / 8, row / 8 * 8 + unit % 8),
            _ => (unit / 16 * 2 + row / 8, unit % 16),
        };
        let threads = held * bits / unit_bits / 8;
        let word = self.metadata[row % 8 * 4 + (self.selector * threads + thread) % 4];
        let place = unit / 2 * 4 + (word >> (2 * index) & 3) as usize;
        (place * unit_bits + nth * bits % unit_bits) / bits
    }
}

impl Core<'_, '_> {
    /// A fragment of zeros, with a register for each of the instruction's outputs.
    pub(super) fn result(&self, bits: u32) -> Fragment {
        Fragment { registers: vec![Value::default(); self.instr.outputs.len()], bits }
    }

    /// `a` times `b` plus `c`. The result has `c`'s layout.
    pub(super) fn multiply(
        &self,
        product: &Product,
        [a, b]: [&Factor; 2],
        sparsity: Option<Sparsity>,
        c: &Fragment,
        layout: impl Layout,
    ) -> Fragment {
        let ([rows, held], columns) = (a.shape, b.shape[1]);
        let (mut d, mut sums) = (self.result(product.bits[0]), vec![0; rows * columns]);
        for (lane, nth) in c.elements() {
            let [row, column] = layout(lane, nth);
            sums[row * columns + column] = c.get(lane, nth).0;
        }
        let mut picks = Vec::from_iter(0..held);
        for (row, sums) in sums.chunks_mut(columns).enumerate() {
            if let Some(sparsity) = &sparsity {
                picks = (0..held).map(|nth| sparsity.column(row, nth, held)).collect();
            }
            product.accumulate(&a.matrix, row, &picks, &b.matrix, sums);
        }
        for (lane, nth) in d.elements() {
            let [row, column] = layout(lane, nth);
            let undefined = c.get(lane, nth).1.or(a.undefined[row]).or(b.undefined[column]);
            d.put(lane, nth, (sums[row * columns + column], undefined));
        }
        d
    }

    /// The sparsity of an A of `bits`, if the instruction's first inputs give one.
    pub(super) fn sparsity(&self, mma: &Mma) -> Outcome<Option<Sparsity>> {
        let ([metadata, [selector, ..]], bits) = (self.operands()?, mma.product.bits[1]);
        Ok(mma.is_sparse.then_some(Sparsity { metadata, selector: selector as usize, bits }))
    }

    pub(super) fn aligned(&mut self, aligned: &Aligned) -> Outcome<Flow> {
        if self.active != self.warp.live {
            return self.wait_for_lanes(u32::MAX, true);
        }
        if self.active != u32::MAX {
            return Err(
                self.fail(FailureKind::Divergent { present: self.active, missing: !self.active })
            );
        }
        match *aligned {
            Aligned::SetRegisters => return self.set_registers(),
            Aligned::WgmmaFence => self.fence_wgmmas(),
            Aligned::CopyMap => self.copy_map()?,
            Aligned::LoadMatrix { space, transposes } => self.load_matrices(space, transposes)?,
            Aligned::StoreMatrix { space, transposes } => self.store_matrices(space, transposes)?,
            Aligned::Transpose => {
                let (from, mut to) =
                    (Fragment { registers: self.inputs_from(0)?, bits: 16 }, self.result(16));
                for (lane, nth) in to.elements() {
                    let [row, column] = accumulator_layout(lane, nth);
                    to.put(lane, nth, from.get(column * 4 + row / 2, row % 2));
                }
                self.set_all(&to.registers);
            }
            Aligned::Mma { ref mma, counts, is_wmma } => self.mma(mma, counts, is_wmma)?,
            Aligned::QuadPairs { types, is_row_major } => self.quad_pairs(types, is_row_major)?,
            Aligned::Fragment { space, fragment, is_row_major } => {
                self.move_fragment(space, fragment, is_row_major)?
            }
            Aligned::Wgmma(ref mma) => self.wgmma(mma)?,
        }
        Ok(Flow::Next)
    }

    /// Which lane and element hold `column` of the row whose address `lane` gives.
    fn holder(lane: usize, column: usize, transposes: bool) -> (usize, usize) {
        let [row, column] = if transposes { [column, lane % 8] } else { [lane % 8, column] };
        (row * 4 + column / 2, lane / 8 * 2 + column % 2)
    }

    fn load_matrices(&mut self, space: Space, transposes: bool) -> Outcome {
        let (address, mut to) = (self.value(self.instr.inputs[0])?, self.result(16));
        for lane in 0..8 * to.registers.len() {
            self.require_defined(&address, 1 << lane, "an address or a count")?;
            let place = self.locate(lane, space, address.bits[lane], 16, 16)?;
            let mut access = self.access(lane, false, None);
            access.stamp.is_often_unfenced = true;
            self.record(&access, place, 16, false)?;
            for (column, place) in (0..8).map(|column| (column, place.plus(2 * column))) {
                let (holder, nth) = Self::holder(lane, column, transposes);
                to.put(
                    holder,
                    nth,
                    (
                        word(self.bytes(place, 2)),
                        self.is_undefined(place, 2).then_some(self.split.pc),
                    ),
                );
            }
        }
        // Every lane has its data, so each knows that all the reads are over.
        self.warp.synchronize(self.active);
        self.set_all(&to.registers);
        Ok(())
    }

    fn store_matrices(&mut self, space: Space, transposes: bool) -> Outcome {
        let (address, from) = (
            self.value(self.instr.inputs[0])?,
            Fragment { registers: self.inputs_from(1)?, bits: 16 },
        );
        self.warp.synchronize(self.active);
        for lane in 0..8 * from.registers.len() {
            self.require_defined(&address, 1 << lane, "an address or a count")?;
            let (place, access) = (
                self.locate(lane, space, address.bits[lane], 16, 16)?,
                self.access(lane, true, None),
            );
            for column in 0..8 {
                let (holder, nth) = Self::holder(lane, column, transposes);
                let (bits, undefined) = from.get(holder, nth);
                self.write(
                    &access,
                    place.plus(2 * column),
                    &bits.to_le_bytes()[..2],
                    undefined.is_none(),
                )?;
            }
        }
        Ok(())
    }

    fn mma(&mut self, mma: &Mma, counts: [usize; 2], is_wmma: bool) -> Outcome {
        let ([m, n, k], product, mut registers) = (mma.shape, &mma.product, self.inputs_from(2)?);
        let c = Fragment {
            registers: registers.split_off(counts[0] + counts[1]),
            bits: product.bits[3],
        };
        let b = Fragment { registers: registers.split_off(counts[0]), bits: product.bits[2] };
        let a = Fragment { registers, bits: product.bits[1] };
        let (left, right) = (
            Factor::new(product, 1, [m, mma.held()], false),
            Factor::new(product, 2, [k, n], false),
        );
        let d = if is_wmma {
            let layout = |part, bits| {
                move |lane, nth| Wmma { part, shape: mma.shape, bits }.place(lane, nth)
            };
            let factors =
                [&left.fill(&a, layout(Part::A, a.bits)), &right.fill(&b, layout(Part::B, b.bits))];
            self.multiply(product, factors, None, &c, layout(Part::Accumulator, c.bits))
        } else {
            let factors =
                [&left.fill(&a, factor_layout(m, a.bits)), &right.fill(&b, right_layout(b.bits))];
            self.multiply(product, factors, self.sparsity(mma)?, &c, accumulator_layout)
        };
        self.set_all(&d.registers);
        Ok(())
    }

    /// `wmma.load` or `wmma.store`. The warp acts as one, so its lanes are ordered on both sides.
    fn move_fragment(&mut self, space: Space, layout: Wmma, is_row_major: bool) -> Outcome {
        let (shape, bits) = (layout.size(), layout.bits);
        let ([address, stride], is_load) = (self.operands()?, !self.instr.outputs.is_empty());
        let mut fragment = if is_load {
            self.result(bits)
        } else {
            Fragment { registers: self.inputs_from(2)?, bits }
        };
        let stride = if stride[0] == 0 {
            shape[usize::from(is_row_major)]
        } else {
            stride[0] as u32 as usize
        };
        let bytes = bits.div_ceil(8) as usize;
        self.warp.synchronize(self.active);
        for (lane, nth) in fragment.elements() {
            let [row, column] = layout.place(lane, nth);
            let bit = bits as usize
                * if is_row_major { row * stride + column } else { column * stride + row };
            let place = self.locate(
                lane,
                space,
                address[0].wrapping_add(bit as u64 / 8),
                bytes,
                bytes as u64,
            )?;
            let access = self.access(lane, !is_load, None);
            if is_load {
                let element = word(self.read(&access, place, bytes)?) >> (bit % 8);
                fragment.put(
                    lane,
                    nth,
                    (element, self.is_undefined(place, bytes).then_some(self.split.pc)),
                );
            } else {
                let (element, undefined) = fragment.get(lane, nth);
                self.write(&access, place, &element.to_le_bytes()[..bytes], undefined.is_none())?;
            }
        }
        self.warp.synchronize(self.active);
        self.set_all(&fragment.registers);
        Ok(())
    }
}
