//! A model's folder, as the Hugging Face hub lays it out.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::bert::{Bert, Config, Pooling};
use crate::tensors::Tensors;
use crate::tokenizer::Tokenizer;

const CONFIG_FILE: &str = "config.json";
const TOKENIZER_FILE: &str = "tokenizer.json";
const POOLING_FILE: &str = "1_Pooling/config.json";
pub const SETTINGS_FILES: [&str; 2] = [CONFIG_FILE, TOKENIZER_FILE];
pub const OPTIONAL_FILES: [&str; 1] = [POOLING_FILE];
pub const WEIGHTS_FILE: &str = "model.safetensors";

const MAX_SETTINGS_BYTES: u64 = 64 << 20;
const MAX_TOKENS: usize = 256;

pub(crate) struct Model {
    tokenizer: Tokenizer,
    bert: Bert,
}

impl Model {
    pub(crate) fn load(folder: &Path) -> Result<Self> {
        let (config, tokenizer, pooling) = read_settings(folder)?;
        let weights = open(folder, WEIGHTS_FILE)?;
        let bert = Tensors::new(weights).and_then(|tensors| Bert::load(tensors, &config, pooling));
        Ok(Self { tokenizer, bert: bert.with_context(|| format!("cannot use its {WEIGHTS_FILE}"))? })
    }

    pub(crate) fn embed(&self, text: &str) -> Result<Vec<f32>> {
        self.bert.encode(&self.tokenizer.encode(text, MAX_TOKENS.min(self.bert.max_tokens())))
    }
}

/// Whether we can run this kind of model. It needs no weights, so it can be asked before they are downloaded.
pub fn check_settings(folder: &Path) -> Result<()> {
    read_settings(folder).map(drop)
}

fn read_settings(folder: &Path) -> Result<(Config, Tokenizer, Pooling)> {
    let config: Value = read_json(folder, CONFIG_FILE)?;
    for (key, supported) in [("model_type", "bert"), ("hidden_act", "gelu"), ("position_embedding_type", "absolute")] {
        if let Some(given) = config.get(key).filter(|given| *given != supported) {
            bail!("its {key} is {given}, and clotho runs only BERT models with \"{supported}\"");
        }
    }
    let config = Config::deserialize(config).with_context(|| format!("its {CONFIG_FILE} is not a BERT model's"))?;
    Ok((config, Tokenizer::new(read_json(folder, TOKENIZER_FILE)?)?, read_pooling(folder)?))
}

/// sentence-transformers writes either `"pooling_mode": "cls"` or `"pooling_mode_cls_token": true`.
fn read_pooling(folder: &Path) -> Result<Pooling> {
    if !folder.join(POOLING_FILE).exists() {
        return Ok(Pooling::Mean);
    }
    let settings: serde_json::Map<String, Value> = read_json(folder, POOLING_FILE)?;
    let flags = settings.iter().filter(|(_, value)| **value == true);
    let named = settings.get("pooling_mode").and_then(Value::as_str);
    let modes: Vec<_> = flags.filter_map(|(key, _)| key.strip_prefix("pooling_mode_")).chain(named).collect();
    match modes[..] {
        // The length of a vector does not matter to a cosine.
        ["mean" | "mean_tokens" | "mean_sqrt_len_tokens"] => Ok(Pooling::Mean),
        ["cls" | "cls_token"] => Ok(Pooling::First),
        ["max" | "max_tokens"] => Ok(Pooling::Max),
        _ => bail!("its pooling is {modes:?}, and clotho has only one of mean, cls and max"),
    }
}

fn read_json<T: DeserializeOwned>(folder: &Path, name: &str) -> Result<T> {
    let file = open(folder, name)?;
    let size = file.metadata().map_or(0, |file| file.len());
    ensure!(size <= MAX_SETTINGS_BYTES, "its {name} is larger than the limit of {} MiB", MAX_SETTINGS_BYTES >> 20);

    let mut text = String::new();
    let read = file.take(MAX_SETTINGS_BYTES).read_to_string(&mut text);
    read.with_context(|| format!("cannot read its {name}"))?;
    serde_json::from_str(text.trim_start_matches('\u{FEFF}')).with_context(|| format!("cannot parse its {name}"))
}

fn open(folder: &Path, name: &str) -> Result<File> {
    let path = folder.join(name);
    ensure!(path.is_file(), "it has no {name}");
    File::open(path).with_context(|| format!("cannot read its {name}"))
}
