//! Conversion between element types.

use warptile_tile_ir::{Inst, Op, Rounding, ScalarType, Signedness, Value};

use crate::FailureKind;
use crate::machine::{Machine, Outcome};
use crate::number::{Float, Int, round_to_odd};
use crate::tile::Tile;

impl Machine<'_, '_> {
    pub(super) fn conversion(&self, inst: &Inst) -> Outcome<Option<Tile>> {
        let types = |source| (self.scalar_type(source), self.scalar_type(inst.results.at(0)));
        Ok(Some(match inst.op {
            Op::Bitcast { source } => self.tile(source).clone(),
            Op::ExtI { signedness, source } => {
                let (from, to) = types(source);
                let (int, mask) = (Int::new(from, signedness), to.mask());
                self.convert(source, to, |bits| int.value(bits) as u64 & mask)
            }
            Op::TruncI { overflow, source } => {
                self.check_wrap(inst, overflow, [source; 2], |value, _| Some(value))?;
                let (_, to) = types(source);
                let mask = to.mask();
                self.convert(source, to, |bits| bits & mask)
            }
            Op::FToF { rounding: Rounding::NearestEven, source } => {
                let (from, to) = types(source);
                let (old, new) = (Float::new(from), Float::new(to));
                self.convert(source, to, |bits| new.round(old.value(bits)))
            }
            Op::IToF { rounding: Rounding::NearestEven, signedness, source } => {
                let (from, to) = types(source);
                let (int, float) = (Int::new(from, signedness), Float::new(to));
                self.convert(source, to, |bits| {
                    let value = int.value(bits);
                    if let Ok(small) = i32::try_from(value) {
                        return float.round(small.into());
                    }
                    let nearest = value as f64;
                    let left_out = if to == ScalarType::F64 { 0 } else { value - nearest as i128 };
                    float.round(round_to_odd(nearest, left_out as f64))
                })
            }
            Op::FToI { saturating, signedness, source, .. } => {
                self.float_to_integer(inst, saturating, signedness, source)?
            }
            _ => return Ok(None),
        }))
    }

    fn convert(&self, source: Value, to: ScalarType, apply: impl Fn(u64) -> u64) -> Tile {
        let tile = self.tile(source);
        Tile::from_fn(to, tile.len(), |at| apply(tile.bits(at)))
    }

    fn float_to_integer(
        &self,
        inst: &Inst,
        saturating: bool,
        signedness: Signedness,
        source: Value,
    ) -> Outcome<Tile> {
        let to = self.scalar_type(inst.results.at(0));
        let (float, int) = (Float::new(self.scalar_type(source)), Int::new(to, signedness));
        let (least, most) = (int.least(), int.most());
        if !saturating {
            let tile = self.tile(source);
            self.check_each(inst, source, |at| {
                let value = float.value(tile.bits(at));
                (value.is_nan() || !int.holds(value as i128)).then(|| {
                    FailureKind::FloatOutOfRange { value: format!("{value:?}"), least, most }
                })
            })?;
        }
        Ok(self
            .convert(source, to, |bits| int.wrap((float.value(bits) as i128).clamp(least, most))))
    }
}
