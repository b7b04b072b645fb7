//! Conversions between element types.

use warptile_tile_ir::{Comparison, Op, Overflow, Rounding, ScalarType, Type, Value};

use super::{Binary, Tile};
use crate::element::Num;
use crate::stage::{Fact, Tracer};
use crate::{Element, KernelError};

impl<T: Element> Tile<T> {
    /// Converts as `as` does: integers wrap, and floats round to nearest. A float going to an
    /// integer drops its fraction and clamps, and NaN gives 0. Anything but zero is `true`.
    /// Floats of 8 bits or fewer clamp too. They and `tf32` are reached by way of `f32`.
    #[track_caller]
    pub fn cast<U: Element>(self) -> Tile<U> {
        self.map(|tracer, value| Ok(tracer.convert(value, Num::of::<T>(), Num::of::<U>())))
    }

    /// The same bits as another type of the same width.
    #[track_caller]
    pub fn bitcast<U: Element>(self) -> Tile<U> {
        self.map(|tracer, source| match (T::TYPE, U::TYPE) {
            (from, to) if from == to => Ok(source),
            (from, to) if from.bits() == to.bits() => {
                Ok(tracer.retype(Op::Bitcast { source }, source, Num::of::<U>()))
            }
            (from, to) => Err(KernelError::Bitcast { from, to }.into()),
        })
    }
}

impl Tracer {
    pub(crate) fn retype(&mut self, op: Op, like: Value, to: Num) -> Value {
        self.emit(op, Type::tile(to.ty, self.shape(like)))
    }

    pub(crate) fn convert(&mut self, source: Value, from: Num, to: Num) -> Value {
        let rounding = Rounding::NearestEven;
        match (from.ty.is_float(), to.ty.is_float()) {
            _ if from.ty == to.ty => source,
            // Left to itself, the GPU would take an integer to an 8-bit float through f16.
            _ if let Some(via) =
                [from, to].map(Num::widened).into_iter().find(|via| ![from, to].contains(via)) =>
            {
                let wider = self.convert(source, from, via);
                self.convert(wider, via, to)
            }
            _ if to == Num::BOOL => self.differs(from, source, 0),
            (false, false) => self.resize(source, from, to),
            (true, false) => self.saturate(source, from, to),
            (true, true) => self.retype(Op::FToF { rounding, source }, source, to),
            (false, true) => self.retype(
                Op::IToF { signedness: from.signedness(), rounding, source },
                source,
                to,
            ),
        }
    }

    fn resize(&mut self, source: Value, from: Num, to: Num) -> Value {
        let fact = self.fact(source);
        if let Fact::Const(bits) = fact {
            let shape = self.shape(source).to_vec();
            return self.constant(to.ty, from.integer(bits) as u64 & to.ty.mask(), &shape);
        }
        if from.ty.bits() > to.ty.bits() {
            return self.retype(Op::TruncI { overflow: Overflow::None, source }, source, to);
        }
        let wider = self.retype(Op::ExtI { signedness: from.signedness(), source }, source, to);
        self.with_fact(wider, fact)
    }

    /// Tile IR before 13.4 has no saturating conversion, and the plain one is undefined out of range.
    fn saturate(&mut self, source: Value, from: Num, to: Num) -> Value {
        // Every power of two that bounds an integer type is exact in f32.
        let float = if from.ty.bits() < 32 { Num::F32 } else { from };
        let source = self.convert(source, from, float);
        let mut limit = |value: i128| {
            let bits = float.ty.float_format().map_or(0, |format| format.encode(value as f64));
            self.constant_like(source, bits)
        };
        let (least, beyond, zero) =
            (limit(to.integer(to.least())), limit(to.integer(to.greatest()) + 1), limit(0));
        let fits = self.compare(Comparison::LessThan, float, source, beyond);
        let too_great = self.compare(Comparison::GreaterThanOrEqual, float, source, beyond);
        let raised = self.apply(Binary::Max, float, source, least);
        let source = self.select(fits, raised, zero);
        let (signedness, rounding) = (to.signedness(), Rounding::NearestIntToZero);
        // ptxas may leave stale bits above a thread's narrow result, and then compare them too.
        let wide = if self.threads.is_some() && to.ty.bits() < 32 {
            Num { ty: ScalarType::I32, ..to }
        } else {
            to
        };
        let whole =
            self.retype(Op::FToI { saturating: false, signedness, rounding, source }, source, wide);
        let whole = self.convert(whole, wide, to);
        let greatest = self.constant_like(whole, to.greatest());
        self.select(too_great, greatest, whole)
    }
}
