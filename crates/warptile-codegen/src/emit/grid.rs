//! Which of the grid's tile blocks a block runs.

use warptile_simt::{Action, Id, Op, Scalar, Unroll};

use super::Emitter;
use crate::ir::Value;
use crate::plan::schedule::{Sequence, radices};
use crate::scalar::{Code, Word, ZERO};

/// The rows of the grid that are run side by side, so that their tiles meet in L2.
const BAND_ROWS: u32 = 8;
/// The tile blocks that are sorted by length together. They fill a GPU a few times over.
const SORTED_BLOCKS: u32 = 512;

type Place = [Word; 3];

/// A place in the launch, or an extent of it, as a `u32`.
pub fn special(code: &mut Code, id: Id) -> Word {
    let signed = code.op(Scalar::I32, Op::Id(id), &[]);
    code.bitcast(signed, Scalar::U32)
}

/// The quotient and the remainder.
fn divide(code: &mut Code, dividend: Word, divisor: Word) -> [Word; 2] {
    let quotient = code.binary(Op::Div, dividend, divisor);
    let whole = code.binary(Op::Mul, quotient, divisor);
    [quotient, code.binary(Op::Sub, dividend, whole)]
}

fn multiply_add(code: &mut Code, a: Word, b: Word, c: Word) -> Word {
    let product = code.binary(Op::Mul, a, b);
    code.binary(Op::Add, product, c)
}

/// The column and row that come at the turn of `[x, y]`, if each `band` of rows runs column by
/// column. A band has fewer than 2^32 places.
fn down_bands(
    code: &mut Code,
    [x, y]: [Word; 2],
    [width, height]: [Word; 2],
    band: Word,
) -> [Word; 2] {
    let [_, row] = divide(code, y, band);
    let top = code.binary(Op::Sub, y, row);
    let left = code.binary(Op::Sub, height, top);
    let (rows, number) = (code.binary(Op::Min, left, band), multiply_add(code, row, width, x));
    let [column, row] = divide(code, number, rows);
    [column, code.binary(Op::Add, top, row)]
}

/// The same in bands that go from their longest column to their shortest and back again, and end on
/// a shortest. With no jump in length, tiles that are dealt back and forth add up evenly.
fn longest_first(code: &mut Code, place: [Word; 2], size: [Word; 2], is_rising: bool) -> [Word; 2] {
    let band = code.binary(Op::Div, SORTED_BLOCKS.into(), size[0]);
    let band = code.binary(Op::Max, band, 1u32);
    let [column, row] = down_bands(code, place, size, band);
    let [last, bottom] = size.map(|side| code.binary(Op::Sub, side, 1u32));
    let [own, lowest] = [row, bottom].map(|row| code.binary(Op::Div, row, band));
    let later = code.binary(Op::Sub, lowest, own);
    let (parity, mirrored) =
        (code.binary(Op::And, later, 1u32), code.binary(Op::Sub, last, column));
    let is_mirrored = code.test(Op::Eq, parity, u32::from(!is_rising));
    [code.select(is_mirrored, mirrored, column), row]
}

impl Emitter<'_> {
    /// The tile block that runs at the turn of `place`.
    fn sequenced(&mut self, place @ [x, y, z]: Place) -> Place {
        let [width, height, _] = self.setup.grid;
        let [x, y] = match self.plan.schedule.sequence {
            Sequence::Given => return place,
            Sequence::Banded => {
                let fits = self.code.test(Op::Le, width, u32::MAX / BAND_ROWS);
                let band = self.code.select(fits, BAND_ROWS, 1u32);
                down_bands(self.code, [x, y], [width, height], band)
            }
            Sequence::LongestFirst { coordinate, is_rising }
                if self.graph[coordinate].operands.is_empty() =>
            {
                longest_first(self.code, [x, y], [width, height], is_rising)
            }
            Sequence::LongestFirst { coordinate, is_rising } => {
                let mut period = Word::from(1u32);
                for radix in radices(self.graph, coordinate).unwrap_or_default() {
                    let radix = self.scalar(radix).word;
                    period = self.code.binary(Op::Mul, period, radix);
                }
                let code = &mut *self.code;
                let period = code.binary(Op::Max, period, 1u32);
                let ([run, step], [runs, _]) =
                    (divide(code, x, period), divide(code, width, period));
                let [step, moved] = longest_first(code, [step, run], [period, runs], is_rising);
                // A last run that is cut short stays as it is.
                let (is_whole, moved) =
                    (code.test(Op::Lt, run, runs), multiply_add(code, moved, period, step));
                [code.select(is_whole, moved, x), y]
            }
        };
        [x, y, z]
    }

    fn tile_block(&mut self, place: Place) {
        self.block = self.sequenced(place);
        self.claim_slot();
        self.nodes(self.graph.between(Value(0), self.graph.end()));
        self.land(0);
        self.free_slot();
    }

    /// The place that is `[x, y, z]` once what overflows each axis is carried, and whether the grid has it.
    fn carried(&mut self, [x, y, z]: Place) -> (Place, Word) {
        let (code, [width, height, depth]) = (&mut *self.code, self.setup.grid);
        let [rows, x] = divide(code, x, width);
        let y = code.binary(Op::Add, y, rows);
        let [planes, y] = divide(code, y, height);
        let z = code.binary(Op::Add, z, planes);
        ([x, y, z], code.test(Op::Lt, z, depth))
    }

    /// Runs the role's part of the kernel.
    pub(super) fn run(&mut self) {
        let own = [Id::BlockX, Id::BlockY, Id::BlockZ].map(|id| special(self.code, id));
        self.settle_turns(false);
        if self.plan.schedule.is_persistent {
            self.persist(own[0]);
        } else {
            self.tile_block(own);
        }
        self.finish();
    }

    fn persist(&mut self, own: Word) {
        let (code, schedule) = (&mut *self.code, self.plan.schedule);
        // The place is counted axis by axis, since the whole number may not fit in 32 bits.
        let next = [own, ZERO, ZERO].map(|word| code.variable(word));
        let blocks = special(code, Id::BlocksX);
        // Uneven tiles are dealt back and forth, so that a block that had a long one gets a short one.
        let (two_rounds, back) = (
            code.binary(Op::Add, blocks, blocks),
            multiply_add(code, own, 2u32.into(), 1u32.into()),
        );
        let forth = code.binary(Op::Sub, two_rounds, back);
        let stride = schedule.is_uneven.then(|| code.variable(forth));
        let body = self.loop_body(|this| {
            let place = next.map(|var| this.code.snapshot(var));
            let (place @ [x, y, z], exists) = this.carried(place);
            let code = &mut *this.code;
            let is_done = code.not(exists);
            code.when(is_done, |code| code.ir.push(Action::Break));
            let step = stride.map_or(blocks, |stride| {
                let step = code.snapshot(stride);
                let other = code.binary(Op::Sub, two_rounds, step);
                code.ir.set(stride, other);
                step
            });
            let after = code.binary(Op::Add, x, step);
            next.into_iter().zip([after, y, z]).for_each(|(var, word)| code.ir.set(var, word));
            this.tile_block(place);
        });
        self.code.ir.push(Action::Loop { unroll: Unroll::Never, body });
    }

    /// Completes what a thread has started, before it ends.
    pub(super) fn finish(&mut self) {
        self.settle_turns(true);
        self.await_stores(0);
        if self.role.is_producer && self.plan.pipeline.rings.iter().any(|ring| ring.transfers[1]) {
            self.code.emit("cp.async.wait_all", Vec::new());
        }
    }
}
