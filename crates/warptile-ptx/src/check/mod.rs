//! The checker. It judges data, so text, the builder and lone instructions get the same verdicts.

mod call;
mod candidates;
pub(crate) mod declaration;
mod instruction;
mod operand;

pub(crate) use instruction::{Statement, Verdict, guard_type};

use crate::table::{Gate, TABLE};
use crate::{Error, IsaVersion, Operand, Target, TargetSet};

/// A module's `.target` and `.version`. Nothing is refused on account of one that is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Header {
    pub target: Option<Target>,
    pub version: Option<IsaVersion>,
}

impl Header {
    pub fn admit(self, what: &str, gate: Gate) -> Result<(), Error> {
        let gate = Gate { targets: self.target.map_or(TargetSet::ALL, |_| gate.targets), ..gate };
        let version = self.version.unwrap_or(IsaVersion::NEWEST);
        gate.admit(what, self.target.unwrap_or(Target::OLDEST), version)
    }

    /// Refuses a directive or a type, given with its dot, that the target or the version lacks.
    pub fn admit_keyword(self, keyword: &str) -> Result<(), Error> {
        TABLE.directives.get(keyword).map_or(Ok(()), |gate| self.admit(keyword, *gate))
    }
}

/// The part of an instruction that a fault is in.
#[derive(Clone, Copy, Debug)]
pub(crate) enum At {
    Opcode,
    Guard,
    /// An operand, or one of the parts directly inside it.
    Operand(usize, Option<usize>),
}

impl At {
    pub fn operand<R, S>(self, operands: &[Operand<R, S>]) -> Option<&Operand<R, S>> {
        let At::Operand(index, part) = self else { return None };
        let whole = match &operands[index] {
            Operand::Unified(bracket) if part.is_some() => bracket,
            whole => whole,
        };
        part.map_or(Some(whole), |part| whole.parts().get(part))
    }
}

/// A broken rule of the ISA.
pub(crate) fn invalid(problem: impl Into<String>, remedy: &'static str) -> Error {
    Error::Invalid { problem: problem.into(), remedy }
}
