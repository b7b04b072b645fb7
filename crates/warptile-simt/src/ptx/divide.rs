//! Division by a constant, as shifts and a multiply. ptxas would run its whole general routine.
//!
//! The multipliers are those of Granlund and Montgomery's "Division by Invariant Integers using
//! Multiplication".

use super::{Writer, emit, literal, raw};
use crate::{Op, Scalar};

impl Writer<'_> {
    /// The quotient or the remainder of `n` by `divisor`, whose magnitude is at least 2.
    pub(super) fn divide(&mut self, var: &str, op: Op, ty: Scalar, n: &str, divisor: i128) {
        let (name, bits, width) = (ty.typed(), raw(ty), ty.bits());
        let magnitude = divisor.unsigned_abs();
        let log = (magnitude - 1).ilog2() + 1;
        let constant = |value: i128| literal(ty, ty.wrap(value));
        let [q, t] = [(); 2].map(|()| self.temporary(ty.register()));
        match (ty.is_signed(), magnitude.is_power_of_two()) {
            (false, true) if op == Op::Rem => {
                return emit!(self, "and.{bits} {var}, {n}, {}", constant(divisor - 1));
            }
            (false, true) => emit!(self, "shr.{name} {q}, {n}, {log}"),
            (false, false) => {
                let multiplier = (((1 << log) - magnitude) << width) / magnitude + 1;
                emit!(self, "mul.hi.{name} {t}, {n}, {}", constant(multiplier as i128));
                emit!(self, "sub.{name} {q}, {n}, {t}");
                emit!(self, "shr.{name} {q}, {q}, 1");
                emit!(self, "add.{name} {q}, {q}, {t}");
                emit!(self, "shr.{name} {q}, {q}, {}", log - 1);
            }
            (true, true) => {
                emit!(self, "shr.{name} {t}, {n}, {}", width - 1);
                emit!(self, "shr.{} {t}, {t}, {}", ty.unsigned(), width - log);
                emit!(self, "add.{name} {q}, {n}, {t}");
                emit!(self, "shr.{name} {q}, {q}, {log}");
            }
            (true, false) => {
                let multiplier = (1 << (width + log - 1)) / magnitude + 1;
                emit!(self, "mad.hi.{name} {q}, {n}, {}, {n}", constant(multiplier as i128));
                emit!(self, "shr.{name} {q}, {q}, {}", log - 1);
                emit!(self, "shr.{name} {t}, {n}, {}", width - 1);
                emit!(self, "sub.{name} {q}, {q}, {t}");
            }
        }
        match op {
            Op::Rem => emit!(self, "mad.lo.{name} {var}, {q}, {}, {n}", constant(-divisor.abs())),
            _ if divisor < 0 => emit!(self, "neg.{name} {var}, {q}"),
            _ => self.copy(ty, &var, &q),
        }
    }
}
