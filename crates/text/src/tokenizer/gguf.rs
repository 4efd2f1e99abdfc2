//! Reads the tokenizer in a GGUF file's metadata.

use std::borrow::Cow;

use pellucid_checkpoint::Metadata;
use serde_json::{Value, json};

use super::Tokenizer;
use super::added::AddedToken;
use super::alphabet::Alphabet;
use super::build::{Description, MergeOrder, Roles};
use super::json::split_merges;
use super::{gguf_gaps, pre_tokenizers};
use crate::{Error, Result};

// The values of `tokenizer.ggml.token_type` that matter here.
const UNKNOWN: i64 = 2;
const CONTROL: i64 = 3;
const USER_DEFINED: i64 = 4;
const UNUSED: i64 = 5;

pub(super) fn read(metadata: &Metadata) -> Result<Tokenizer> {
    let model: &str = metadata.require("tokenizer.ggml.model")?;
    let tokens: &[String] = metadata.require("tokenizer.ggml.tokens")?;
    let types: &[i64] = metadata.get("tokenizer.ggml.token_type")?.unwrap_or_default();
    if !types.is_empty() {
        check_length("token_type", types.len(), tokens)?;
    }
    let id = |role: &str| {
        let key = format!("tokenizer.ggml.{role}_token_id");
        match metadata.get::<u32>(&key)? {
            // Converters write the highest value for "none".
            Some(u32::MAX) => Ok(None),
            Some(id) if id as usize >= tokens.len() => {
                Err(Error::Tokenizer(format!("{key} is {id}, but there are only {} tokens", tokens.len())))
            }
            id => Ok(id),
        }
    };
    let mut roles = Roles { bos: id("bos")?, eos: id("eos")?, ..Roles::default() };
    roles.ends.extend(id("eot")?.into_iter().chain(id("eom")?));
    for (name, role) in [("pad_token", "padding"), ("unk_token", "unknown")] {
        roles.named.extend(id(role)?.map(|id| (name.to_owned(), id)));
    }

    let unused = |id: usize| types.get(id) == Some(&UNUSED);
    let pieces = tokens.iter().enumerate().map(|(id, token)| Cow::from(if unused(id) { "" } else { token }));
    let mut description = Description {
        pieces: pieces.collect(),
        order: MergeOrder::Listed(Vec::new()),
        alphabet: Alphabet::ByteLevel,
        normalizer: Value::Null,
        pre_tokenizer: Value::Null,
        whole_words: false,
        unknown: None,
        added: added_tokens(metadata, tokens, types, &roles)?,
        roles,
    };
    let mut warning = None;
    let usually_adds_bos = match model {
        "gpt2" => byte_level(metadata, &mut description)?,
        "llama" => {
            description.unknown = id("unknown")?;
            warning = sentencepiece(metadata, tokens, &mut description)?;
            true
        }
        "gemma4" => {
            description.unknown = id("unknown")?;
            gemma4(metadata, &mut description)?;
            true
        }
        _ => {
            let supported = "gpt2 (byte-level BPE), llama (SentencePiece), gemma4".into();
            return Err(Error::Unsupported { what: "tokenizer model", name: model.into(), supported });
        }
    };
    // Early Gemma 4 files say that they want no BOS, and write nonsense without it.
    description.roles.adds_bos =
        model == "gemma4" || metadata.get("tokenizer.ggml.add_bos_token")?.unwrap_or(usually_adds_bos);
    Ok(Tokenizer { warning, ..description.build()? })
}

/// Fills in byte-level BPE, and returns whether such a tokenizer usually adds BOS.
fn byte_level<'a>(metadata: &'a Metadata, description: &mut Description<'a>) -> Result<bool> {
    let Some(name) = metadata.get("tokenizer.ggml.pre")? else {
        let problem = "tokenizer.ggml.pre is missing, so there is no telling how it cuts text into words\n  \
                       convert the model again with a current llama.cpp";
        return Err(Error::Tokenizer(problem.into()));
    };
    let known = pre_tokenizers::find(name)?;
    let merges: &[String] = metadata.require("tokenizer.ggml.merges")?;
    description.order = MergeOrder::Listed(split_merges(merges.iter().map(String::as_str))?);
    description.normalizer = known.normalizer();
    description.pre_tokenizer = known.pre_tokenizer();
    description.whole_words = known.whole_words;
    Ok(known.adds_bos)
}

/// Fills in SentencePiece, and returns a warning if the file leaves its merges to be inferred.
fn sentencepiece<'a>(
    metadata: &'a Metadata,
    tokens: &[String],
    description: &mut Description<'a>,
) -> Result<Option<String>> {
    let scores: &[f32] = metadata.require("tokenizer.ggml.scores")?;
    check_length("scores", scores.len(), tokens)?;
    let mut steps = vec![json!({"type": "Replace", "pattern": {"String": " "}, "content": "▁"})];
    if metadata.get("tokenizer.ggml.add_space_prefix")?.unwrap_or(true) {
        match gguf_gaps::space_at_start_only(tokens) {
            Some(pre_tokenizer) => description.pre_tokenizer = pre_tokenizer,
            None => steps.push(json!({"type": "Prepend", "prepend": "▁"})),
        }
    }
    let (order, warning) = gguf_gaps::merge_order(metadata, tokens, scores)?;
    description.order = order;
    description.alphabet = Alphabet::SentencePiece;
    description.normalizer = json!({"type": "Sequence", "normalizers": steps});
    Ok(warning)
}

/// Fills in Gemma 4's BPE, which has SentencePiece's alphabet and a list of merges.
fn gemma4<'a>(metadata: &'a Metadata, description: &mut Description<'a>) -> Result<()> {
    let merges: &[String] = metadata.require("tokenizer.ggml.merges")?;
    description.order = MergeOrder::Listed(split_merges(merges.iter().map(String::as_str))?);
    description.alphabet = Alphabet::SentencePiece;
    description.normalizer = json!({"type": "Replace", "pattern": {"String": " "}, "content": "▁"});
    for token in &mut description.added {
        // The converter types the tags of calls and thinking as text, which would let a user write them.
        token.special |= token.content.starts_with("<|") || token.content.ends_with("|>");
        if token.content == "<eos>" {
            description.roles.ends.push(token.id);
        }
    }
    Ok(())
}

fn added_tokens(
    metadata: &Metadata,
    tokens: &[String],
    types: &[i64],
    roles: &Roles,
) -> Result<Vec<AddedToken>> {
    // GGUF has no field for it, but Phi-3's turn markers swallow the whitespace after them.
    let phi3 = metadata.get("general.architecture")? == Some("phi3")
        && metadata.get("tokenizer.ggml.model")? == Some("llama");
    let added = (0..).zip(tokens).filter_map(|(id, content)| {
        let kind = types.get(id as usize).copied();
        let special = matches!(kind, Some(UNKNOWN | CONTROL))
            || [roles.bos, roles.eos].contains(&Some(id))
            || (kind != Some(UNUSED) && gguf_gaps::marks_a_turn(content));
        (special || kind == Some(USER_DEFINED)).then(|| {
            let rstrip = phi3 && !matches!(content.as_str(), "<unk>" | "<s>" | "<|endoftext|>");
            AddedToken { id, content: content.clone(), special, rstrip, ..AddedToken::default() }
        })
    });
    Ok(added.collect())
}

fn check_length(key: &str, length: usize, tokens: &[String]) -> Result<()> {
    if length == tokens.len() {
        return Ok(());
    }
    Err(Error::Tokenizer(format!("tokenizer.ggml.{key} has {length} entries for {} tokens", tokens.len())))
}
