//! Matrices that are spread over a warp's registers: `ldmatrix`, `mma`, `wmma` and their kin.

use warptile_ptx::Space;

use super::{Core, Flow, Outcome};
use crate::FailureKind;
use crate::alu::{Product, Term, mask};
use crate::memory::word;
use crate::program::Aligned;
use crate::warp::{LANES, Value};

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

/// Any fragment of `wmma`, whose layout the ISA leaves open. A large fragment repeats its matrix.
fn opaque_layout([rows, columns]: [usize; 2]) -> impl Layout {
    move |lane, nth| [(nth * LANES + lane) / columns % rows, (nth * LANES + lane) % columns]
}

/// The elements of `bits` each that a warp holds in some registers.
pub(super) struct Fragment {
    pub registers: Vec<Value>,
    pub bits: u32,
}

impl Fragment {
    fn per_register(&self) -> usize {
        (32 / self.bits as usize).max(1)
    }

    /// The lane and the number of each element.
    pub fn elements(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        (0..self.registers.len() * self.per_register())
            .flat_map(|nth| (0..LANES).map(move |lane| (lane, nth)))
    }

    /// An element's bits, and the instruction that it is undefined because of, if it is.
    pub fn get(&self, lane: usize, nth: usize) -> (u64, Option<u32>) {
        let (register, shift) = (
            &self.registers[nth / self.per_register()],
            (nth % self.per_register()) as u32 * self.bits,
        );
        (
            register.bits[lane] >> shift & mask(self.bits),
            (register.undefined >> lane & 1 != 0).then_some(register.origin),
        )
    }

    /// Sets an element that is still 0.
    pub fn put(&mut self, lane: usize, nth: usize, (bits, origin): (u64, Option<u32>)) {
        let (index, shift) =
            (nth / self.per_register(), (nth % self.per_register()) as u32 * self.bits);
        let register = &mut self.registers[index];
        register.bits[lane] |= (bits & mask(self.bits)) << shift;
        origin
            .into_iter()
            .for_each(|origin| register.taint(1 << lane, &Value { origin, ..Value::default() }));
    }
}

/// A, or the transpose of B: a list of terms along K for each row.
pub(super) struct Factor {
    terms: Vec<Term>,
    depth: usize,
    /// For each row that holds an undefined element, the instruction that read it.
    undefined: Vec<Option<u32>>,
}

impl Factor {
    pub fn new(rows: usize, depth: usize) -> Factor {
        Factor { terms: vec![Term::default(); rows * depth], depth, undefined: vec![None; rows] }
    }

    pub fn set(&mut self, [row, column]: [usize; 2], term: Term, undefined: Option<u32>) {
        self.terms[row * self.depth + column] = term;
        self.undefined[row] = self.undefined[row].or(undefined);
    }

    pub fn fill(
        mut self,
        fragment: &Fragment,
        layout: impl Layout,
        term: impl Fn(u64) -> Term,
    ) -> Factor {
        for (lane, nth) in fragment.elements() {
            let (bits, undefined) = fragment.get(lane, nth);
            self.set(layout(lane, nth), term(bits), undefined);
        }
        self
    }

    fn row(&self, row: usize) -> &[Term] {
        &self.terms[row * self.depth..][..self.depth]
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
        c: &Fragment,
        layout: impl Layout,
    ) -> Fragment {
        let mut d = self.result(product.bits[0]);
        for (lane, nth) in d.elements() {
            let ([row, column], (c, undefined)) = (layout(lane, nth), c.get(lane, nth));
            let undefined = undefined.or(a.undefined[row]).or(b.undefined[column]);
            d.put(lane, nth, (product.accumulate(a.row(row), b.row(column), c), undefined));
        }
        d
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
            Aligned::Nop => {}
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
            Aligned::Mma { shape, ref product, counts, is_wmma } => {
                self.mma(shape, product, counts, is_wmma)?
            }
            Aligned::Fragment { space, shape, bits, is_row_major } => {
                self.move_fragment(space, shape, bits, is_row_major)?
            }
            Aligned::Wgmma { shape, ref product } => self.wgmma(shape, product)?,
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
            self.record(&self.access(lane, false, None), place, 16, false)?;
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

    fn mma(
        &mut self,
        [m, n, k]: [usize; 3],
        product: &Product,
        counts: [usize; 2],
        is_wmma: bool,
    ) -> Outcome {
        let mut registers = self.inputs_from(0)?;
        let c = Fragment {
            registers: registers.split_off(counts[0] + counts[1]),
            bits: product.bits[3],
        };
        let b = Fragment { registers: registers.split_off(counts[0]), bits: product.bits[2] };
        let a = Fragment { registers, bits: product.bits[1] };
        let ([left, right], term) = ([m, n].map(|rows| Factor::new(rows, k)), |nth| {
            move |bits| product.term(nth, bits, false)
        });
        let d = if is_wmma {
            let transposed = |lane, nth| {
                let [row, column] = opaque_layout([k, n])(lane, nth);
                [column, row]
            };
            let factors = [
                &left.fill(&a, opaque_layout([m, k]), term(1)),
                &right.fill(&b, transposed, term(2)),
            ];
            self.multiply(product, factors, &c, opaque_layout([m, n]))
        } else {
            let factors = [
                &left.fill(&a, factor_layout(m, a.bits), term(1)),
                &right.fill(&b, factor_layout(8, b.bits), term(2)),
            ];
            self.multiply(product, factors, &c, accumulator_layout)
        };
        self.set_all(&d.registers);
        Ok(())
    }

    /// `wmma.load` or `wmma.store`. The warp acts as one, so its lanes are ordered on both sides.
    fn move_fragment(
        &mut self,
        space: Space,
        shape: [usize; 2],
        bits: u32,
        is_row_major: bool,
    ) -> Outcome {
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
            let [row, column] = opaque_layout(shape)(lane, nth);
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
