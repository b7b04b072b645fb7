//! A Llama model, and the graph of one step through it.

use miette::Result;
use warptile::prelude::*;
use warptile::{Backend, Graph};
use warptile_kernels::{
    self as kernels, Attention, DecodeAttention, Gemm, KvCache, Norm, Order, Sampler,
};

use super::config::Config;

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
    pub graph: Graph,
    tokens: Tensor<i32>,
    positions: Tensor<i32>,
}

impl Model {
    /// Loads it, with a cache for `batch` sequences of up to `longest` tokens. `joined` gives the elements
    /// of the tensors that have these names and shapes, one after another.
    pub fn load(
        device: &Device,
        config: &Config,
        [batch, longest]: [usize; 2],
        joined: impl Fn(&[(String, Vec<usize>)]) -> Result<Tensor<bf16>>,
    ) -> Result<Model> {
        let ([heads, shared, size], width, inner) =
            (config.heads(), config.hidden_size, config.intermediate_size);
        let vector = |name: &str| joined(&[(format!("{name}.weight"), vec![width])]);
        let matrix = |prefix: &str, parts: &[(&str, usize)], columns: usize| {
            let part =
                |(name, rows): &(&str, _)| (format!("{prefix}{name}.weight"), vec![*rows, columns]);
            let (values, rows) = (
                joined(&Vec::from_iter(parts.iter().map(part)))?,
                parts.iter().map(|part| part.1).sum(),
            );
            Result::<_>::Ok(values.reshape([rows, columns])?.transpose()?)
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
        let can_overlap = device
            .backend()?
            .is_none_or(|it| it.backend == Backend::Native && it.arch.number() >= 90);
        // SAFETY: No kernel writes the weights.
        let order = if can_overlap { unsafe { Order::overlapped() } } else { Order::SERIAL };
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
            kernels::embedding(&mut state, &self.embeddings, &tokens, order)?;
            let after: Vec<_> = self
                .layers
                .iter()
                .map(|it| &it.norms[0])
                .chain([&self.last_norm])
                .cloned()
                .collect();
            kernels::rms_norm(&mut normed, &state, &after[0], self.epsilon, order)?;
            for (layer, next_norm) in self.layers.iter_mut().zip(&after[1..]) {
                Gemm::new(&normed, &layer.to_heads).order(order).run(&mut projected)?;
                kernels::rope_at(&mut rotated, &self.cos_sin, &positions, order)?;
                layer.cache.append(&k, &v, order)?;
                match count {
                    1 => decoder.run_cached(
                        &mut out.select(2, 0)?,
                        &q.select(2, 0)?,
                        &layer.cache,
                        order,
                    )?,
                    _ => Attention::cached(&q, &layer.cache).causal(true).run(&mut out)?,
                }
                Gemm::new(&attended, &layer.from_heads).order(order).run(&mut update)?;
                Norm::rms(&layer.norms[1], self.epsilon).run_with_residual(
                    &mut normed,
                    &mut state,
                    &update,
                    order,
                )?;
                Gemm::new(&normed, &layer.gate_and_up).order(order).run(&mut raised)?;
                kernels::swiglu(
                    &mut gated,
                    &raised.slice(1, ..inner)?,
                    &raised.slice(1, inner..)?,
                    order,
                )?;
                Gemm::new(&gated, &layer.down).order(order).run(&mut update)?;
                Norm::rms(next_norm, self.epsilon).run_with_residual(
                    &mut normed,
                    &mut state,
                    &update,
                    order,
                )?;
            }
            let newest = normed.reshape([batch, count, width])?.select(1, count - 1)?;
            Gemm::new(&newest, &self.to_logits).order(order).run(&mut self.logits)?;
            sampler.run(&mut self.chosen, &self.logits, &self.seeds, order)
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
