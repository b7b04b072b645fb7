//! A Llama model, and the graph of one step through it.

use miette::Result;
use warptile::Graph;
use warptile::prelude::*;
use warptile_kernels::{
    self as kernels, Attention, DecodeAttention, KvCache, Norm, Order, Sampler,
};

use crate::checkpoint::Checkpoint;

const ORDER: Order = Order::SERIAL;

/// The projections are `[inputs, outputs]`. Those that share an input are joined.
struct Layer {
    norms: [Tensor<bf16>; 2],
    to_heads: Tensor<bf16>,
    from_heads: Tensor<bf16>,
    gate_and_up: Tensor<bf16>,
    down: Tensor<bf16>,
    cache: KvCache<bf16>,
}

pub struct Model {
    embeddings: Tensor<bf16>,
    layers: Vec<Layer>,
    last_norm: Tensor<bf16>,
    to_logits: Tensor<bf16>,
    cos_sin: Tensor<f32>,
    heads: [usize; 3],
    epsilon: f32,
    /// For each sequence: its tokens so far, its seed, and the last step's logits and choice.
    lengths: Tensor<i32>,
    seeds: Tensor<u64>,
    pub logits: Tensor<f32>,
    chosen: Tensor<i32>,
}

/// The graph that takes the same number of tokens for each sequence, and its inputs.
pub struct Step {
    graph: Graph,
    tokens: Tensor<i32>,
    positions: Tensor<i32>,
}

