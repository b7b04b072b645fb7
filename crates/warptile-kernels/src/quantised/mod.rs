//! Products with weights that are stored as small integers.

mod hopper;
mod tiles;

use warptile::prelude::*;

use crate::error::Check;
use crate::{Half, Result};

/// A matrix of `[n, k]` weights, each of which is an integer times the scale of its group.
///
/// A group is `group` neighbours along K, and `scales` has shape `[n, k / group]`, rounded up. `group`
/// is a multiple of 32, or at least `k` for one scale in each row.
#[derive(Clone, Debug)]
pub struct QuantisedWeights<T: Half> {
    levels: Levels,
    scales: Tensor<T>,
    group: usize,
}

#[derive(Clone, Debug)]
enum Levels {
    Int4(Tensor<u8>),
    Int8(Tensor<i8>),
}

impl<T: Half> QuantisedWeights<T> {
    /// `packed` has shape `[n, k / 2]`, rounded up. A byte holds two integers from -8 to 7, each plus 8,
    /// with the first in its low half.
    pub fn int4(packed: &Tensor<u8>, scales: &Tensor<T>, group: usize) -> Self {
        QuantisedWeights { levels: Levels::Int4(packed.clone()), scales: scales.clone(), group }
    }

    /// `levels` has shape `[n, k]`.
    pub fn int8(levels: &Tensor<i8>, scales: &Tensor<T>, group: usize) -> Self {
        QuantisedWeights { levels: Levels::Int8(levels.clone()), scales: scales.clone(), group }
    }
}

/// `y = x * transpose(weights)`, summed in `f32`. `x` has shape `[m, k]`, and `y` has shape `[m, n]`.
///
/// On Hopper, a thread-level kernel takes up to 16 rows with 4-bit weights, if `group` is a multiple
/// of 128 and the rows are aligned.
#[doc(alias = "w4a16", alias = "w8a16", alias = "quantized_gemm")]
pub fn quantised_gemm<T: Half, U: Float>(
    y: &mut Tensor<U>,
    x: &Tensor<T>,
    weights: &QuantisedWeights<T>,
) -> Result<()> {
    let (check, QuantisedWeights { levels, scales, group }) = (Check("quantised_gemm"), weights);
    let ([m, k], [n, _]) =
        (check.sizes("x", x, ["m", "k"])?, check.sizes("scales", scales, ["n", "k / group"])?);
    check.that(
        *group > 0 && (group % 32 == 0 || *group >= k),
        "group",
        "a multiple of 32",
        group,
    )?;
    check.shape("scales", scales, &[n, k.div_ceil(*group)])?;
    check.shape("y", y, &[m, n])?;
    let group = if *group >= k { k.max(1).next_multiple_of(128) } else { *group };
    let launch = match levels {
        Levels::Int4(packed) => {
            check.shape("packed", packed, &[n, k.div_ceil(2)])?;
            let threads = hopper::launch(y, x, packed, scales, group);
            threads.map_or_else(|| tiles::launch(y, x, packed, scales, group), Ok)?
        }
        Levels::Int8(levels) => {
            check.shape("levels", levels, &[n, k])?;
            tiles::launch(y, x, levels, scales, group)?
        }
    };
    Ok(launch.launch(x.device())?)
}
