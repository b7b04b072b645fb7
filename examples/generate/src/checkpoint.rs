//! A checkpoint's files, from a folder or from the Hugging Face Hub.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use hf_hub::HFClientSync;
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use indicatif::{ProgressBar, ProgressStyle};
use miette::{IntoDiagnostic, Result, WrapErr, bail, ensure, miette};
use safetensors::{Dtype, SafeTensors};
use serde_json::Value;
use tokenizers::Tokenizer;
use warptile::{Device, Tensor, bf16, f16};

use crate::config::Config;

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

    /// The elements of the tensors that have these names and shapes, one after another.
    pub fn joined(&self, device: &Device, parts: &[(String, Vec<usize>)]) -> Result<Tensor<bf16>> {
        let each = parts.iter().map(|(name, shape)| self.weights(name, shape));
        let values = each.collect::<Result<Vec<_>>>()?.concat();
        Ok(device.tensor([values.len()], &values)?)
    }

    fn weights(&self, name: &str, shape: &[usize]) -> Result<Vec<bf16>> {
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
    let name = model.split_once('/').filter(|(_, name)| !name.contains('/'));
    let Some((owner, name)) = name.filter(|_| folder.is_relative() && !model.starts_with('.'))
    else {
        bail!("it is neither a folder nor a Hugging Face name such as OWNER/MODEL");
    };
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}");
    let bar = ProgressBar::no_length().with_style(style.into_diagnostic()?);
    let bar = Download(bar.with_message(file.to_owned()));
    let repository = HFClientSync::new().into_diagnostic()?.model(owner, name);
    let request = || repository.download_file().filename(file);
    let cached = request().local_files_only(true).send();
    cached.or_else(|_| request().progress(bar).send()).into_diagnostic()
}

struct Download(ProgressBar);

impl ProgressHandler for Download {
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else { return };
        match event {
            DownloadEvent::Start { total_bytes, .. } => self.0.set_length(*total_bytes),
            DownloadEvent::Progress { files } => {
                files.iter().for_each(|file| self.0.set_position(file.bytes_completed));
            }
            DownloadEvent::AggregateProgress { bytes_completed, .. } => {
                self.0.set_position(*bytes_completed);
            }
            DownloadEvent::Complete => self.0.finish_and_clear(),
        }
    }
}
