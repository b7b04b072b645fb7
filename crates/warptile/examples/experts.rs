//! Routes tokens to experts, and multiplies each by its expert's weights in one launch.

use warptile::prelude::*;

#[path = "kernels/experts.rs"]
mod kernel;

fn main() -> warptile::Result<()> {
    let device = Device::best()?;
    let (count, kinds, k, n, bm) = (50, 3, 40, 24, 16);
    let expert_of = |token: usize| token * token % 7 % kinds;
    let (mut tokens, mut experts) = (Vec::new(), Vec::new());
    for expert in 0..kinds {
        tokens.extend((0..count).filter(|token| expert_of(*token) == expert).map(|at| at as i32));
        tokens.resize(tokens.len().next_multiple_of(bm), -1);
        experts.resize(tokens.len() / bm, expert as i32);
    }
    let value = |at: usize| (at % 7) as f32 - 3.0;
    let values = |count| (0..count).map(|at| bf16::from_f32(value(at))).collect::<Vec<_>>();
    let x = device.tensor([count, k], &values(count * k))?;
    let weights = device.tensor([kinds, k, n], &values(kinds * k * n))?;
    let [rows, tiles] = [&tokens, &experts].map(|list| device.tensor([list.len()], list));
    let mut y = device.zeros::<f32>([tokens.len(), n])?;

    kernel::expert_gemm(y.partition([bm, 32]), &x, &weights, &rows?, &tiles?, 16)
        .launch(&device)?;

    for (at, found) in y.to_vec()?.into_iter().enumerate() {
        let expected = usize::try_from(tokens[at / n]).map_or(0.0, |token| {
            let weight = |p| value((expert_of(token) * k + p) * n + at % n);
            (0..k).map(|p| value(token * k + p) * weight(p)).sum()
        });
        assert_eq!(found, expected);
    }
    println!("{count} tokens went through {kinds} experts on {device}");
    Ok(())
}
