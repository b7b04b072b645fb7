//! Assertions and assumptions.

use warptile_tile_ir::{Inst, Predicate, ScalarType, Value};

use crate::machine::{Datum, Machine, Outcome};
use crate::memory::{self, Address};
use crate::tile::Tile;
use crate::{FailureKind, layout};

impl Machine<'_> {
    #[inline(never)]
    pub(super) fn assert(&self, inst: &Inst, message: &str, condition: Value) -> Outcome {
        let (tile, shape) = (self.tile(condition), self.shape(condition));
        match (0..tile.len()).find(|at| tile.words[*at] == 0 || tile.mark(*at) != 0) {
            None => Ok(()),
            Some(at) if tile.mark(at) != 0 => {
                Err(self.undefined(inst, tile.mark(at), "asserted on", shape, at))
            }
            Some(at) => {
                let kind = FailureKind::Assert { message: message.replace("%%", "%") };
                Err(self.fail_at(inst, kind, shape, at))
            }
        }
    }

    #[inline(never)]
    pub(super) fn assume(&mut self, inst: &Inst, predicate: &Predicate, source: Value) -> Outcome {
        let datum = self.datum(source).clone();
        match &datum {
            Datum::View(view) => {
                self.check_promise(inst, predicate, &Tile::scalar(view.base.0), &[], None, 1)
            }
            _ => {
                let ty = self.tile_type(source);
                let size =
                    ty.scalar().map_or_else(|| memory::pointee(self.ty(source)).bytes(), |_| 1);
                self.check_promise(inst, predicate, self.tile(source), &ty.shape, ty.scalar(), size)
            }
        }?;
        self.set_datum(inst.results.at(0), datum);
        Ok(())
    }

    /// `number` is absent for addresses, and `size` is the distance between consecutive values.
    fn check_promise(
        &self,
        inst: &Inst,
        predicate: &Predicate,
        tile: &Tile,
        shape: &[usize],
        number: Option<ScalarType>,
        size: usize,
    ) -> Outcome {
        let word = |at: usize| tile.words[at];
        let value = |at| number.map_or(Address(word(at)).offset(), |ty| ty.sign_extend(word(at)));
        let divides = |at, divisor: u64| {
            let around = self.memory.around(Address(word(at))).filter(|_| number.is_none());
            let is_knowable = around.is_none_or(|memory| divisor <= memory.alignment);
            let holds = is_knowable && value(at).cast_unsigned().is_multiple_of(divisor);
            (!holds).then(|| match number {
                Some(_) => format!("a multiple of {divisor}"),
                None => format!("the offset of an address aligned to {divisor} bytes"),
            })
        };
        let strides = layout::strides(shape);
        // The element before this one along an axis, if both are in one run of this length.
        let previous = |at: usize, axis: usize, run: i64| {
            let starts_run = (at / strides[axis] % shape[axis]).is_multiple_of(run.max(1) as usize);
            (!starts_run).then(|| at - strides[axis])
        };
        let broken = |at: usize| match *predicate {
            Predicate::DivBy(divisor) => divides(at, divisor),
            Predicate::DivByEvery { divisor, every, along } => {
                match previous(at, along as usize, every) {
                    None => divides(at, divisor),
                    Some(last) => {
                        let next = i128::from(value(last)) + size as i128;
                        (tile.mark(last) == 0 && next != value(at).into()).then(|| next.to_string())
                    }
                }
            }
            Predicate::SameElements(ref runs) => runs.iter().enumerate().find_map(|(axis, run)| {
                let last = previous(at, axis, *run).filter(|last| tile.mark(*last) == 0)?;
                (word(last) != word(at))
                    .then(|| format!("the same as its neighbour, {}", value(last)))
            }),
            Predicate::Bounded { lower: Some(lower), .. } if value(at) < lower => {
                Some(format!("at least {lower}"))
            }
            Predicate::Bounded { upper: Some(upper), .. } if value(at) > upper => {
                Some(format!("at most {upper}"))
            }
            _ => None,
        };
        for at in (0..tile.len()).filter(|at| tile.mark(*at) == 0) {
            if let Some(assumed) = broken(at) {
                let kind = FailureKind::FalseAssumption { value: value(at), assumed };
                return Err(self.fail_at(inst, kind, shape, at));
            }
        }
        Ok(())
    }
}
