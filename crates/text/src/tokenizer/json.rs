//! Reads `tokenizer.json`, with what `tokenizer_config.json` adds to it.
//!
//! Its truncation and padding are never read: a prompt is neither cut nor filled.

use std::borrow::Cow;
use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Tokenizer;
use super::added::AddedToken;
use super::alphabet::Alphabet;
use super::build::{Description, MergeOrder, Roles};
use crate::{Error, Result};

/// How many ids may stand for nothing. This bounds what a damaged id can make us allocate.
const MAX_UNUSED_IDS: usize = 1 << 16;

#[derive(Deserialize)]
struct File<'a> {
    #[serde(default)]
    added_tokens: Vec<AddedToken>,
    #[serde(default)]
    normalizer: Value,
    #[serde(default)]
    pre_tokenizer: Value,
    #[serde(default)]
    post_processor: Value,
    #[serde(borrow)]
    model: Model<'a>,
}

#[derive(Deserialize)]
struct Model<'a> {
    #[serde(rename = "type")]
    kind: Option<String>,
    /// Its shape depends on the kind.
    #[serde(borrow)]
    vocab: &'a RawValue,
    #[serde(borrow)]
    merges: Option<&'a RawValue>,
    unk_token: Option<String>,
    ignore_merges: Option<bool>,
    continuing_subword_prefix: Option<String>,
    end_of_word_suffix: Option<String>,
}

/// A string that is copied out of the file only if it holds an escape.
#[derive(Deserialize, PartialEq, Eq, Hash)]
struct Piece<'a>(#[serde(borrow)] Cow<'a, str>);

pub(super) fn read(json: &str, config: &Value) -> Result<Tokenizer> {
    let File { added_tokens: mut added, normalizer, pre_tokenizer, post_processor, model } = parse(json)?;
    let merges = model.plain_merges()?.get();
    let vocab: HashMap<Piece, u32> = parse(model.vocab.get())?;
    add_configured_tokens(config, &vocab, &mut added);

    let id_of = |text: &str| {
        let added = added.iter().find(|token| token.content == text);
        added.map(|token| token.id).or_else(|| vocab.get(&Piece(text.into())).copied())
    };
    let unknown = model.unk_token.as_deref().and_then(id_of);
    let mut roles = roles(config, &post_processor, id_of);
    let pieces = pieces_by_id(vocab, &added)?;
    let numbered = |key: &str| u32::deserialize(&config[key]).ok().filter(|&id| (id as usize) < pieces.len());
    roles.bos = roles.bos.or(numbered("bos_token_id"));
    roles.eos = roles.eos.or(numbered("eos_token_id"));

    // Older files write a merge as "left right", and newer ones as a pair.
    let (pairs, lines): (Vec<(Piece, Piece)>, Vec<Piece>);
    let merges = if merges.strip_prefix('[').is_some_and(|list| list.trim_start().starts_with('[')) {
        pairs = parse(merges)?;
        pairs.iter().map(|(left, right)| (&*left.0, &*right.0)).collect()
    } else {
        lines = parse(merges)?;
        split_merges(lines.iter().map(|line| &*line.0))?
    };
    let byte_level = find_step(&pre_tokenizer, "ByteLevel").or(find_step(&normalizer, "ByteLevel")).is_some();
    Description {
        pieces,
        order: MergeOrder::Listed(merges),
        alphabet: if byte_level { Alphabet::ByteLevel } else { Alphabet::SentencePiece },
        normalizer,
        pre_tokenizer,
        whole_words: model.ignore_merges.unwrap_or(false),
        unknown,
        added,
        roles,
    }
    .build()
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| {
        Error::Tokenizer(format!("tokenizer.json is damaged: {error}\n  download the model again"))
    })
}

