//! A small Llama-architecture model on the CPU, held to a JSON Schema token by token.
//!
//! It is for trying Fieldmill out without a key. Its records fit the schema, and are often wrong.

mod download;

use std::path::{Path, PathBuf};

use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::llama::{Cache, Config, Llama, LlamaConfig, LlamaEosToks};
use llguidance::api::TopLevelGrammar;
use llguidance::{Matcher, ParserFactory};
use serde::Deserialize;
use serde_json::{Value, json};
use toktrie_hf_tokenizers::ByteTokenizer;

/// Attention over a whole long prompt at once takes gigabytes.
const PREFILL_TOKENS: usize = 256;

#[derive(Debug, thiserror::Error)]
pub enum LocalError {
    #[error("cannot download {url}: {cause}; check the connection, or put the file at {}", path.display())]
    Download { url: String, path: PathBuf, cause: String },
    #[error("cannot load the model in {}: {cause}; delete that folder to download it again", folder.display())]
    Load { folder: PathBuf, cause: String },
    #[error("the prompt has {tokens} tokens, and the embedded model has room for {limit}")]
    TooLong { tokens: usize, limit: usize },
    #[error("the schema cannot be enforced: {0}")]
    Grammar(String),
    #[error("the embedded model failed: {0}")]
    Inference(#[from] candle_core::Error),
}

type AnyError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, Deserialize)]
pub struct Turn {
    pub role: String,
    pub content: String,
}

#[derive(Debug)]
pub struct Generated {
    pub text: String,
    pub input_tokens: usize,
    pub output_tokens: usize,
    pub is_complete: bool,
}

pub struct LocalModel {
    llama: Llama,
    config: Config,
    grammars: ParserFactory,
}

impl LocalModel {
    /// Downloads the model `name` from `hub` into the user's cache folder, unless it is there already.
    pub async fn load(hub: &str, name: &str) -> Result<Self, LocalError> {
        let folder = download::fetch(hub, name, &["config.json", "tokenizer.json", "model.safetensors"]).await?;
        let source = folder.clone();
        let read =
            tokio::task::spawn_blocking(move || Self::read(&source)).await.unwrap_or_else(|error| Err(error.into()));
        read.map_err(|cause| LocalError::Load { folder, cause: cause.to_string() })
    }

    fn read(folder: &Path) -> Result<Self, AnyError> {
        let config =
            serde_json::from_slice::<LlamaConfig>(&std::fs::read(folder.join("config.json"))?)?.into_config(false);
        let weights = VarBuilder::from_buffered_safetensors(
            std::fs::read(folder.join("model.safetensors"))?,
            DType::F32,
            &Device::Cpu,
        )?;
        let mut tokenizer = ByteTokenizer::from_file(folder.join("tokenizer.json"))?;
        if let Some(LlamaEosToks::Single(token)) = config.eos_token_id {
            tokenizer.set_eos_token(token);
        }
        let mut grammars = ParserFactory::new_simple(&tokenizer.into_tok_env(Some(config.vocab_size))?)?;
        grammars.quiet();
        Ok(Self { llama: Llama::load(weights, &config)?, config, grammars })
    }

    /// Always takes the likeliest token that the schema allows. It blocks for seconds.
    pub fn generate(&self, turns: &[Turn], mut schema: Value, max_tokens: usize) -> Result<Generated, LocalError> {
        let tokenizer = self.grammars.tok_env();
        let prompt = tokenizer.tokenize(&chat_markup(turns));
        let limit = self.config.max_position_embeddings.saturating_sub(max_tokens);
        if prompt.len() > limit {
            return Err(LocalError::TooLong { tokens: prompt.len(), limit });
        }
        // Unless white space is fixed, a small model fills its whole reply with it.
        schema["x-guidance"] =
            json!({"whitespace_flexible": false, "item_separator": ", ", "key_separator": ": ", "lenient": true});
        let mut matcher = Matcher::new(self.grammars.create_parser(TopLevelGrammar::from_json_schema(schema)));
        if let Some(cause) = matcher.get_error() {
            return Err(LocalError::Grammar(cause));
        }
        let mut cache = Cache::new(true, DType::F32, &self.config, &Device::Cpu)?;
        let mut tokens = prompt.clone();
        let mut seen = 0;
        while !matcher.is_stopped() && tokens.len() < prompt.len() + max_tokens {
            let mut scores = Vec::new();
            for chunk in tokens[seen..].chunks(PREFILL_TOKENS) {
                let input = Tensor::new(chunk, &Device::Cpu)?.unsqueeze(0)?;
                scores = self.llama.forward(&input, seen, &mut cache)?.squeeze(0)?.to_vec1::<f32>()?;
                seen += chunk.len();
            }
            let allowed = matcher.compute_mask_or_eos().map_err(candle_core::Error::msg)?;
            let candidates = (0u32..).zip(scores).filter(|(token, _)| allowed.is_allowed(*token));
            let Some((token, _)) = candidates.max_by(|a, b| a.1.total_cmp(&b.1)) else { break };
            matcher.consume_token(token).map_err(candle_core::Error::msg)?;
            tokens.push(token);
        }
        let written = &tokens[prompt.len()..];
        Ok(Generated {
            text: String::from_utf8_lossy(&tokenizer.tok_trie().decode_ext(written, false)).into_owned(),
            input_tokens: prompt.len(),
            output_tokens: written.len(),
            is_complete: matcher.is_stopped(),
        })
    }
}

/// Writes the turns as ChatML. A zero-width space keeps a marker inside a document from being read as one.
fn chat_markup(turns: &[Turn]) -> String {
    let turn = |Turn { role, content }: &Turn| {
        format!("<|im_start|>{role}\n{}<|im_end|>\n", content.replace("<|", "<\u{200b}|"))
    };
    turns.iter().map(turn).chain(["<|im_start|>assistant\n".to_owned()]).collect()
}
