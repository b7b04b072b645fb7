//! Undefined values. They spread through arithmetic, and are reported only when they matter.

use warptile_tile_ir::{Inst, Op, ScalarType, Value};

use crate::machine::{Machine, Outcome};
use crate::tile::{Tile, Words};
use crate::{FailureKind, Origin, Report};

const ORIGINS: [Origin; 6] = [
    Origin::Uninitialised,
    Origin::Padding,
    Origin::Masked,
    Origin::OversizedShift,
    Origin::FloatOutOfRange,
    Origin::NegativeScale,
];

/// Says that `inst` made an element undefined, and how. It is never less than 8.
pub(crate) fn mark(inst: &Inst, origin: Origin) -> u64 {
    (inst.results.at(0).index() as u64 + 1) << 3 | origin as u64
}

/// The bits of an undefined element: as an offset they are far out of bounds.
pub(crate) fn garbage(ty: ScalarType) -> u64 {
    ty.float_format().map_or(0xCDCD_CDCD_CDCD_CDCD & ty.mask(), |format| format.encode(f64::NAN))
}

/// The marks of an elementwise result. It is defined where no undefined operand can change it.
pub(crate) fn spread(op: &Op, ty: ScalarType, operands: &[&Tile]) -> Option<Words> {
    if operands.iter().all(|tile| tile.marks.is_none()) {
        return None;
    }
    let absorbing = match op {
        Op::AndI { .. } | Op::MulI { .. } => Some(0),
        Op::OrI { .. } => Some(ty.mask()),
        _ => None,
    };
    Some(Words::from_fn(operands[0].len(), &|at| {
        let known = |tile: &Tile| (tile.mark(at) == 0).then(|| tile.words[at]);
        if let (Op::Select { .. }, [condition, yes, no]) = (op, operands) {
            return match known(condition) {
                Some(0) => no.mark(at),
                Some(_) => yes.mark(at),
                None if known(yes).is_some() && known(yes) == known(no) => 0,
                None => condition.mark(at),
            };
        }
        if absorbing.is_some() && operands.iter().any(|tile| known(tile) == absorbing) {
            return 0;
        }
        operands.iter().map(|tile| tile.mark(at)).find(|mark| *mark != 0).unwrap_or(0)
    }))
}

impl Machine<'_> {
    /// The bits of a scalar that must be defined.
    pub fn defined(&self, inst: &Inst, value: Value, usage: &'static str) -> Outcome<u64> {
        let tile = self.tile(value);
        match tile.mark(0) {
            0 => Ok(tile.words[0]),
            mark => Err(self.undefined(inst, mark, usage, &[], 0)),
        }
    }

    /// Reports element `at` of a tile of `shape`, which bears `mark`.
    #[cold]
    pub fn undefined(
        &self,
        inst: &Inst,
        mark: u64,
        usage: &'static str,
        shape: &[usize],
        at: usize,
    ) -> Report {
        let (origin, mut span) = (ORIGINS[mark as usize % 8], None);
        self.kernel.body().walk(&mut |source| {
            if source.results.iter().any(|value| value.index() as u64 + 1 == mark >> 3) {
                span = self.module.locate(source.span);
            }
        });
        let report = self.fail_at(inst, FailureKind::Undefined { origin, usage }, shape, at);
        match span {
            Some(span) => report.with_note(span, "the undefined value arose here"),
            None => report,
        }
    }
}
