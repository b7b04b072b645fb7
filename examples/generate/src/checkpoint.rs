//! A checkpoint's files, from a folder or from the Hugging Face Hub.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use hf_hub::api::sync::ApiBuilder;
use miette::{IntoDiagnostic, Result, WrapErr, bail, ensure, miette};
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;
use serde_json::Value;
use tokenizers::Tokenizer;
use warptile::{bf16, f16};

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

pub struct Checkpoint {
    pub config: Config,
    pub tokenizer: Tokenizer,
    shards: Vec<Vec<u8>>,
}

impl Checkpoint {
    pub fn open(model: &str) -> Result<Checkpoint> {
        let locate =
            |file: &str| locate(model, file).wrap_err_with(|| format!("could not get {file}"));
        let read = |path: PathBuf| {
            std::fs::read(&path)
                .into_diagnostic()
                .wrap_err_with(|| format!("could not read {}", path.display()))
        };
        let json = |path| serde_json::from_slice::<Value>(&read(path)?).into_diagnostic();

        let config = json(locate("config.json")?).wrap_err("config.json is not usable")?;
        ensure!(
            config["model_type"] == "llama",
            "its `model_type` is {}, and only \"llama\" is supported",
            config["model_type"]
        );
        for (key, usual) in [
            ("hidden_act", Value::from("silu")),
            ("attention_bias", false.into()),
            ("mlp_bias", false.into()),
        ] {
            ensure!(
                config[key].is_null() || config[key] == usual,
                "its `{key}` is {}, and only {usual} is supported",
                config[key]
            );
        }
        let config = serde_json::from_value(config)
            .into_diagnostic()
            .wrap_err("config.json is not usable")?;
        let tokenizer = Tokenizer::from_bytes(read(locate("tokenizer.json")?)?);
        let tokenizer =
            tokenizer.map_err(|error| miette!("tokenizer.json is not usable: {error}"))?;

        let mut files = BTreeSet::from(["model.safetensors".to_owned()]);
        if let (Err(_), Ok(index)) =
            (locate("model.safetensors"), locate("model.safetensors.index.json"))
        {
            let places = serde_json::from_value::<HashMap<String, String>>(
                json(index)?["weight_map"].take(),
            );
            files = places
                .into_diagnostic()
                .wrap_err("the index of the weights is not usable")?
                .into_values()
                .collect();
        }
        let shards = files.iter().map(|file| {
            let bytes = read(locate(file)?)?;
            SafeTensors::deserialize(&bytes).map_err(|error| {
                miette!("{file} is cut short or damaged, so get it again: {error}")
            })?;
            Ok(bytes)
        });
        Ok(Checkpoint { config, tokenizer, shards: shards.collect::<Result<_>>()? })
    }

    /// The elements of the tensor `name`, which must have `shape`.
    pub fn weights(&self, name: &str, shape: &[usize]) -> Result<Vec<bf16>> {
        let found = self
            .shards
            .iter()
            .find_map(|bytes| SafeTensors::deserialize(bytes).ok()?.tensor(name).ok());
        let Some(tensor) = found else { bail!("its weights have no `{name}`") };
        ensure!(
            tensor.shape() == shape,
            "`{name}` has shape {:?}, where config.json gives {shape:?}",
            tensor.shape()
        );
        let (pairs, fours) =
            (tensor.data().as_chunks().0.iter(), tensor.data().as_chunks().0.iter());
        Ok(match tensor.dtype() {
            Dtype::BF16 => pairs.map(|it| bf16::from_le_bytes(*it)).collect(),
            Dtype::F16 => {
                pairs.map(|it| bf16::from_f32(f16::from_le_bytes(*it).to_f32())).collect()
            }
            Dtype::F32 => fours.map(|it| bf16::from_f32(f32::from_le_bytes(*it))).collect(),
            other => bail!("`{name}` holds {other}, and only BF16, F16 and F32 are supported"),
        })
    }
}

/// A download shows its progress, and is kept in Hugging Face's usual cache.
fn locate(model: &str, file: &str) -> Result<PathBuf> {
    let (folder, path) = (Path::new(model), Path::new(model).join(file));
    if folder.is_dir() {
        ensure!(path.exists(), "the folder has no such file");
        return Ok(path);
    }
    let is_name = folder.is_relative() && !model.starts_with('.') && model.split('/').count() == 2;
    ensure!(is_name, "it is neither a folder nor a Hugging Face name such as OWNER/MODEL");
    let hub = ApiBuilder::from_env().with_progress(true).build().into_diagnostic()?;
    hub.model(model.to_owned()).get(file).into_diagnostic()
}
