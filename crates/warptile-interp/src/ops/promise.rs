//! Assertions and assumptions.

use warptile_tile_ir::{Inst, Op, Predicate, Value};

use crate::FailureKind;
use crate::machine::{Machine, Outcome};
use crate::memory::Address;
use crate::tile::Tile;

impl Machine<'_, '_> {
    pub(super) fn assert(&self, inst: &Inst, message: &str, condition: Value) -> Outcome {
        let tile = self.tile(condition);
        self.check_each(inst, condition, |at| {
            (tile.bits(at) == 0)
                .then(|| FailureKind::Assert { message: message.replace("%%", "%") })
        })
    }

    pub(super) fn assumption(&self, inst: &Inst) -> Outcome<Option<Tile>> {
        let Op::Assume { ref predicate, source } = inst.op else { return Ok(None) };
        if self.ty(source).as_tile().is_none() {
            return Err(self.unsupported(inst, " on a view"));
        }
        let (tile, number) = (self.tile(source), self.tile_type(source).scalar());
        let value = |at| match number {
            Some(ty) => ty.sign_extend(tile.bits(at)),
            None => Address(tile.bits(at)).offset().cast_signed(),
        };
        let broken = |at, assumed| FailureKind::FalseAssumption { value: value(at), assumed };
        match *predicate {
            Predicate::DivBy(divisor) => self.check_each(inst, source, |at| {
                let is_knowable = number.is_some() || divisor <= Address::BUFFER_ALIGNMENT;
                let holds = is_knowable && value(at).cast_unsigned().is_multiple_of(divisor);
                (!holds).then(|| match number {
                    Some(_) => broken(at, format!("a multiple of {divisor}")),
                    None => {
                        broken(at, format!("the offset of an address aligned to {divisor} bytes"))
                    }
                })
            }),
            Predicate::Bounded { lower, upper } => {
                self.check_each(inst, source, |at| match (lower, upper) {
                    (Some(lower), _) if value(at) < lower => {
                        Some(broken(at, format!("at least {lower}")))
                    }
                    (_, Some(upper)) if value(at) > upper => {
                        Some(broken(at, format!("at most {upper}")))
                    }
                    _ => None,
                })
            }
            _ => Err(self.unsupported(inst, " with this predicate")),
        }?;
        Ok(Some(tile.clone()))
    }
}