impl<'a> Model<'a> {
    /// The merges, if this is BPE with no marks on the ends of words.
    fn plain_merges(&self) -> Result<&'a RawValue> {
        let marked = [&self.continuing_subword_prefix, &self.end_of_word_suffix]
            .iter()
            .any(|mark| mark.as_ref().is_some_and(|mark| !mark.is_empty()));
        let name = match (self.kind.as_deref(), self.merges) {
            (Some("BPE") | None, Some(merges)) if !marked => return Ok(merges),
            (Some("BPE") | None, Some(_)) => "BPE with word affixes",
            (Some("BPE") | None, None) => "without merges",
            (Some(kind), _) => kind,
        };
        let supported = "BPE, byte-level or in SentencePiece's style".into();
        Err(Error::Unsupported { what: "tokenizer model", name: name.into(), supported })
    }
}

/// Reads merges that are written as "left right".
pub(super) fn split_merges<'a>(lines: impl Iterator<Item = &'a str>) -> Result<Vec<(&'a str, &'a str)>> {
    let not_a_pair = |line| Error::Tokenizer(format!("the merge {line:?} is not two tokens"));
    lines.map(|line| line.split_once(' ').ok_or_else(|| not_a_pair(line))).collect()
}

fn pieces_by_id<'a>(vocab: HashMap<Piece<'a>, u32>, added: &[AddedToken]) -> Result<Vec<Cow<'a, str>>> {
    let ids = vocab.values().copied().chain(added.iter().map(|token| token.id));
    let size = ids.max().map_or(0, |last| last as usize + 1);
    let count = vocab.len() + added.len();
    if size > count + MAX_UNUSED_IDS {
        return Err(Error::Tokenizer(format!("it has {count} tokens, but one has the id {}", size - 1)));
    }
    let mut pieces = vec![Cow::Borrowed(""); size];
    for (piece, id) in vocab {
        if !std::mem::replace(&mut pieces[id as usize], piece.0).is_empty() {
            return Err(Error::Tokenizer("two of its tokens have the same id".into()));
        }
    }
    Ok(pieces)
}

/// The tokens that the configuration names, such as `eos_token`, with their text.
fn named_tokens(config: &Value) -> impl Iterator<Item = (&str, &str)> {
    let fields = config.as_object().into_iter().flatten().filter(|(name, _)| name.ends_with("_token"));
    fields.filter_map(|(name, token)| Some((name.as_str(), token.get("content").unwrap_or(token).as_str()?)))
}

/// Adds the tokens that only the configuration lists, and makes those that it names special.
fn add_configured_tokens(config: &Value, vocab: &HashMap<Piece, u32>, added: &mut Vec<AddedToken>) {
    let known: std::collections::HashSet<u32> = added.iter().map(|token| token.id).collect();
    for (id, token) in config["added_tokens_decoder"].as_object().into_iter().flatten() {
        if let (Ok(id), Ok(token)) = (id.parse(), AddedToken::deserialize(token))
            && !known.contains(&id)
        {
            added.push(AddedToken { id, ..token });
        }
    }
    for (_, text) in named_tokens(config) {
        if let Some(token) = added.iter_mut().find(|token| token.content == text) {
            token.special = true;
        } else if let Some(&id) = vocab.get(&Piece(text.into())) {
            added.push(AddedToken { id, content: text.into(), special: true, ..AddedToken::default() });
        }
    }
}

fn roles(config: &Value, post_processor: &Value, id_of: impl Fn(&str) -> Option<u32>) -> Roles {
    let named: Vec<_> =
        named_tokens(config).filter_map(|(name, text)| Some((name.to_owned(), id_of(text)?))).collect();
    let role = |role: &str| named.iter().find(|(name, _)| name == role).map(|&(_, id)| id);
    let leading = find_step(post_processor, "TemplateProcessing")
        .and_then(|step| step["single"][0]["SpecialToken"]["id"].as_str())
        .and_then(id_of);
    Roles {
        bos: leading.or(role("bos_token")),
        adds_bos: leading.is_some() || config["add_bos_token"] == true,
        eos: role("eos_token"),
        ends: Vec::new(),
        named,
    }
}

/// The step of type `kind`, alone or somewhere in a `Sequence`.
fn find_step<'a>(step: &'a Value, kind: &str) -> Option<&'a Value> {
    if step["type"] == kind {
        return Some(step);
    }
    let steps =
        ["normalizers", "pretokenizers", "processors"].iter().find_map(|list| step[list].as_array())?;
    steps.iter().find_map(|step| find_step(step, kind))
}
