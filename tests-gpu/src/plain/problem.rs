//! A kernel's inputs and outputs, and the check of its results against plain Rust.

use std::cell::LazyCell;
use std::rc::Rc;

use warptile::{Device, Element, Launch, Result, Tensor};

use super::Tiling;
use crate::random::{exactly, normal_bulk};

/// The tolerance of results that are rounded to 16 bits, or whose factors are.
pub const HALF: f32 = 0.02;
/// The tolerance of sums in `f32`.
pub const SINGLE: f32 = 2e-4;

/// Inputs repeat after this many elements, which is a prime.
const PERIOD: usize = 1_000_003;
/// An output with this many elements, or more, is compared at random places.
const MOST_COMPARED: usize = 1 << 16;

/// A kernel with its arguments.
pub struct Problem {
    launch: Box<dyn Fn(Tiling) -> Launch>,
    outputs: Vec<Box<dyn Checked>>,
}

impl Problem {
    pub(super) fn new(
        outputs: impl Into<Vec<Box<dyn Checked>>>,
        launch: impl Fn(Tiling) -> Launch + 'static,
    ) -> Result<Problem> {
        Ok(Problem { launch: Box::new(launch), outputs: outputs.into() })
    }

    /// The launch with these tile sizes.
    pub fn launch(&self, tiling: Tiling) -> Launch {
        (self.launch)(tiling)
    }

    /// Zeroes the accumulators, and fills the other outputs with a value that is never right.
    pub fn reset(&self) -> Result<()> {
        self.outputs.iter().try_for_each(|output| output.reset())
    }

    /// The first wrong result, after a reset and one launch.
    pub fn mismatch(&self) -> Result<Option<String>> {
        for (number, output) in self.outputs.iter().enumerate() {
            if let Some(mismatch) = output.mismatch()? {
                return Ok(Some(format!("output {number}: {mismatch}")));
            }
        }
        Ok(None)
    }
}

/// The host's copy of an input.
#[derive(Clone)]
pub struct Host<const N: usize> {
    shape: [usize; N],
    period: Rc<[f32]>,
}

impl<const N: usize> Host<N> {
    pub fn at(&self, index: [usize; N]) -> f32 {
        let flat = (0..N).fold(0, |flat, axis| flat * self.shape[axis] + index[axis]);
        self.period[flat % PERIOD]
    }

    /// The elements from `first` to the end of the last axis.
    pub fn row(&self, first: [usize; N]) -> Vec<f32> {
        let mut index = first;
        let element = |column| {
            index[N - 1] = column;
            self.at(index)
        };
        (first[N - 1]..self.shape[N - 1]).map(element).collect()
    }
}

fn value<T: Element>(element: T) -> f32 {
    match T::TYPE.is_float() {
        true => exactly(element) as f32,
        false => T::TYPE.sign_extend(element.to_raw()) as f32,
    }
}

/// Fills a contiguous tensor with `period` over and over, with no whole copy of it on the host.
fn repeat<T: Element>(tensor: &Tensor<T>, period: &[T]) -> Result<()> {
    let flat = tensor.reshape([tensor.len()])?;
    (0..flat.len()).step_by(period.len()).try_for_each(|start| {
        let end = flat.len().min(start + period.len());
        flat.slice(0, start..end)?.copy_from(&period[..end - start])
    })
}

/// An input of floats from the standard normal distribution, or of signed integers of any value.
pub fn input<T: Element, const N: usize>(
    device: &Device,
    seed: u64,
    shape: [usize; N],
) -> Result<(Tensor<T>, Host<N>)> {
    let (count, mut rng) = (shape.iter().product::<usize>(), fastrand::Rng::with_seed(seed));
    let drawn: Vec<T> = match T::TYPE.is_float() {
        true => normal_bulk(seed, count.min(PERIOD)),
        false => (0..count.min(PERIOD)).map(|_| T::from_raw(rng.u64(..=T::TYPE.mask()))).collect(),
    };
    let tensor = device.zeros(shape)?;
    repeat(&tensor, &drawn)?;
    Ok((tensor, Host { shape, period: drawn.into_iter().map(value).collect() }))
}

