//! Holding a candidate's results against the reference's.

use std::collections::BTreeSet;

use warptile_dtype::{FloatFormat, ScalarType};

use super::TuneError;
use super::backup::Region;
use crate::tensor::{offsets, raw_element};
use crate::{Launch, Result};

/// How many elements stand for an output's usual size.
const SAMPLED: usize = 1024;

/// What counts as the same results.
#[derive(Clone, Debug, Default)]
pub(super) struct Rules {
    pub tolerance: Option<Tolerance>,
    pub allows_nan: bool,
    /// The parameters that are not compared.
    pub scratch: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Tolerance {
    pub relative: f64,
    pub absolute: f64,
}

impl Tolerance {
    /// An infinity is near only itself, and NaN is near nothing.
    fn allows(self, found: f64, expected: f64) -> bool {
        let error = (found - expected).abs();
        found == expected
            || error.is_finite() && error <= self.absolute + self.relative * expected.abs()
    }
}

/// A tensor that a launch writes.
pub(super) struct Output {
    name: &'static str,
    element: ScalarType,
    shape: Vec<usize>,
    strides: Vec<usize>,
    region: Region,
    /// What the region held after the launch.
    bytes: Vec<u8>,
}

impl Output {
    pub fn fetch(&mut self) -> Result<()> {
        self.bytes = self.region.read()?;
        Ok(())
    }

    fn raw(&self, offset: usize) -> u64 {
        raw_element(&self.bytes, self.element.bytes(), offset)
    }

    /// The first element whose offset is `wanted`, as `name[i, j]` with that offset.
    fn find(&self, mut wanted: impl FnMut(usize) -> bool) -> Option<(String, usize)> {
        let (mut nth, offset) =
            offsets(&self.shape, &self.strides).enumerate().find(|(_, offset)| wanted(*offset))?;
        let mut index = self.shape.clone();
        for place in index.iter_mut().rev() {
            (*place, nth) = (nth % *place, nth / *place);
        }
        Some((format!("`{}`{index:?}", self.name), offset))
    }

    fn show(&self, offset: usize) -> String {
        match self.element.float_format().map(|format| format.decode(self.raw(offset))) {
            Some(value) if self.element == ScalarType::F64 => format!("{value:?}"),
            Some(value) => format!("{:?}", value as f32),
            None => format!("{:#x}", self.raw(offset)),
        }
    }

    /// A sum that cancels keeps the error of its terms, so the usual size of an element counts too.
    fn usual_tolerance(&self, format: FloatFormat) -> Tolerance {
        let relative = match self.element {
            ScalarType::F64 => 1e-10,
            ScalarType::F32 => 1e-4,
            ScalarType::F16 | ScalarType::TF32 => 2e-3,
            ScalarType::BF16 => 1.6e-2,
            _ => 0.25,
        };
        // An odd step does not stay in one column of a matrix whose width is a power of two.
        let step = (self.shape.iter().product::<usize>() / SAMPLED) | 1;
        let sample = offsets(&self.shape, &self.strides).step_by(step);
        let sizes = sample.map(|offset| format.decode(self.raw(offset)).abs());
        let mut sizes = Vec::from_iter(sizes.filter(|size| size.is_normal()));
        sizes.sort_by(f64::total_cmp);
        // The lower quartile, since a mask may fill half of an output with huge values.
        let usual = sizes.get(sizes.len() / 4).copied().unwrap_or(0.0);
        Tolerance { relative, absolute: relative * usual }
    }
}

impl Rules {
    /// Refuses a scratch name unless some candidate writes a parameter of that name.
    pub fn check_scratch(&self, candidates: impl Iterator<Item = Launch>) -> Result<(), TuneError> {
        if self.scratch.is_empty() {
            return Ok(());
        }
        let mut outputs = BTreeSet::new();
        for launch in candidates {
            outputs
                .extend(launch.tensors().filter_map(|(name, _, written)| written.then_some(name)));
        }
        match self.scratch.iter().find(|name| !outputs.contains(name.as_str())) {
            Some(name) => Err(TuneError::UnknownScratch {
                name: name.clone(),
                outputs: outputs.into_iter().collect(),
            }),
            None => Ok(()),
        }
    }

    /// What is compared of `launch`, whose tensors are this crate's. It is not fetched yet.
    pub fn outputs(&self, launch: &Launch) -> Vec<Output> {
        let is_scratch = |name: &str| self.scratch.iter().any(|scratch| scratch == name);
        let compared = launch.tensors().filter(|(name, _, written)| *written && !is_scratch(name));
        Vec::from_iter(compared.map(|(name, tensor, _)| Output {
            name,
            element: tensor.element(),
            shape: tensor.shape().to_vec(),
            strides: tensor.strides().to_vec(),
            region: Region::of(tensor),
            bytes: Vec::new(),
        }))
    }

    /// Why `outputs` cannot be the reference.
    pub fn flaw(&self, outputs: &[Output]) -> Option<String> {
        outputs.iter().filter(|_| !self.allows_nan).find_map(|output| {
            let format = output.element.float_format()?;
            let (place, _) = output.find(|offset| format.decode(output.raw(offset)).is_nan())?;
            Some(format!("{place} is NaN, which only `allow_nan` accepts"))
        })
    }

    /// The first way in which `found` differs from what the candidate called `reference` gave.
    /// Memory is compared, so the two may write through different views of it.
    pub fn difference(
        &self,
        found: &[Output],
        expected: &[Output],
        reference: &str,
    ) -> Option<String> {
        let size = |output: &Output| (output.element, output.bytes.len());
        if !found.iter().map(size).eq(expected.iter().map(size)) {
            return Some(format!(
                "its outputs differ in number, type or size from those of {reference}; \
                 `scratch` leaves one out"
            ));
        }
        let mut unequal = found.iter().zip(expected).filter(|(it, other)| it.bytes != other.bytes);
        unequal.find_map(|(found, expected)| {
            let near = expected.element.float_format().map(|format| {
                (format, self.tolerance.unwrap_or_else(|| expected.usual_tolerance(format)))
            });
            let is_near = |bits: [u64; 2]| {
                near.is_some_and(|(format, tolerance)| {
                    let [found, expected] = bits.map(|bits| format.decode(bits));
                    // The reference has NaN only if that is allowed.
                    tolerance.allows(found, expected) || found.is_nan() && expected.is_nan()
                })
            };
            let (place, offset) = expected.find(|offset| {
                let bits = [found.raw(offset), expected.raw(offset)];
                bits[0] != bits[1] && !is_near(bits)
            })?;
            let (found, expected) = (found.show(offset), expected.show(offset));
            Some(format!("{place} is {found}, where {reference} gives {expected}"))
        })
    }
}
