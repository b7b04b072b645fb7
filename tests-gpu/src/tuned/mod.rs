//! The tuned kernels, on ragged and tiny shapes.

pub mod attention;
pub mod decode;
mod extremes;
mod gemm;
mod masks;
mod matvec;
mod products;
pub mod rows;
mod scaled;
mod tokens;

use warptile::prelude::*;
use warptile::target::Arch;
use warptile::{Launch, Result};
use warptile_kernels::Gpu;

use crate::threads::{HOPPER, Route, both_ways};
use crate::{Case, Rig};

pub(crate) fn cases() -> Vec<Case> {
    [
        attention::cases,
        gemm::cases,
        rows::cases,
        matvec::cases,
        decode::cases,
        scaled::cases,
        extremes::cases,
        masks::cases,
        products::cases,
        tokens::cases,
    ]
    .iter()
    .flat_map(|cases| cases())
    .collect()
}

/// Runs the launch that it is given a way to make, for some Hopper GPU or for any device.
type Runner<'a> = &'a dyn Fn(&mut dyn FnMut(Option<Gpu>) -> Launch) -> Result<()>;

/// A case for the tile version of a kernel, and with `has_threads` one for the Hopper version.
fn versions(
    name: &str,
    has_threads: bool,
    test: impl Fn(&Rig, Runner) -> Result<()> + Clone + Send + 'static,
) -> Vec<Case> {
    versions_for(name, has_threads, 4, test)
}

/// The same on a Hopper of so many multiprocessors. With few, each block takes several tiles.
fn versions_for(
    name: &str,
    has_threads: bool,
    multiprocessors: usize,
    test: impl Fn(&Rig, Runner) -> Result<()> + Clone + Send + 'static,
) -> Vec<Case> {
    let in_tiles = test.clone();
    let tiles = Case::new(format!("tuned::{name}::tiles"), move |rig| {
        in_tiles(rig, &|make| rig.run(|| make(None)))
    });
    let [threads, _] = both_ways(&format!("tuned::{name}"), HOPPER, move |route: &Route| {
        test(route.rig, &|make| {
            route.run(&mut || make(Some(Gpu { arch: Arch::SM_90, multiprocessors })))
        })
    });
    [tiles].into_iter().chain(has_threads.then_some(threads)).collect()
}

/// A case for functions that choose their own kernels. With no GPU it runs a second time on a device that
/// stands for a Hopper, where they choose the thread-level ones.
fn case(name: &str, test: impl Fn(&Rig) -> warptile_kernels::Result<()> + Send + 'static) -> Case {
    case_for(name, 4, test)
}

fn case_for(
    name: &str,
    multiprocessors: usize,
    test: impl Fn(&Rig) -> warptile_kernels::Result<()> + Send + 'static,
) -> Case {
    Case::new(format!("tuned::{name}"), move |rig| {
        let stand_in =
            Rig::new(Device::interpreter_as_hopper(multiprocessors, Default::default()), None);
        let rigs = [rig].into_iter().chain(rig.device.stream().is_none().then_some(&stand_in));
        match rigs.into_iter().try_for_each(&test) {
            Err(warptile_kernels::Error::Launch(error)) => Err(error),
            Err(error) => panic!("{error}"),
            Ok(()) => Ok(()),
        }
    })
}

/// Whether the two differ by under `share` of the length of `exact`.
pub fn is_near(found: &[f32], exact: &[f32], share: f32) -> bool {
    let error: f32 = found.iter().zip(exact).map(|(found, exact)| (found - exact).powi(2)).sum();
    found.len() == exact.len()
        && error <= share * share * exact.iter().map(|exact| exact * exact).sum::<f32>()
}

/// Each of `values` as an `f32`.
pub fn widened<T: Element>(values: &[T]) -> Vec<f32> {
    values.iter().map(|value| crate::random::exactly(*value) as f32).collect()
}

/// A view of `shape` into a larger tensor that is laid out in the `order` of axes, outermost first.
/// It gives the larger one too. Rows are padded to a multiple of 16 elements, plus `misfit`.
fn padded<T: Element>(
    rig: &Rig,
    shape: &[usize],
    order: &[usize],
    misfit: usize,
    values: &[T],
) -> Result<[Tensor<T>; 2]> {
    let mut stored: Vec<usize> = order.iter().map(|axis| shape[*axis] + 1).collect();
    let last = stored.len() - 1;
    stored[last] = stored[last].next_multiple_of(16) + misfit;
    let mut whole = rig.device.zeros(&stored)?;
    let mut view = whole.permute(
        (0..shape.len())
            .map(|axis| order.iter().position(|it| *it == axis).unwrap())
            .collect::<Vec<_>>(),
    )?;
    for (axis, size) in shape.iter().enumerate() {
        view = view.slice(axis, ..*size)?;
    }
    let mut all = vec![T::from_raw(T::TYPE.mask()); whole.len()];
    for (number, value) in values.iter().enumerate() {
        let axes = shape.iter().zip(view.strides()).rev();
        all[axes
            .fold((0, number), |(at, rest), (size, stride)| {
                (at + rest % size * stride, rest / size)
            })
            .0] = *value;
    }
    whole.copy_from(&all)?;
    Ok([view, whole])
}

/// The padding around a view of [`padded`] is NaN, and must have stayed so.
fn assert_only_the_view_was_written<T: Element>([view, whole]: &[Tensor<T>; 2]) -> Result<()> {
    let untouched = whole.to_vec()?.iter().filter(|value| value.to_raw() == T::TYPE.mask()).count();
    assert_eq!(untouched, whole.len() - view.len());
    Ok(())
}