/// An input of indices.
pub fn indices(device: &Device, shape: &[usize], values: &[usize]) -> Result<Tensor<i32>> {
    device.tensor(shape, &values.iter().map(|value| *value as i32).collect::<Vec<_>>())
}

/// The numbers below `count`, in a random order.
pub fn shuffled(count: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..count).collect();
    fastrand::Rng::with_seed(9).shuffle(&mut order);
    order
}

pub fn dot(left: &[f32], right: &[f32]) -> f32 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

/// An output of any element type.
pub trait Checked {
    fn reset(&self) -> Result<()>;
    fn mismatch(&self) -> Result<Option<String>>;
}

/// Places in an output, each with its right value.
type Probes = Vec<(usize, f32)>;

pub struct Output<T> {
    tensor: Tensor<T>,
    start: T,
    /// The error allowed, as a share of the right value plus the root mean square of them all.
    tolerance: f32,
    probes: LazyCell<Probes, Box<dyn FnOnce() -> Probes>>,
}

/// NaN, or the greatest integer.
fn poison<T: Element>() -> T {
    T::from_raw(T::TYPE.mask() >> 1)
}

impl<T: Element> Output<T> {
    /// An output whose element number `i`, in row-major order, is `element(i)`.
    pub fn elements(
        tensor: &Tensor<T>,
        tolerance: f32,
        element: impl Fn(usize) -> f32 + 'static,
    ) -> Box<Self> {
        Self::runs(tensor, 1, tolerance, move |at| vec![element(at)])
    }

    /// An output whose row number `i` is `row(i)`.
    pub fn rows(
        tensor: &Tensor<T>,
        tolerance: f32,
        row: impl Fn(usize) -> Vec<f32> + 'static,
    ) -> Box<Self> {
        Self::runs(tensor, tensor.shape()[tensor.shape().len() - 1], tolerance, row)
    }

    fn runs(
        tensor: &Tensor<T>,
        width: usize,
        tolerance: f32,
        run: impl Fn(usize) -> Vec<f32> + 'static,
    ) -> Box<Self> {
        let count = tensor.len() / width;
        let probes = move || {
            let mut chosen: Vec<usize> = (0..count.min(MOST_COMPARED)).collect();
            if count * width >= MOST_COMPARED {
                let mut rng = fastrand::Rng::with_seed(5);
                let random = (0..(1024 / width).max(16)).map(|_| rng.usize(..count));
                chosen = random.chain([0, count - 1]).collect();
            }
            chosen.into_iter().flat_map(|number| (number * width..).zip(run(number))).collect()
        };
        let probes = LazyCell::new(Box::new(probes) as Box<dyn FnOnce() -> Probes>);
        Box::new(Output { tensor: tensor.clone(), start: poison(), tolerance, probes })
    }

    /// The same, for an output that the kernel adds to.
    pub fn accumulated(mut self: Box<Self>) -> Box<Self> {
        self.start = T::from_raw(0);
        self
    }
}

impl<T: Element> Checked for Output<T> {
    fn reset(&self) -> Result<()> {
        repeat(&self.tensor, &[self.start].repeat(self.tensor.len().min(PERIOD)))
    }

    fn mismatch(&self) -> Result<Option<String>> {
        let found = self.tensor.to_vec()?;
        if let Some(at) = found.iter().position(|it| it.to_raw() == poison::<T>().to_raw()) {
            return Ok(Some(format!("element {at} was not written, or is NaN")));
        }
        let squares: f32 = self.probes.iter().map(|(_, exact)| exact * exact).sum();
        let typical = (squares / self.probes.len() as f32).sqrt();
        let is_right = |(at, exact): &&(usize, f32)| {
            (value(found[*at]) - exact).abs() <= self.tolerance * (exact.abs() + typical)
        };
        let wrong = self.probes.iter().find(|probe| !is_right(probe));
        Ok(wrong.map(|(at, exact)| format!("element {at} is {}, not {exact}", value(found[*at]))))
    }
}
