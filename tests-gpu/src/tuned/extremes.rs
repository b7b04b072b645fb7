//! The library on extreme values, and on arguments that share memory.

use warptile::prelude::*;
use warptile_kernels::{self as kernels, Attention, DecodeAttention, Half, Matvec, Order, Result};

use super::{case, widened};
use crate::{Case, Rig};

pub(super) fn cases() -> Vec<Case> {
    let mut cases = vec![
        case("extremes::f64_is_computed_in_f64", f64_is_computed_in_f64),
        case("extremes::aliases_are_refused_by_name_cold_and_warm", aliases_are_refused),
    ];
    // A GPU takes heads of 136 to the tile kernels, and those of 128 to the thread-level ones.
    for size in [136, 128] {
        let name = |name| format!("extremes::{name}::{size}");
        cases.extend([
            case(&name("large_scores::f16"), move |rig| large_scores::<f16>(rig, size, 6e4)),
            case(&name("large_scores::bf16"), move |rig| large_scores::<bf16>(rig, size, 1e18)),
            case(&name("keys_that_score_minus_infinity"), move |rig| hidden_keys(rig, size)),
        ]);
    }
    cases
}

/// Both kinds of attention, for one query whose elements are all `query`. Each key's elements are
/// equal too, and value number `i` is all `i % 4`, but for the last, which is all 64.
fn attend<T: Half>(rig: &Rig, size: usize, query: f64, keys: &[f64]) -> Result<Vec<f32>> {
    let (shape, last) = ([1, 1, keys.len(), size], keys.len() - 1);
    let q = rig.tensor(&[1, 1, 1, size], |_| T::from_f64(query))?;
    let k = rig.tensor(&shape, |at| T::from_f64(keys[at / size]))?;
    let value = |row: usize| if row == last { 64.0 } else { (row % 4) as f64 };
    let v = rig.tensor(&shape, |at| T::from_f64(value(at / size)))?;
    let (mut whole, mut decoded) = (rig.device.zeros(q.shape())?, rig.device.zeros([1, 1, size])?);
    Attention::new(&q, &k, &v).run(&mut whole)?;
    let mut decoder = DecodeAttention::new(&rig.device, [1, 1, size], keys.len())?;
    decoder.run(&mut decoded, [&q.select(2, 0)?, &k, &v], Order::SERIAL)?;
    Ok([widened(&whole.to_vec()?), widened(&decoded.to_vec()?)].concat())
}

fn assert_all_near(found: &[f32], exact: f32, what: &str) {
    let wrong = found.iter().position(|it| it.is_nan() || (it - exact).abs() > exact / 128.0);
    assert!(
        wrong.is_none(),
        "{what}: {:?} at {wrong:?}, and not {exact}",
        wrong.map(|at| found[at])
    );
}

fn large_scores<T: Half>(rig: &Rig, size: usize, largest: f64) -> Result<()> {
    // With heads of 128, the scaled scores pass 2^28 between 4,000 and 4,100.
    for magnitude in [1.0, 256.0, 3000.0, 4000.0, 4100.0, 10_000.0, largest] {
        for sign in [1.0, -1.0] {
            // Equal scores weigh equally, also across parts of unequal length.
            let found = attend::<T>(rig, size, sign * magnitude, &[magnitude; 257])?;
            assert_all_near(&found, (64.0 * 6.0 + 64.0) / 257.0, &format!("{sign} * {magnitude}"));
        }
    }
    let mut keys = [largest / 2.0; 300];
    keys[130] = largest;
    assert_all_near(&attend::<T>(rig, size, largest, &keys)?, 2.0, "one key that stands out");
    Ok(())
}

fn hidden_keys(rig: &Rig, size: usize) -> Result<()> {
    let mut keys = [f64::NEG_INFINITY; 257];
    keys[128..256].fill(1.0);
    assert_all_near(&attend::<f16>(rig, size, 1.0, &keys)?, 1.5, "hidden parts");
    Ok(())
}

