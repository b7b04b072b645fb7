//! Attention with windows, soft caps, packed sequences and caches, and its backward pass, against `f64`.

use std::ops::Range;

use warptile::prelude::*;
use warptile_kernels::{Attention, DecodeAttention, KvCache, Order, Result};

use super::{case, is_near, widened};
use crate::random::normal;
use crate::{Case, Rig};

const HEADS: usize = 4;
const SHARED: usize = 2;

#[derive(Clone, Copy, Default)]
struct Options {
    is_causal: bool,
    window: Option<usize>,
    cap: Option<f32>,
}

const CAUSAL: Options = Options { is_causal: true, window: None, cap: None };
const WINDOWED: Options = Options { window: Some(150), cap: Some(1.5), ..CAUSAL };

impl Options {
    fn apply(self, attention: Attention<'_, bf16>) -> Attention<'_, bf16> {
        let attention =
            self.window.into_iter().fold(attention.causal(self.is_causal), Attention::window);
        self.cap.into_iter().fold(attention, Attention::soft_cap)
    }

    /// The keys that `query` sees, in the sequence that has those queries and keys.
    fn seen(self, query: usize, [queries, keys]: &[Range<usize>; 2]) -> Range<usize> {
        let end = if self.is_causal {
            (keys.end + query + 1).saturating_sub(queries.end)
        } else {
            keys.end
        };
        self.window.map_or(0, |window| end.saturating_sub(window)).max(keys.start)..end
    }
}

/// One batch entry's results: the output, the log-sum-exp, and the gradients of `q`, `k` and `v`.
fn reference(
    inputs @ [q, k, ..]: [&[bf16]; 4],
    size: usize,
    sequences: &[[Range<usize>; 2]],
    options: Options,
) -> [Vec<f32>; 5] {
    let (m, n, scale) =
        (q.len() / HEADS / size, k.len() / SHARED / size, (size as f64).sqrt().recip());
    let [q, k, v, d_out] = inputs.map(|it| Vec::from_iter(it.iter().map(|value| value.to_f64())));
    let [mut out, mut d_q, mut d_k, mut d_v] = [&q, &q, &k, &k].map(|it| vec![0.0; it.len()]);
    let mut lse = vec![f64::NEG_INFINITY; HEADS * m];
    let dot = |a: &[f64], b: &[f64]| a[..size].iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let add = |to: &mut [f64], by: f64, row: &[f64]| {
        to[..size].iter_mut().zip(row).for_each(|(to, it)| *to += by * it)
    };
    for (row, lse) in lse.iter_mut().enumerate() {
        let Some(sequence) = sequences.iter().find(|[queries, _]| queries.contains(&(row % m)))
        else {
            continue;
        };
        let keys = options
            .seen(row % m, sequence)
            .map(|key| (row / m / (HEADS / SHARED) * n + key) * size);
        let (i, cap) = (row * size, options.cap.map(f64::from));
        let score = |j: usize| {
            cap.iter().fold(dot(&q[i..], &k[j..]) * scale, |it, cap| cap * (it / cap).tanh())
        };
        let scores = Vec::from_iter(keys.map(|j| (j, score(j))));
        *lse = scores.iter().map(|(_, score)| score.exp()).sum::<f64>().ln();
        scores.iter().for_each(|(j, score)| add(&mut out[i..], (score - *lse).exp(), &v[*j..]));
        let delta = dot(&d_out[i..], &out[i..]);
        for (j, score) in scores {
            let (weight, slope) =
                ((score - *lse).exp(), cap.map_or(1.0, |cap| 1.0 - (score / cap).powi(2)));
            let d_score = weight * (dot(&d_out[i..], &v[j..]) - delta) * slope * scale;
            add(&mut d_q[i..], d_score, &k[j..]);
            add(&mut d_k[j..], d_score, &q[i..]);
            add(&mut d_v[j..], weight, &d_out[i..]);
        }
    }
    [out, lse, d_q, d_k, d_v].map(|it| it.into_iter().map(|value| value as f32).collect())
}

fn assert_rows_near(found: &Tensor<bf16>, exact: &[f32], what: &str) -> Result<()> {
    let (size, found) = (found.shape()[found.shape().len() - 1], widened(&found.to_vec()?));
    assert!(is_near(&found, exact, 0.01), "{what} is wrong");
    let is_close = |(found, exact): (&f32, &f32)| (found - exact).abs() < 0.03 + exact.abs() / 50.0;
    assert_eq!(
        found.iter().zip(exact).position(|it| !is_close(it)).map(|at| at / size),
        None,
        "a row of {what}"
    );
    Ok(())
}

/// With `offsets`, the queries and the keys are packed sequences.
fn both_passes(
    rig: &Rig,
    [m, n, size]: [usize; 3],
    options: Options,
    offsets: Option<[&[i32]; 2]>,
) -> Result<()> {
    let shapes =
        [[1, HEADS, m, size], [1, SHARED, n, size], [1, SHARED, n, size], [1, HEADS, m, size]];
    let host =
        [0, 1, 2, 3].map(|which| normal::<bf16>(which as u64, shapes[which].iter().product()));
    let tensor = |which: usize| rig.device.tensor(shapes[which], &host[which]);
    let [q, k, v, d_out] = [tensor(0)?, tensor(1)?, tensor(2)?, tensor(3)?];
    let [mut d_q, mut d_k, mut d_v, mut out] = [tensor(0)?, tensor(1)?, tensor(2)?, tensor(3)?];
    let ends = offsets.into_iter().flatten().map(|ends| rig.device.tensor([ends.len()], ends));
    let (ends, mut lse) =
        (ends.collect::<warptile::Result<Vec<_>>>()?, rig.device.zeros([1, HEADS, m])?);
    let attention = || {
        let attention = options.apply(Attention::new(&q, &k, &v));
        if let [queries, keys] = &ends[..] { attention.packed(queries, keys) } else { attention }
    };
    attention().run_with_lse(&mut out, &mut lse)?;
    attention().backward([&mut d_q, &mut d_k, &mut d_v], (&out, &lse), &d_out)?;

    let sequences = offsets.map_or(vec![[0..m, 0..n]], |both| {
        (1..both[0].len())
            .map(|at| both.map(|ends| ends[at - 1] as usize..ends[at] as usize))
            .collect()
    });
    let exact = reference(host.each_ref().map(Vec::as_slice), size, &sequences, options);
    let mut sums = lse.to_vec()?.into_iter().zip(&exact[1]);
    assert_eq!(
        sums.find(|(found, exact)| !(found == *exact || (found - *exact).abs() < 1e-3)),
        None
    );
    for (found, which, name) in
        [(&out, 0, "out"), (&d_q, 2, "d_q"), (&d_k, 3, "d_k"), (&d_v, 4, "d_v")]
    {
        assert_rows_near(found, &exact[which], name)?;
    }
    Ok(())
}

/// Fills a cache of NaN with a padded prompt, and then decodes from one graph. With a `page_size`, the
/// cache is paged.
fn serves(rig: &Rig, size: usize, page_size: Option<usize>, options: Options) -> Result<()> {
    const PROMPTS: [usize; 3] = [255, 0, 17];
    const LONGEST: usize = 288;
    let (device, batch, padded) = (&rig.device, PROMPTS.len(), PROMPTS[0]);
    let pages = page_size.map_or(1, |tokens| LONGEST / tokens);
    let empty = || {
        rig.tensor(&[batch * pages, LONGEST / pages, SHARED, size], |_| bf16::NAN)?
            .permute([0, 2, 1, 3])
    };
    let mut lengths = device.tensor([batch], &PROMPTS.map(|it| it as i32))?;
    let table = rig.tensor(&[batch, pages], |at| ((at * 7 + 1) % (batch * pages)) as i32)?;
    let mut cache = match page_size {
        Some(_) => KvCache::paged(&empty()?, &empty()?, &table, &lengths)?,
        None => KvCache::new(&empty()?, &empty()?, &lengths)?,
    };
    // Each sequence's tokens end together, so its first one is at `padded - prompt`.
    let total = padded + 2;
    let host = [HEADS, SHARED, SHARED]
        .map(|heads| normal::<bf16>(heads as u64, 2 * batch * heads * total * size));
    let [q, k, v] =
        [0, 1, 2].map(|which| host[which].chunks(host[which].len() / 2).nth(which / 2).unwrap());
    let tokens = |all: &[bf16], range: Range<usize>| {
        Vec::from_iter(
            all.chunks(total * size)
                .flat_map(|head| &head[range.start * size..range.end * size])
                .copied(),
        )
    };
    let exact = |queries: Range<usize>| {
        let each = PROMPTS.iter().enumerate().flat_map(|(entry, prompt)| {
            let (own, count) = (tokens(q, queries.clone()), queries.len());
            let [q, k, v] =
                [&own[..], k, v].map(|all| all.chunks(all.len() / batch).nth(entry).unwrap());
            let [out, ..] =
                reference([q, k, v, q], size, &[[0..count, padded - prompt..queries.end]], options);
            out
        });
        Vec::from_iter(each)
    };
    let upload = |all, heads, range: Range<usize>| {
        device.tensor([batch, heads, range.len(), size], &tokens(all, range))
    };

    cache.append(&upload(k, SHARED, 0..padded)?, &upload(v, SHARED, 0..padded)?, Order::SERIAL)?;
    let (queries, mut out) =
        (upload(q, HEADS, padded - 20..padded)?, device.zeros([batch, HEADS, 20, size])?);
    options.apply(Attention::cached(&queries, &cache)).run(&mut out)?;
    assert_rows_near(&out, &exact(padded - 20..padded), "the prompt")?;

    let decoder = DecodeAttention::new(device, [batch, HEADS, size], LONGEST)?;
    let decoder = options.window.into_iter().fold(decoder, DecodeAttention::window);
    let mut decoder = options.cap.into_iter().fold(decoder, DecodeAttention::soft_cap);
    let (mut new, mut out) = (
        [upload(q, HEADS, 0..1)?, upload(k, SHARED, 0..1)?, upload(v, SHARED, 0..1)?],
        device.zeros([batch, HEADS, size])?,
    );
    let graph = device.try_capture(|| {
        cache.append(&new[1], &new[2], Order::SERIAL)?;
        decoder.run_cached(&mut out, &new[0].select(2, 0)?, &cache, Order::SERIAL)
    })?;
    for token in padded..total {
        lengths.copy_from(&PROMPTS.map(|prompt| (prompt + token + 1 - padded) as i32))?;
        for (tensor, all) in new.iter_mut().zip([q, k, v]) {
            tensor.copy_from(&tokens(all, token..token + 1))?;
        }
        graph.launch(device)?;
        assert_rows_near(&out, &exact(token..token + 1), "a new token")?;
    }
    // What the last step left in the parts must not come back.
    lengths.copy_from(&[0, -5, 0])?;
    graph.launch(device)?;
    assert!(out.to_vec()?.iter().all(|value| *value == bf16::ZERO));
    Ok(())
}

pub(super) fn cases() -> Vec<Case> {
    const PACKED: Option<[&[i32]; 2]> =
        Some([&[0, 5, 5, 140, 150, 160], &[0, 9, 20, 300, 304, 304]]);
    let plain = Options::default();
    vec![
        case("masks::plain", move |rig| both_passes(rig, [70, 150, 64], plain, None)),
        case("masks::causal", |rig| both_passes(rig, [200, 170, 80], CAUSAL, None)),
        case("masks::wide_heads", |rig| both_passes(rig, [40, 70, 256], CAUSAL, None)),
        case("masks::windowed", |rig| both_passes(rig, [300, 420, 16], WINDOWED, None)),
        case("masks::packed", move |rig| both_passes(rig, [165, 310, 24], plain, PACKED)),
        case("masks::packed_windowed", |rig| both_passes(rig, [165, 310, 24], WINDOWED, PACKED)),
        case("masks::cache", |rig| serves(rig, 64, None, CAUSAL)),
        case("masks::cache::small_heads", |rig| serves(rig, 24, None, WINDOWED)),
        case("masks::paged", |rig| {
            serves(rig, 128, Some(12), Options { window: Some(100), ..WINDOWED })
        }),
        case("masks::paged::small_heads", |rig| serves(rig, 16, Some(16), CAUSAL)),
    ]
}
