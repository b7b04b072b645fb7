//! One token's step through one decoder layer, shaped as in Llama 3.

use warptile::prelude::*;
use warptile_kernels::{DecodeAttention, Matvec, Order, Result};

const EPSILON: f32 = 1e-5;
const ROPE_BASE: f64 = 500_000.0;

/// A layer's sizes.
#[derive(Clone, Copy)]
pub struct Shape {
    /// The heads of queries, and those of keys and values.
    pub heads: [usize; 2],
    /// The width of each head.
    pub head_size: usize,
    /// The width of the feed-forward part.
    pub inner: usize,
    /// The tokens that the new one sees, with itself.
    pub context: usize,
}

/// Those of Llama-3-8B.
pub const LLAMA_3_8B: Shape =
    Shape { heads: [32, 8], head_size: 128, inner: 14_336, context: 4096 };

/// Sizes that the interpreter gets through quickly.
pub const SMALL: Shape = Shape { heads: [4, 2], head_size: 16, inner: 96, context: 200 };

/// Number `at` of tensor `seed`, from -1 to 1. It is a hash, so that another program can make the same.
pub fn noise(seed: u32, at: u32) -> f32 {
    let mixed = [15, 13].into_iter().fold(at.wrapping_add(seed << 28), |bits, shift| {
        (bits ^ bits >> shift).wrapping_mul(0x2c1b_3c6d)
    });
    (mixed >> 24) as f32 / 128.0 - 1.0
}

/// A layer with made-up weights, its cache, and the memory of one step.
pub struct Layer {
    shape: Shape,
    /// The token's state before the step.
    pub input: Tensor<bf16>,
    /// Its state after it.
    pub output: Tensor<bf16>,
    /// The two norms, and the projections: to the heads, out, up and down.
    pub weights: [Tensor<bf16>; 6],
    /// The keys and the values, by token.
    pub cache: [Tensor<bf16>; 2],
    /// The new token's cosines and sines.
    pub cos_sin: Tensor<f32>,
    attention: DecodeAttention,
    scratch: [Tensor<bf16>; 4],
}

impl Layer {
    /// Fills a layer with [`noise`], which is scaled by powers of two so that it is exact in `bf16`.
    pub fn new(device: &Device, shape: Shape) -> Result<Layer> {
        let Shape { heads: [heads, shared], head_size, inner, context } = shape;
        let (width, narrow) = (heads * head_size, shared * head_size);
        let filled = |seed, sizes: &[usize], scale: f32| {
            let count = sizes.iter().product::<usize>() as u32;
            let values = (0..count)
                .map(|at| bf16::from_bits(((noise(seed, at) * scale).to_bits() >> 16) as u16));
            device.tensor(sizes, &values.collect::<Vec<_>>())
        };
        let projection = |seed, rows, columns: usize| {
            filled(seed, &[rows, columns], 2.0 / (1 << (columns.ilog2() / 2)) as f32)
        };
        let angle = |pair: usize| {
            (context - 1) as f64 * ROPE_BASE.powf(-2.0 * pair as f64 / head_size as f64)
        };
        let cos_sin = [f64::cos, f64::sin].map(|part| {
            (0..head_size / 2).map(|pair| part(angle(pair)) as f32).collect::<Vec<_>>()
        });
        let zeros = |length| device.zeros([length]);
        Ok(Layer {
            shape,
            input: filled(0, &[width], 1.0)?,
            output: zeros(width)?,
            weights: [
                filled(1, &[width], 2.0)?,
                filled(2, &[width], 2.0)?,
                projection(3, width + 2 * narrow, width)?,
                projection(5, width, width)?,
                projection(6, 2 * inner, width)?,
                projection(7, width, inner)?,
            ],
            cache: [
                filled(8, &[context, shared, head_size], 4.0)?,
                filled(9, &[context, shared, head_size], 4.0)?,
            ],
            cos_sin: device.tensor([2, head_size / 2], &cos_sin.concat())?,
            attention: DecodeAttention::new(device, [1, heads, head_size], context)?,
            scratch: [zeros(width)?, zeros(width)?, zeros(width)?, zeros(inner)?],
        })
    }

    /// Queues the step's six kernels. It writes the token's key and value to the cache's last row.
    pub fn step(&mut self, overlaps: bool) -> Result<()> {
        // SAFETY: No kernel writes the weights, or the cache but for its last row.
        let order = if overlaps { unsafe { Order::overlapped() } } else { Order::SERIAL };
        let Shape { heads: [heads, shared], head_size, context, .. } = self.shape;
        let [first_norm, second_norm, to_heads, out, up, down] = &self.weights;
        let [queries, attended, middle, gated] = &mut self.scratch;
        let as_heads = |vector: &Tensor<bf16>| vector.reshape([1, heads, head_size]);
        let newest =
            |which: usize| self.cache[which].slice(0, context - 1..)?.reshape([shared * head_size]);
        let by_head = |which: usize| {
            self.cache[which].reshape([1, context, shared, head_size])?.permute([0, 2, 1, 3])
        };

        let token = [&mut *queries, &mut newest(0)?, &mut newest(1)?];
        let product = Matvec::new(to_heads, &self.input).normalised(first_norm, EPSILON);
        product.run_heads(token, &self.cos_sin, order)?;
        let inputs = [&as_heads(queries)?, &by_head(0)?, &by_head(1)?];
        self.attention.run(&mut as_heads(attended)?, inputs, order)?;
        Matvec::new(out, attended).run(middle, Some(&self.input), order)?;

        Matvec::new(up, middle).normalised(second_norm, EPSILON).run_gated(gated, order)?;
        Matvec::new(down, gated).run(&mut self.output, Some(middle), order)
    }
}
