//! The program on a tiny checkpoint that is made here, against a plain loop.

use std::collections::HashMap;
use std::fs;
use std::process::Command;

use safetensors::tensor::{Dtype, TensorView};
use serde_json::{Value, json};
use tempfile::TempDir;

const WORDS: usize = 50;
const WIDTH: usize = 32;
const INNER: usize = 40;
const HEAD: usize = 8;
const LAYERS: usize = 2;

type Weights = HashMap<String, (Vec<usize>, Vec<f32>)>;

fn config() -> Value {
    json!({"model_type": "llama", "hidden_size": WIDTH, "intermediate_size": INNER, "num_hidden_layers": LAYERS,
        "num_attention_heads": WIDTH / HEAD, "num_key_value_heads": 2, "vocab_size": WORDS,
        "max_position_embeddings": 64, "rms_norm_eps": 1e-5, "rope_theta": 100.0})
}

/// Its words are the numbers of their tokens.
fn checkpoint() -> (TempDir, Weights) {
    let outer = [
        ("model.embed_tokens", vec![WORDS, WIDTH]),
        ("lm_head", vec![WORDS, WIDTH]),
        ("model.norm", vec![WIDTH]),
    ];
    let in_layer = [
        ("input_layernorm", vec![WIDTH]),
        ("post_attention_layernorm", vec![WIDTH]),
        ("self_attn.q_proj", vec![WIDTH, WIDTH]),
        ("self_attn.k_proj", vec![2 * HEAD, WIDTH]),
        ("self_attn.v_proj", vec![2 * HEAD, WIDTH]),
        ("self_attn.o_proj", vec![WIDTH, WIDTH]),
        ("mlp.gate_proj", vec![INNER, WIDTH]),
        ("mlp.up_proj", vec![INNER, WIDTH]),
        ("mlp.down_proj", vec![WIDTH, INNER]),
    ];
    let layers = (0..LAYERS).flat_map(|layer| {
        in_layer.clone().map(|(name, shape)| (format!("model.layers.{layer}.{name}"), shape))
    });
    let mut rng = fastrand::Rng::with_seed(1);
    let filled =
        layers.chain(outer.map(|(name, shape)| (name.into(), shape))).map(|(name, shape)| {
            let middle = if shape.len() == 1 { 1.0 } else { 0.0 };
            let values = (0..shape.iter().product())
                .map(|_: usize| middle + f32::from(rng.i8(-40..=40)) / 128.0)
                .collect();
            (format!("{name}.weight"), (shape, values))
        });
    let (folder, weights): (_, Weights) = (tempfile::tempdir().unwrap(), filled.collect());

    let bytes = Vec::from_iter(
        weights
            .values()
            .map(|(_, values)| Vec::from_iter(values.iter().flat_map(|it| it.to_le_bytes()))),
    );
    let views = weights.iter().zip(&bytes).map(|((name, (shape, _)), bytes)| {
        (name, TensorView::new(Dtype::F32, shape.clone(), bytes).unwrap())
    });
    safetensors::serialize_to_file(views, None, &folder.path().join("model.safetensors")).unwrap();
    let vocabulary: HashMap<_, _> = (0..WORDS).map(|word| (word.to_string(), word)).collect();
    let tokenizer = json!({"version": "1.0", "pre_tokenizer": {"type": "Whitespace"}, "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "0"}});
    fs::write(folder.path().join("tokenizer.json"), tokenizer.to_string()).unwrap();
    fs::write(folder.path().join("config.json"), config().to_string()).unwrap();
    (folder, weights)
}

/// The logits that follow `tokens`.
fn reference(weights: &Weights, tokens: &[usize]) -> Vec<f32> {
    let of = |name: &str| &weights[&format!("{name}.weight")].1;
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    let project =
        |name: &str, x: &[f32]| Vec::from_iter(of(name).chunks(x.len()).map(|row| dot(row, x)));
    let norm = |name: &str, x: &[f32]| {
        Vec::from_iter(
            x.iter()
                .zip(of(name))
                .map(|(it, gain)| it * gain / (dot(x, x) / WIDTH as f32 + 1e-5).sqrt()),
        )
    };
    let add =
        |x: &mut [f32], update: Vec<f32>| x.iter_mut().zip(update).for_each(|(x, it)| *x += it);
    let (mut caches, mut x) = (vec![Vec::new(); LAYERS], Vec::new());
    for (position, token) in tokens.iter().enumerate() {
        let rope = |x: Vec<f32>| {
            Vec::from_iter((0..x.len()).map(|at| {
                let (sin, cos) = (position as f32
                    * 100f32.powf(-2.0 * (at % (HEAD / 2)) as f32 / HEAD as f32))
                .sin_cos();
                x[at] * cos
                    + sin * if at % HEAD < HEAD / 2 { -x[at + HEAD / 2] } else { x[at - HEAD / 2] }
            }))
        };
        x = of("model.embed_tokens")[token * WIDTH..][..WIDTH].to_vec();
        for (layer, cache) in caches.iter_mut().enumerate() {
            let name = |name: &str| format!("model.layers.{layer}.{name}");
            let [q, k, v] = ["q", "k", "v"].map(|it| {
                project(&name(&format!("self_attn.{it}_proj")), &norm(&name("input_layernorm"), &x))
            });
            cache.push((rope(k), v));
            let (q, mut attended) = (rope(q), Vec::new());
            for (head, query) in q.chunks(HEAD).enumerate() {
                let chances = Vec::from_iter(cache.iter().map(|(k, _)| {
                    (dot(query, &k[head / 2 * HEAD..]) / (HEAD as f32).sqrt()).exp()
                }));
                let sum = |at: usize| {
                    cache
                        .iter()
                        .zip(&chances)
                        .map(|((_, v), chance)| v[head / 2 * HEAD + at] * chance)
                        .sum::<f32>()
                };
                attended.extend((0..HEAD).map(|at| sum(at) / chances.iter().sum::<f32>()));
            }
            add(&mut x, project(&name("self_attn.o_proj"), &attended));
            let [gate, up] = ["mlp.gate_proj", "mlp.up_proj"]
                .map(|it| project(&name(it), &norm(&name("post_attention_layernorm"), &x)));
            let gated = Vec::from_iter(
                gate.iter().zip(up).map(|(gate, up)| gate / (1.0 + (-gate).exp()) * up),
            );
            add(&mut x, project(&name("mlp.down_proj"), &gated));
        }
    }
    project("lm_head", &norm("model.norm", &x))
}

/// What it prints, or its error.
fn generate(folder: &TempDir, args: &[&str]) -> Result<String, String> {
    let output = Command::new(env!("CARGO_BIN_EXE_generate"))
        .current_dir(folder)
        .arg(".")
        .args(args)
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn a_ragged_batch_matches_a_plain_loop() {
    let ((folder, weights), long) =
        (checkpoint(), Vec::from_iter((0..37).map(|at| (at * 7 % WORDS).to_string())).join(" "));
    let printed = generate(&folder, &["3 1 4", &long, "9", "-n", "3", "--logits", "log"]).unwrap();
    let texts: Vec<Vec<usize>> = printed
        .split("\n\n")
        .map(|text| text.split_whitespace().map(|it| it.parse().unwrap()).collect())
        .collect();
    assert_eq!(Vec::from_iter(texts.iter().map(Vec::len)), [6, 40, 4]);
    let log = fs::read_to_string(folder.path().join("log")).unwrap();
    assert_eq!(log.lines().count(), 3);
    for (step, line) in log.lines().enumerate() {
        let logits: Vec<f32> =
            serde_json::from_value(serde_json::from_str::<Value>(line).unwrap()["logits"].take())
                .unwrap();
        for (text, found) in texts.iter().zip(logits.chunks(WORDS)) {
            let (known, rest) = text.split_at(text.len() - 3 + step);
            assert!(
                found
                    .iter()
                    .zip(reference(&weights, known))
                    .all(|(found, exact)| (found - exact).abs() < 0.06)
            );
            assert!(found.iter().all(|logit| *logit <= found[rest[0]]));
        }
    }
}

#[test]
fn a_seed_decides_the_text() {
    let (folder, _) = checkpoint();
    let draw = |seed| {
        generate(&folder, &["3", "-n", "6", "--temperature", "1", "--top-p", "0.9", "--seed", seed])
            .unwrap()
    };
    assert_eq!(draw("1"), draw("1"));
    assert_ne!(draw("1"), draw("2"));
}

#[test]
fn a_bad_checkpoint_is_named() {
    let (folder, _) = checkpoint();
    let refuses = |words: &str| {
        let error = generate(&folder, &["3", "-n", "1"]).unwrap_err();
        assert!(error.contains(words), "{error}");
    };
    for (key, value, words) in [
        ("model_type", json!("gpt2"), "its `model_type` is \"gpt2\""),
        ("rope_scaling", json!({"type": "yarn"}), "RoPE scaling `yarn` is not supported"),
        ("intermediate_size", json!(41), "has shape [40, 32], where config.json gives [41, 32]"),
        ("num_hidden_layers", json!(3), "no `model.layers.2.input_layernorm.weight`"),
    ] {
        let mut changed = config();
        changed[key] = value;
        fs::write(folder.path().join("config.json"), changed.to_string()).unwrap();
        refuses(words);
    }
    let path = folder.path().join("model.safetensors");
    fs::File::options().write(true).open(&path).unwrap().set_len(5000).unwrap();
    refuses("model.safetensors is cut short");
    fs::remove_file(path).unwrap();
    refuses("could not get model.safetensors: the folder has no such file");
}
