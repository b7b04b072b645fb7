//! The FP4 product, with scales that are powers of two so that every sum is exact.

use warptile::target::Feature;
use warptile::{Result, f4e2m1fn, f8e4m3fn, f8e5m3fnu, f8e8m0fnu};
use warptile_kernels::{Scale, scaled_gemm};

use crate::{Case, Need, Rig};

fn product<S: Scale>(rig: &Rig, [m, n, k]: [usize; 3]) -> Result<()> {
    let blocks = k.div_ceil(S::BLOCK);
    let byte = |side: usize, at: usize| ((at + side) * 37 % 251) as u8;
    let scale = |side: usize, at: usize| f64::from(1 << ((at + side) % 3)) / 2.0;
    let encode = |value| S::from_raw(S::TYPE.float_format().expect("a float").encode(value));
    let operand = |side, rows| -> Result<_> {
        Ok((
            rig.tensor(&[rows, k / 2], |at| byte(side, at))?,
            rig.tensor(&[rows, blocks], |at| encode(scale(side, at)))?,
        ))
    };
    let (a, b, mut c) = (operand(0, m)?, operand(1, n)?, rig.device.zeros::<f32>([m, n])?);
    rig.run(|| scaled_gemm(&mut c, (&a.0, &a.1), (&b.0, &b.1)).unwrap())?;

    let value = |side, row: usize, p: usize| {
        let element = f4e2m1fn::from_bits(byte(side, (row * k + p) / 2) >> (p % 2 * 4));
        f64::from(element.to_f32()) * scale(side, row * blocks + p / S::BLOCK)
    };
    for (at, found) in c.to_vec()?.into_iter().enumerate() {
        let exact: f64 = (0..k).map(|p| value(0, at / n, p) * value(1, at % n, p)).sum();
        assert_eq!(f64::from(found), exact, "at {at}");
    }
    Ok(())
}

pub(super) fn cases() -> Vec<Case> {
    fn case<S: Scale>(sizes: [usize; 3], feature: Feature) -> Case {
        let name = format!("tuned::scaled::{}::{}x{}x{}", S::TYPE, sizes[0], sizes[1], sizes[2]);
        Case::new(name, move |rig| product::<S>(rig, sizes)).needs(Need::Feature(feature))
    }
    vec![
        case::<f8e8m0fnu>([1, 1, 2], Feature::Fp4),
        case::<f8e8m0fnu>([70, 130, 288], Feature::Fp4),
        case::<f8e4m3fn>([33, 64, 200], Feature::Fp4),
        case::<f8e5m3fnu>([70, 20, 256], Feature::E5M3),
    ]
}
