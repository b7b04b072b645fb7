//! The ISA's bounds on the error of approximate instructions.

use warptile_ptx::{DataType, Form, Opcode};

use crate::values::{element, float_format, mask};

/// How far a GPU's result may lie from the simulator's, which is the correctly rounded one.
pub struct Tolerance {
    ty: DataType,
    relative: f64,
    absolute: f64,
}

impl Tolerance {
    /// `None` if `form` must give the very same bits. An exact float may be any NaN for a NaN.
    pub fn of(form: Form) -> Option<Tolerance> {
        use DataType::*;
        use Opcode::*;
        let ty = form.get::<DataType>()?;
        if !form.has(".approx") && form.opcode() != DivFull {
            float_format(element(ty))?;
            return Some(Tolerance { ty, relative: 0.0, absolute: 0.0 });
        }
        const NONE: f64 = f64::NEG_INFINITY;
        // Both are powers of two.
        let (relative, absolute) = match (form.opcode(), element(ty)) {
            (Ex2, F16) => (-9.9, NONE),
            (Tanh, F16) => (NONE, -10.987),
            (Ex2, Bf16) => (-7.0, NONE),
            (Tanh, Bf16) => (NONE, -8.0),
            (Tanh, _) => (-11.0, NONE),
            (Sin | Cos, _) => (NONE, -20.5),
            (Lg2, _) => (-22.0, -22.0),
            (_, F64) if form.has(".ftz") => (-19.0, NONE),
            (_, F64) => (-51.0, NONE),
            _ => (-22.0, NONE),
        };
        Some(Tolerance { ty, relative: relative.exp2(), absolute: absolute.exp2() })
    }

    pub fn is_exact(&self) -> bool {
        self.relative == 0.0 && self.absolute == 0.0
    }

    pub fn allows(&self, simulated: u64, on_gpu: u64) -> bool {
        let bits = element(self.ty).bits();
        let format = float_format(element(self.ty)).expect("only floats are approximate");
        (0..u64::BITS).step_by(bits as usize).all(|shift| {
            let [ours, theirs] = [simulated, on_gpu].map(|word| word >> shift & mask(bits));
            let [exact, found] = [ours, theirs].map(|bits| format.decode(bits));
            // The simulator's own rounding adds up to one unit in the last place.
            let unit = (format.decode(ours ^ 1) - exact).abs();
            let bound = (self.relative * exact.abs()).max(self.absolute) + unit;
            let is_near = !self.is_exact() && (exact - found).abs() <= bound;
            ours == theirs || exact.is_nan() && found.is_nan() || is_near
        })
    }
}