fn f64_is_computed_in_f64(rig: &Rig) -> Result<()> {
    let (row, mut y) =
        (|values: [f64; 2]| rig.device.tensor([1, 2], &values), rig.device.zeros([1, 2])?);
    let check = |y: &Tensor<f64>, exact: &[f64]| {
        let found = y.to_vec()?;
        let is_close = |(found, exact): (&f64, &f64)| (found / exact - 1.0).abs() < 1e-14;
        assert!(found.iter().zip(exact).all(is_close), "{found:?}, and not {exact:?}");
        Result::<()>::Ok(())
    };
    let (sigmoid, ones, tiny) = (1.0 / (1.0 + (-1f64).exp()), row([1.0; 2])?, 2f64.powi(-40));
    kernels::softmax(&mut y, &row([1e9, 1e9 + 1.0])?, Order::SERIAL)?;
    check(&y, &[1.0 - sigmoid, sigmoid])?;
    kernels::rms_norm(&mut y, &row([3e20, 4e20])?, &ones.select(0, 0)?, 0.0, Order::SERIAL)?;
    check(&y, &[3.0, 4.0].map(|it| it / 12.5f64.sqrt()))?;
    kernels::swiglu(&mut y, &row([1.0, 1e40])?, &ones, Order::SERIAL)?;
    check(&y, &[sigmoid, 1e40])?;
    let (x, cos_sin) = (row([1.0, tiny])?, rig.device.tensor([1, 2, 1], &[1.0; 2])?);
    kernels::rope(&mut y.reshape([1, 1, 2])?, &x.reshape([1, 1, 2])?, &cos_sin, Order::SERIAL)?;
    check(&y, &[1.0 - tiny, 1.0 + tiny])?;
    let mut sum = rig.device.zeros([1])?;
    Matvec::new(&ones, &x.select(0, 0)?).run(&mut sum, None, Order::SERIAL)?;
    check(&sum, &[1.0 + tiny])
}

fn aliases_are_refused(rig: &Rig) -> Result<()> {
    let zeros = |shape: &[usize]| rig.device.zeros::<bf16>(shape);
    let (matrix, other, vector) = (zeros(&[192, 64])?, zeros(&[192, 64])?, zeros(&[64])?);
    let (square, cos_sin) = (matrix.slice(0, ..64)?, rig.device.zeros([2, 32])?);
    let as_heads = |matrix: &Tensor<bf16>| matrix.reshape([1, 1, 192, 64]);
    let (first, second, serial) = (zeros(&[64])?, zeros(&[64])?, Order::SERIAL);
    let heads = |last: Tensor<bf16>| {
        let [mut q, mut k, mut v] = [first.clone(), second.clone(), last];
        Matvec::new(&matrix, &vector).run_heads([&mut q, &mut k, &mut v], &cos_sin, serial)
    };
    type Call<'a> = &'a dyn Fn(Tensor<bf16>) -> Result<()>;
    let calls: [(Call, Tensor<bf16>, &str); 7] = [
        (
            &|mut c| kernels::gemm(&mut c, &matrix, &other.slice(0, ..64)?),
            matrix.clone(),
            "`c` shares memory with `a`",
        ),
        (
            &|mut y| kernels::softmax(&mut y, &square, serial),
            matrix.slice(0, 1..65)?,
            "`y` shares memory with `x`",
        ),
        (
            &|mut y| Matvec::new(&square, &vector).run(&mut y, None, serial),
            vector.clone(),
            "`y` shares memory with `x`",
        ),
        (
            &|mut y| Matvec::new(&square, &vector).run(&mut y, Some(&first), serial),
            first.clone(),
            "`y` shares memory with `residual`",
        ),
        (&heads, first.clone(), "`outputs[2]` shares memory with `outputs[0]`"),
        (&heads, matrix.select(0, 0)?, "`outputs[2]` shares memory with `weights`"),
        (
            &|mut out| {
                Attention::new(&as_heads(&other)?, &as_heads(&matrix)?, &as_heads(&other)?)
                    .run(&mut out)
            },
            as_heads(&matrix)?,
            "`out` shares memory with `k`",
        ),
    ];
    for (call, aliased, words) in calls {
        for _ in 0..4 {
            let error = call(aliased.clone()).unwrap_err().to_string();
            assert!(error.ends_with(words), "{error}");
            call(zeros(aliased.shape())?)?;
        }
    }
    Ok(())
}
