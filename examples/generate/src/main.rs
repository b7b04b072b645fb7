//! Generates text from a Llama-architecture checkpoint.

mod checkpoint;
mod config;
mod model;

use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use clap::Parser;
use miette::{IntoDiagnostic, Result, WrapErr, ensure, miette};
use warptile::Device;
use warptile_kernels::Sampler;

use crate::checkpoint::Checkpoint;
use crate::model::Model;

/// The most tokens of each prompt that one step takes.
const CHUNK: usize = 32;

/// Generates text from a Llama-architecture checkpoint.
#[derive(Parser)]
struct Args {
    /// A folder, or a Hugging Face name such as HuggingFaceTB/SmolLM2-135M-Instruct.
    model: String,
    /// The texts to continue, as one batch.
    #[arg(required = true)]
    prompts: Vec<String>,
    /// The most new tokens for each prompt.
    #[arg(long, short = 'n', default_value_t = 64)]
    tokens: usize,
    /// With 0, the likeliest token is always taken.
    #[arg(long, default_value_t = 0.0)]
    temperature: f32,
    /// Draws only from this many of the likeliest tokens.
    #[arg(long)]
    top_k: Option<u32>,
    /// Draws only from the likeliest tokens that have this probability together.
    #[arg(long)]
    top_p: Option<f32>,
    /// The same seed gives the same text.
    #[arg(long, default_value_t = 0)]
    seed: u32,
    /// Also writes a line of JSON for each step, with each text's tokens and the logits that follow them.
    #[arg(long, value_name = "FILE")]
    logits: Option<PathBuf>,
}

fn main() -> std::process::ExitCode {
    let Err(error) = generate(&Args::parse()) else { return std::process::ExitCode::SUCCESS };
    eprintln!("error: {}", Vec::from_iter(error.chain().map(ToString::to_string)).join(": "));
    error.help().inspect(|help| eprintln!("help: {help}"));
    std::process::ExitCode::FAILURE
}

fn generate(args: &Args) -> Result<()> {
    let unusable = || format!("cannot use the checkpoint `{}`", args.model);
    let checkpoint = Checkpoint::open(&args.model).wrap_err_with(unusable)?;
    let Checkpoint { config, tokenizer, .. } = &checkpoint;
    let encode = |prompt: &String| {
        Ok(tokenizer.encode(&**prompt, true).map_err(|it| miette!(it))?.get_ids().to_vec())
    };
    let mut texts = args.prompts.iter().map(encode).collect::<Result<Vec<_>>>()?;
    let starts = Vec::from_iter(texts.iter().map(Vec::len));
    ensure!(!starts.contains(&0), "a prompt has no tokens");
    let (longest, most) =
        (starts.iter().copied().max().unwrap_or(0), config.max_position_embeddings);
    let needed = longest.saturating_add(args.tokens);
    ensure!(
        needed <= most,
        "the text would have {needed} tokens, and the model takes {most}: lower `--tokens`"
    );

    let (device, chunk) = (Device::best()?, longest.next_power_of_two().min(CHUNK));
    let sampler = Sampler { temperature: args.temperature, top_k: args.top_k, top_p: args.top_p };
    let model = Model::load(&device, config, [texts.len(), needed], |parts| {
        checkpoint.joined(&device, parts)
    });
    let mut model = model.wrap_err_with(unusable)?;
    let (mut prefill, mut decode) = (model.capture(chunk, sampler)?, model.capture(1, sampler)?);
    let mut log = args.logits.as_ref().map(std::fs::File::create).transpose().into_diagnostic()?;

    // Each draw has a seed of its own.
    let mut seeds = u64::from(args.seed) << 32..;
    let mut run = |model: &mut Model, step: &mut _, texts: &[Vec<u32>], held_back: usize| {
        let ends = Vec::from_iter(texts.iter().map(|text| text.len() as i32 - held_back as i32));
        model.run(step, texts, &ends, &Vec::from_iter(seeds.by_ref().take(texts.len())))
    };
    let (started, mut chosen) = (Instant::now(), Vec::new());
    for held_back in (0..longest).step_by(chunk).rev() {
        chosen = run(&mut model, &mut prefill, &texts, held_back)?;
    }

    let (mut stream, mut stdout) = (tokenizer.decode_stream(true), std::io::stdout().lock());
    let mut show = |token: u32| {
        let piece = stream.step(token).map_err(|it| miette!(it))?.unwrap_or_default();
        stdout.write_all(piece.as_bytes()).and_then(|()| stdout.flush()).into_diagnostic()
    };
    texts[0].iter().try_for_each(|token| show(*token))?;
    // A text that has ended stays in the batch, and what follows its end is dropped.
    let mut ends = vec![None; texts.len()];
    for made in 1..=args.tokens {
        if let Some(log) = &mut log {
            writeln!(
                log,
                "{}",
                serde_json::json!({"texts": texts, "logits": model.logits.to_vec()?})
            )
            .into_diagnostic()?;
        }
        for ((text, end), token) in texts.iter_mut().zip(&mut ends).zip(&chosen) {
            *end = end.or(config.ends_text(*token as u32).then_some(text.len()));
            text.push(*token as u32);
        }
        if ends[0].is_none() {
            show(chosen[0] as u32)?;
        }
        if made == args.tokens || !ends.contains(&None) {
            break;
        }
        chosen = run(&mut model, &mut decode, &texts, 0)?;
    }
    for (text, end) in texts.iter().zip(ends).skip(1) {
        let text =
            tokenizer.decode(&text[..end.unwrap_or(text.len())], true).map_err(|it| miette!(it))?;
        write!(stdout, "\n\n{text}").into_diagnostic()?;
    }
    writeln!(stdout).into_diagnostic()?;
    eprintln!("{} steps in {:.2?} on {device}", texts[0].len() - starts[0], started.elapsed());
    Ok(())
}