impl Model {
    /// Loads it, with a cache for `batch` sequences of up to `longest` tokens.
    pub fn load(
        device: &Device,
        checkpoint: &Checkpoint,
        batch: usize,
        longest: usize,
    ) -> Result<Model> {
        let config = &checkpoint.config;
        let ([heads, shared, size], width, inner) =
            (config.heads(), config.hidden_size, config.intermediate_size);
        let vector = |name: &str| {
            Result::<_>::Ok(
                device
                    .tensor([width], &checkpoint.weights(&format!("{name}.weight"), &[width])?)?,
            )
        };
        let matrix = |prefix: &str, parts: &[(&str, usize)], columns: usize| {
            let each = parts.iter().map(|(name, rows)| {
                checkpoint.weights(&format!("{prefix}{name}.weight"), &[*rows, columns])
            });
            let (values, rows) =
                (each.collect::<Result<Vec<_>>>()?.concat(), parts.iter().map(|part| part.1).sum());
            Result::<_>::Ok(device.tensor([rows, columns], &values)?.transpose()?)
        };
        let (lengths, empty) =
            (device.zeros([batch])?, || device.zeros([batch, shared, longest, size]));
        let layer = |number| {
            let [own, attention, mlp] =
                ["", "self_attn.", "mlp."].map(|part| format!("model.layers.{number}.{part}"));
            let to_heads =
                [("q_proj", heads * size), ("k_proj", shared * size), ("v_proj", shared * size)];
            Ok(Layer {
                norms: [
                    vector(&format!("{own}input_layernorm"))?,
                    vector(&format!("{own}post_attention_layernorm"))?,
                ],
                to_heads: matrix(&attention, &to_heads, width)?,
                from_heads: matrix(&attention, &[("o_proj", width)], heads * size)?,
                gate_and_up: matrix(&mlp, &[("gate_proj", inner), ("up_proj", inner)], width)?,
                down: matrix(&mlp, &[("down_proj", width)], inner)?,
                cache: KvCache::new(&empty()?, &empty()?, &lengths)?,
            })
        };
        let frequencies = &config.frequencies()?;
        let angles = |at: usize, part: fn(f64) -> f64| {
            frequencies.iter().map(move |it| part(it * at as f64) as f32)
        };
        let cos_sin = Vec::from_iter(
            (0..longest).flat_map(|at| angles(at, f64::cos).chain(angles(at, f64::sin))),
        );
        let embeddings = matrix("model.", &[("embed_tokens", config.vocab_size)], width)?;
        Ok(Model {
            layers: (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?,
            last_norm: vector("model.norm")?,
            embeddings: embeddings.transpose()?,
            to_logits: if config.tie_word_embeddings {
                embeddings
            } else {
                matrix("", &[("lm_head", config.vocab_size)], width)?
            },
            cos_sin: device.tensor([longest, 2, size / 2], &cos_sin)?,
            heads: [heads, shared, size],
            epsilon: config.rms_norm_eps,
            lengths,
            seeds: device.zeros([batch])?,
            logits: device.zeros([batch, config.vocab_size])?,
            chosen: device.zeros([batch])?,
        })
    }

    /// Compiles and records a step of `count` tokens for each sequence.
    pub fn capture(&mut self, count: usize, sampler: Sampler) -> Result<Step> {
        let (device, batch, [heads, shared, size]) =
            (self.lengths.device().clone(), self.lengths.len(), self.heads);
        let (rows, width) = (batch * count, self.last_norm.len());
        let inner = self.layers.first().map_or(0, |layer| layer.down.shape()[0]);
        let (tokens, positions, zeros) =
            (device.zeros([rows])?, device.zeros([rows])?, |columns| {
                device.zeros::<bf16>([rows, columns])
            });
        let [mut state, mut update, mut normed] = [zeros(width)?, zeros(width)?, zeros(width)?];
        let [mut projected, attended] = [zeros((heads + 2 * shared) * size)?, zeros(heads * size)?];
        let [mut raised, mut gated] = [zeros(2 * inner)?, zeros(inner)?];
        let mut decoder =
            DecodeAttention::new(&device, [batch, heads, size], self.cos_sin.shape()[0])?;

        let by_head = |all: &Tensor<bf16>| {
            all.reshape([batch, count, all.shape()[1] / size.max(1), size])?.permute([0, 2, 1, 3])
        };
        let (all, mut out) = (by_head(&projected)?, by_head(&attended)?);
        let [q, k, v] = [
            all.slice(1, ..heads)?,
            all.slice(1, heads..heads + shared)?,
            all.slice(1, heads + shared..)?,
        ];
        let mut rotated =
            projected.reshape([rows, heads + 2 * shared, size])?.slice(1, ..heads + shared)?;

        let graph = device.try_capture(|| {
            kernels::embedding(&mut state, &self.embeddings, &tokens, ORDER)?;
            let after: Vec<_> = self
                .layers
                .iter()
                .map(|it| &it.norms[0])
                .chain([&self.last_norm])
                .cloned()
                .collect();
            kernels::rms_norm(&mut normed, &state, &after[0], self.epsilon, ORDER)?;
            for (layer, next_norm) in self.layers.iter_mut().zip(&after[1..]) {
                kernels::gemm(&mut projected, &normed, &layer.to_heads)?;
                kernels::rope_at(&mut rotated, &self.cos_sin, &positions, ORDER)?;
                layer.cache.append(&k, &v, ORDER)?;
                match count {
                    1 => decoder.run_cached(
                        &mut out.select(2, 0)?,
                        &q.select(2, 0)?,
                        &layer.cache,
                        ORDER,
                    )?,
                    _ => Attention::cached(&q, &layer.cache).causal(true).run(&mut out)?,
                }
                kernels::gemm(&mut update, &attended, &layer.from_heads)?;
                Norm::rms(&layer.norms[1], self.epsilon).run_with_residual(
                    &mut normed,
                    &mut state,
                    &update,
                    ORDER,
                )?;
                kernels::gemm(&mut raised, &normed, &layer.gate_and_up)?;
                kernels::swiglu(
                    &mut gated,
                    &raised.slice(1, ..inner)?,
                    &raised.slice(1, inner..)?,
                    ORDER,
                )?;
                kernels::gemm(&mut update, &gated, &layer.down)?;
                Norm::rms(next_norm, self.epsilon).run_with_residual(
                    &mut normed,
                    &mut state,
                    &update,
                    ORDER,
                )?;
            }
            let newest = normed.reshape([batch, count, width])?.select(1, count - 1)?;
            kernels::gemm(&mut self.logits, &newest, &self.to_logits)?;
            sampler.run(&mut self.chosen, &self.logits, &self.seeds, ORDER)
        })?;
        Ok(Step { graph, tokens, positions })
    }

    /// Feeds each sequence the tokens up to its element of `ends`, and gives its next token. An end may
    /// be too small to fill the step, or negative: the step is then padded on the left.
    pub fn run(
        &mut self,
        step: &mut Step,
        texts: &[Vec<u32>],
        ends: &[i32],
        seeds: &[u64],
    ) -> Result<Vec<i32>> {
        let count = (step.tokens.len() / ends.len()) as i32;
        let places = || {
            texts
                .iter()
                .zip(ends)
                .flat_map(|(text, end)| (end - count..*end).map(move |at| (text, at)))
        };
        let tokens =
            places().map(|(text, at)| usize::try_from(at).map_or(-1, |at| text[at] as i32));
        step.tokens.copy_from(&Vec::from_iter(tokens))?;
        step.positions.copy_from(&Vec::from_iter(places().map(|(_, at)| at)))?;
        self.lengths.copy_from(ends)?;
        self.seeds.copy_from(seeds)?;
        step.graph.launch(self.lengths.device())?;
        Ok(self.chosen.to_vec()?)
    }
}
