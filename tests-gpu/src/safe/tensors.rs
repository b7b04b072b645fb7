//! Random tensors: views into larger allocations, filled with ordinary and extreme values.

use fastrand::Rng;
use warptile::{Device, Result};
use warptile_dtype::Element;

use super::any::{AnyTensor, Ty, typed};
use super::shapes::count;

#[derive(Clone, Copy, Debug)]
enum Layout {
    RowMajor,
    Transposed,
    /// Each row starts so many elements into a longer one.
    Inset(usize),
    EveryOther,
    /// This axis has a stride of 0.
    Repeated(usize),
}

#[derive(Clone, Debug)]
pub struct Recipe {
    ty: Ty,
    pub shape: Vec<usize>,
    layout: Layout,
    /// Whether floats are whole numbers from -1 to 2.
    is_small: bool,
    seed: u64,
}

pub struct Operand {
    pub view: AnyTensor,
    ty: Ty,
    allocation: AnyTensor,
}

impl Recipe {
    pub fn new(rng: &mut Rng, ty: Ty, shape: Vec<usize>) -> Recipe {
        let layout = match (rng.u8(..10), shape.len()) {
            (0..2, 2..) => Layout::Transposed,
            (2..4, 1..) => Layout::Inset([0, 1, 16][rng.usize(..3)]),
            (4, 1..) => Layout::EveryOther,
            _ => Layout::RowMajor,
        };
        Recipe { ty, shape, layout, is_small: false, seed: rng.u64(..) }
    }

    /// Only an input can repeat.
    pub fn sometimes_repeated(self, rng: &mut Rng) -> Recipe {
        let repeated = (rng.u8(..8) == 0).then(|| Layout::Repeated(rng.usize(..self.shape.len())));
        Recipe { layout: repeated.unwrap_or(self.layout), ..self }
    }

    pub fn of_small_numbers(self) -> Recipe {
        Recipe { is_small: true, ..self }
    }

    fn element(&self, rng: &mut Rng) -> u64 {
        let ty = self.ty.scalar();
        let Some(format) = ty.float_format() else {
            return ty.mask()
                & match rng.u8(..8) {
                    0 => [ty.mask(), ty.mask() >> 1, !(ty.mask() >> 1), 0][rng.usize(..4)],
                    1..4 => rng.u64(..),
                    _ => rng.i64(-20..100) as u64,
                };
        };
        format.encode(match rng.u8(..64) {
            _ if self.is_small => rng.i32(-1..=2).into(),
            0 => [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0][rng.usize(..4)],
            1..4 => (rng.f64() - 0.5) * 2f64.powi(rng.i32(-40..40)),
            4..32 => (rng.f64() - 0.5) * 200.0,
            _ => rng.i32(-9..40).into(),
        })
    }

    pub fn make(&self, device: &Device) -> Result<Operand> {
        let (mut whole, last) = (self.shape.clone(), self.shape.len().saturating_sub(1));
        match self.layout {
            Layout::RowMajor => {}
            Layout::Transposed => whole.swap(last - 1, last),
            Layout::Inset(start) => whole[last] = (start + whole[last] + 1).next_multiple_of(16),
            Layout::EveryOther => whole[last] *= 2,
            Layout::Repeated(axis) => whole[axis] = 1,
        }
        let mut rng = Rng::with_seed(self.seed);
        let bits = Vec::from_iter((0..count(&whole)).map(|_| self.element(&mut rng)));
        let allocation = self.ty.tensor(device, &whole, &bits)?;
        let view = typed!(AnyTensor(all) = &allocation => match self.layout {
            Layout::RowMajor => all.clone(),
            Layout::Transposed => all.transpose()?,
            Layout::Inset(start) => all.slice(last, start..start + self.shape[last])?,
            Layout::EveryOther => all.step_by(last, 2)?,
            Layout::Repeated(_) => all.broadcast(&self.shape)?,
        }.into());
        Ok(Operand { view, ty: self.ty, allocation })
    }
}

impl Operand {
    /// Each element of the whole allocation, with all NaNs alike.
    pub fn bits(&self) -> Result<Vec<u64>> {
        let bits: Vec<u64> = typed!(AnyTensor(all) = &self.allocation => {
            all.to_vec()?.into_iter().map(Element::to_raw).collect()
        });
        let is_nan =
            |bits| self.ty.scalar().float_format().is_some_and(|it| it.decode(bits).is_nan());
        Ok(bits.into_iter().map(|bits| if is_nan(bits) { u64::MAX } else { bits }).collect())
    }
}
