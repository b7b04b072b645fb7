//! What the instructions that only compute do in one lane.
//!
//! Each form becomes a [`Function`] for each of its results, from its operands' bits in the table's
//! order. A result may have excess high bits, which its register drops.

mod compare;
mod convert;
mod float;
mod integer;
mod tensor_core;
mod video;

use warptile_ptx::{DataType, Form, Opcode, Operation};

pub(crate) use self::float::Float;
pub(crate) use self::integer::Int;
pub(crate) use self::tensor_core::{Matrix, Product};
pub(crate) use self::video::{multiply_add, video};
use crate::warp::LANES;

pub(crate) const MAX_INPUTS: usize = 5;

pub(crate) type Function = Box<dyn Lanewise>;

/// A function of one lane's inputs. Each gets a loop over the warp of its own, to inline it into.
pub(crate) trait Lanewise: Fn([u64; MAX_INPUTS]) -> u64 + Send + Sync {
    /// Sets the `active` lanes of `results`.
    fn in_lanes(
        &self,
        active: u32,
        inputs: &[[u64; LANES]; MAX_INPUTS],
        results: &mut [u64; LANES],
    );
}

impl<F: Fn([u64; MAX_INPUTS]) -> u64 + Send + Sync> Lanewise for F {
    fn in_lanes(
        &self,
        active: u32,
        inputs: &[[u64; LANES]; MAX_INPUTS],
        results: &mut [u64; LANES],
    ) {
        let [a, b, c, d, e] = inputs;
        for (lane, result) in results.iter_mut().enumerate() {
            if active >> lane & 1 != 0 {
                *result = self([a[lane], b[lane], c[lane], d[lane], e[lane]]);
            }
        }
    }
}

pub(crate) fn function(
    body: impl Fn([u64; MAX_INPUTS]) -> u64 + Send + Sync + 'static,
) -> Function {
    Box::new(body)
}

/// A number whose lowest `bits` are set.
pub(crate) fn mask(bits: u32) -> u64 {
    u64::MAX.unbounded_shr(64u32.saturating_sub(bits))
}

/// The type of each lane of `ty`, and how many it has.
fn unpacked(ty: DataType) -> (DataType, u32) {
    use DataType::*;
    match ty {
        U8x4 => (U8, 4),
        S8x4 => (S8, 4),
        U16x2 => (U16, 2),
        S16x2 => (S16, 2),
        F16x2 => (F16, 2),
        Bf16x2 => (Bf16, 2),
        F32x2 => (F32, 2),
        E4m3x2 => (E4m3, 2),
        E5m2x2 => (E5m2, 2),
        _ => (ty, 1),
    }
}

/// Applies `each` to every lane of operands of the type `ty`.
fn packed(ty: DataType, each: Function) -> Function {
    let (lane, count) = unpacked(ty);
    if count == 1 {
        return each;
    }
    let (bits, mask) = (lane.bits(), mask(lane.bits()));
    function(move |inputs| {
        let part = |shift: u32| (each(inputs.map(|input| input >> shift & mask)) & mask) << shift;
        (0..count).map(|lane| part(lane * bits)).sum()
    })
}

/// The functions of `form`'s results, or `None` if it is not arithmetic that is simulated. A form
/// that has a carry takes it as its last input, or gives it as its last result.
pub(crate) fn functions(form: Form) -> Option<Vec<Function>> {
    let types = Vec::from_iter(form.each::<DataType>());
    let (ty, lane) = (*types.first()?, unpacked(types[0]).0);
    let only = match form.opcode() {
        Opcode::Cvt => convert::convert(form, ty, types[1])?,
        Opcode::CvtPack => convert::pack(ty),
        Opcode::Set => compare::set(form, ty, *types.get(1)?)?,
        Opcode::Setp => return compare::predicates(form, ty),
        Opcode::Selp => function(|[a, b, c, ..]| if c & 1 != 0 { a } else { b }),
        Opcode::Slct => compare::select_by_sign(form, types[1]),
        _ if form.has(".cc")
            || matches!(
                form.opcode(),
                Opcode::Addc | Opcode::Subc | Opcode::MadcHi | Opcode::MadcLo
            ) =>
        {
            return Some(integer::with_carry(form, Int::new(ty)?));
        }
        Opcode::Lop3 => return Some(integer::lookup(form.get())),
        _ => match Float::new(lane) {
            Some(float) if types.len() == 1 => packed(ty, float::arithmetic(form, float)?),
            Some(_) => return None,
            None => packed(ty, integer::arithmetic(form, Int::new(lane)?, types.get(1).copied())?),
        },
    };
    Some(vec![only])
}

/// What an atomic or a reduction makes of the old value and its operand. In global memory, an
/// addition of `.f32` flushes subnormals.
pub(crate) fn reduction(operation: Operation, ty: DataType, flushes: bool) -> Option<Function> {
    let lane = unpacked(ty).0;
    let each = match Float::new(lane) {
        Some(float) => {
            float::reduction(operation, float.flushing(flushes && lane == DataType::F32))?
        }
        None => integer::reduction(operation, Int::new(lane)?)?,
    };
    Some(packed(ty, each))
}
