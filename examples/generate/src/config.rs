//! A model's shape, as `config.json` gives it.

use miette::{Result, bail};
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
pub struct Config {
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_hidden_layers: usize,
    pub num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    pub vocab_size: usize,
    pub max_position_embeddings: usize,
    pub rms_norm_eps: f32,
    #[serde(default)]
    pub tie_word_embeddings: bool,
    rope_theta: Option<f64>,
    rope_scaling: Option<Rope>,
    rope_parameters: Option<Rope>,
    #[serde(default)]
    eos_token_id: Value,
}

#[derive(Deserialize)]
struct Rope {
    #[serde(alias = "type")]
    rope_type: String,
    rope_theta: Option<f64>,
    factor: Option<f64>,
    low_freq_factor: Option<f64>,
    high_freq_factor: Option<f64>,
    original_max_position_embeddings: Option<f64>,
}

impl Config {
    /// The heads of queries, those of keys and values, and the size of each.
    pub fn heads(&self) -> [usize; 3] {
        let heads = self.num_attention_heads;
        [
            heads,
            self.num_key_value_heads.unwrap_or(heads),
            self.head_dim.unwrap_or(self.hidden_size / heads.max(1)),
        ]
    }

    pub fn ends_text(&self, token: u32) -> bool {
        self.eos_token_id == token
            || self.eos_token_id.as_array().is_some_and(|all| all.contains(&token.into()))
    }

    /// The angle by which each pair of a head turns from one position to the next.
    pub fn frequencies(&self) -> Result<Vec<f64>> {
        let (rope, [.., size]) =
            (self.rope_scaling.as_ref().or(self.rope_parameters.as_ref()), self.heads());
        let base = rope.and_then(|it| it.rope_theta).or(self.rope_theta).unwrap_or(10_000.0);
        let plain = (0..size / 2).map(|pair| base.powf(-2.0 * pair as f64 / size as f64));
        let Some(rope) = rope.filter(|it| it.rope_type != "default") else {
            return Ok(plain.collect());
        };
        let numbers = [
            rope.factor,
            rope.low_freq_factor,
            rope.high_freq_factor,
            rope.original_max_position_embeddings,
        ];
        let ("llama3", [Some(factor), Some(low), Some(high), Some(context)]) =
            (&*rope.rope_type, numbers)
        else {
            bail!(
                "its RoPE scaling `{}` is not supported: only a whole `llama3` is",
                rope.rope_type
            );
        };
        // Pairs that turn only a few times over the original context are slowed down.
        let kept = |frequency: f64| {
            ((context * frequency / std::f64::consts::TAU - low) / (high - low)).clamp(0.0, 1.0)
        };
        Ok(plain.map(|it| it * (kept(it) + (1.0 - kept(it)) / factor)).collect())
    }
}
