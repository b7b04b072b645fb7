//! Conversions between element types.

use warptile_tile_ir::{Comparison, Op, Type, Value};

use super::Tile;
use crate::element::Num;
use crate::emit::{Arithmetic, Binary};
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
            (from, to) if from.bits() == to.bits() => {
                Ok(tracer.bitcast(source, Num::of::<T>(), Num::of::<U>()))
            }
            (from, to) => Err(KernelError::Bitcast { from, to }.into()),
        })
    }
}

impl Tracer {
    pub(crate) fn retype(&mut self, op: Op, like: Value, to: Num) -> Value {
        self.emit(op, Type::tile(to.ty, self.shape(like)))
    }

    fn bitcast(&mut self, source: Value, from: Num, to: Num) -> Value {
        let result = self.compute(from, Arithmetic::Bitcast(source, to));
        // A fact is about the bits, so it holds for either sign.
        if from.ty == to.ty { self.with_fact(result, self.fact(source)) } else { result }
    }

    pub(crate) fn convert(&mut self, source: Value, from: Num, to: Num) -> Value {
        match (from.ty.is_float(), to.ty.is_float()) {
            _ if from == to => source,
            _ if from.ty == to.ty => self.bitcast(source, from, to),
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
            (_, true) => self.compute(from, Arithmetic::Convert(source, to)),
        }
    }

    fn resize(&mut self, source: Value, from: Num, to: Num) -> Value {
        let fact = self.fact(source);
        if let Fact::Const(bits) = fact {
            let (bits, shape) =
                (from.integer(bits) as u64 & to.ty.mask(), self.shape(source).to_vec());
            return match shape.is_empty() {
                true => self.scalar_constant(to, bits),
                false => self.constant(to.ty, bits, &shape),
            };
        }
        let result = self.compute(from, Arithmetic::Convert(source, to));
        if !self.has_range(source, from) {
            return result;
        }
        let range = self.range(source, from);
        self.with_fact(result, Fact::Range(range))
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
        let whole = self.compute(float, Arithmetic::Convert(source, to));
        let greatest = self.constant_like(whole, to.greatest());
        self.select(too_great, greatest, whole)
    }
}
