//! Which of the grid's tile blocks a block runs.

use warptile_simt::{Action, Id, Op, Scalar, Unroll};

use super::Emitter;
use crate::ir::Value;
use crate::scalar::{Code, Word, ZERO};

/// The rows of the grid that are run side by side, so that their tiles meet in L2.
const BAND_ROWS: u32 = 8;

/// A place in the launch, or an extent of it, as a `u32`.
pub fn special(code: &mut Code, id: Id) -> Word {
    let signed = code.op(Scalar::I32, Op::Id(id), &[]);
    code.bitcast(signed, Scalar::U32)
}

impl Emitter<'_> {
    /// Reorders each band of the grid to run column by column.
    fn banded(&mut self, [x, y, z]: [Word; 3]) -> [Word; 3] {
        let (code, [width, height, _]) = (&mut *self.code, self.setup.grid);
        let fits = code.test(Op::Le, width, u32::MAX / BAND_ROWS);
        let mask = code.select(fits, BAND_ROWS - 1, ZERO);
        let row = code.binary(Op::And, y, mask);
        let top = code.binary(Op::Sub, y, row);
        let (left, most) = (code.binary(Op::Sub, height, top), code.binary(Op::Add, mask, 1u32));
        let (rows, before) = (code.binary(Op::Min, left, most), code.binary(Op::Mul, row, width));
        let number = code.binary(Op::Add, before, x);
        let [x, row] = divide(code, number, rows);
        [x, code.binary(Op::Add, top, row), z]
    }

    fn tile_block(&mut self, place: [Word; 3]) {
        self.block = if self.plan.is_banded { self.banded(place) } else { place };
        self.claim_slot();
        self.nodes(self.graph.between(Value(0), self.graph.end()));
        self.land(0);
        self.free_slot();
    }

    /// Runs the role's part of the kernel.
    pub(super) fn run(&mut self) {
        let own = [Id::BlockX, Id::BlockY, Id::BlockZ].map(|id| special(self.code, id));
        if !self.plan.is_persistent {
            self.tile_block(own);
            return self.finish_copies();
        }
        // The place is counted axis by axis, since the whole number may not fit in 32 bits.
        let next = [own[0], ZERO, ZERO].map(|word| self.code.variable(word));
        let (stride, [width, height, depth]) = (special(self.code, Id::BlocksX), self.setup.grid);
        let body = self.loop_body(|this| {
            let code = &mut *this.code;
            let [x, y, z] = next.map(|var| code.snapshot(var));
            let [rows, x] = divide(code, x, width);
            let y = code.binary(Op::Add, y, rows);
            let [planes, y] = divide(code, y, height);
            let z = code.binary(Op::Add, z, planes);
            let is_done = code.test(Op::Ge, z, depth);
            code.when(is_done, |code| code.ir.push(Action::Break));
            let after = code.binary(Op::Add, x, stride);
            next.into_iter().zip([after, y, z]).for_each(|(var, word)| code.ir.set(var, word));
            this.tile_block([x, y, z]);
        });
        self.code.ir.push(Action::Loop { unroll: Unroll::Never, body });
        self.finish_copies();
    }
}

/// The quotient and the remainder.
fn divide(code: &mut Code, dividend: Word, divisor: Word) -> [Word; 2] {
    let quotient = code.binary(Op::Div, dividend, divisor);
    let whole = code.binary(Op::Mul, quotient, divisor);
    [quotient, code.binary(Op::Sub, dividend, whole)]
}
