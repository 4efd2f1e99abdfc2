//! A model without its weights: text to ids and back.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use pellucid_checkpoint::Checkpoint;
use pellucid_problem::Problem;
use pellucid_sampler::Vocabulary;
use pellucid_text::{ChatTemplate, Dialect, Encode};
use serde_json::{Map, Value};

use crate::request::ModelDefaults;
use crate::{Error, Result, Settings, Token, defaults};

/// A model's vocabulary, chat template and default settings. It needs no weights, and is cheap to clone.
#[derive(Clone)]
pub struct Tokenizer(Arc<Parts>);

struct Parts {
    name: String,
    text: Arc<pellucid_text::Tokenizer>,
    template: Option<Template>,
    generation_config: Map<String, Value>,
    end_ids: Vec<u32>,
    vocabulary: OnceLock<Vocabulary>,
}

/// A chat template, and how its model writes calls.
pub(crate) struct Template {
    pub jinja: ChatTemplate,
    dialect: Option<&'static Dialect>,
    legacy_dialect: &'static Dialect,
}

impl Template {
    /// The dialect with this name, or else the one that release 0.1 used.
    pub fn dialect(&self, name: Option<&str>) -> &'static Dialect {
        name.and_then(Dialect::named).unwrap_or(self.legacy_dialect)
    }

    /// The dialect that its requests get.
    pub fn own_dialect(&self) -> &'static Dialect {
        self.dialect.unwrap_or(self.legacy_dialect)
    }

    /// Whether it knows of thinking.
    pub fn thinks(&self) -> bool {
        self.jinja.thinks(&self.own_dialect().thinking)
    }
}

impl Tokenizer {
    /// A made-up vocabulary with these tokens, in order of id, for sampling from logits of one's own.
    pub fn from_tokens(tokens: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        tokenizer_from_parts("", pellucid_text::Tokenizer::from_tokens(tokens, &[]), None, Map::new())
    }

    pub(crate) fn load(name: &str, checkpoint: &Checkpoint, template: Option<&Path>) -> Result<Self> {
        let text = pellucid_text::Tokenizer::load(checkpoint)?;
        let template = match template {
            Some(file) => Some(read_template(file, &text)?),
            None => ChatTemplate::load(checkpoint, &text)?,
        };
        Ok(tokenizer_from_parts(name, text, template, defaults::read(checkpoint)?))
    }

    /// The name that the model was loaded by.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// One more than the highest id.
    pub fn vocab_size(&self) -> usize {
        self.0.text.vocab_size()
    }

    /// Whether the model has a chat template. Without one, every prompt is plain text.
    pub fn has_chat_template(&self) -> bool {
        self.0.template.is_some()
    }

    /// Every token that ends a reply, in ascending order.
    pub fn end_ids(&self) -> &[u32] {
        &self.0.end_ids
    }

    /// The ids of a raw prompt: special tokens are parsed, and BOS comes first if the model wants one.
    pub fn tokenize(&self, text: &str) -> Vec<u32> {
        self.0.text.encode(text)
    }

    /// The ids of text from the middle of a prompt: as [`tokenize`](Self::tokenize), but with no BOS.
    pub fn tokenize_fragment(&self, text: &str) -> Vec<u32> {
        self.0.text.encode_with(text, Encode { specials: true, bos: false })
    }

    /// The text of some tokens, special ones included, with U+FFFD for bytes that are not UTF-8.
    ///
    /// # Errors
    /// If an id is outside the vocabulary.
    pub fn detokenize(&self, ids: &[u32]) -> Result<String> {
        check_ids("tokens", ids, self.vocab_size())?;
        Ok(self.0.text.decode(ids))
    }

    /// The token with this id. One outside the vocabulary has no bytes.
    pub fn token(&self, id: u32) -> Token {
        Token::new(id, self.0.text.token_bytes(id))
    }

    /// Whether `id` is a control token, such as `<|im_end|>`.
    pub fn is_special(&self, id: u32) -> bool {
        self.0.text.is_special(id)
    }

    pub(crate) fn text(&self) -> &Arc<pellucid_text::Tokenizer> {
        &self.0.text
    }

    /// A control token adds no text to a reply, so a stop string that spells one is looked for by its id.
    pub(crate) fn add_control_stops(&self, settings: &mut Settings) {
        for id in settings.stop.iter().filter_map(|stop| self.0.text.token_id(stop)) {
            let ends_anyway = !settings.ignore_eos && self.end_ids().contains(&id);
            if self.0.text.reply_bytes(id).is_empty()
                && !ends_anyway
                && !settings.stop_token_ids.contains(&id)
            {
                settings.stop_token_ids.push(id);
            }
        }
    }

    pub(crate) fn template(&self) -> Option<&Template> {
        self.0.template.as_ref()
    }

    pub(crate) fn vocabulary(&self) -> &Vocabulary {
        let ids = 0..self.vocab_size() as u32;
        self.0.vocabulary.get_or_init(|| Vocabulary::new(ids.map(|id| self.0.text.token_bytes(id))))
    }

    /// What requests resolve against, until an engine narrows it.
    pub(crate) fn defaults(&self) -> ModelDefaults {
        let newer =
            |template: &Template| template.dialect.filter(|&dialect| dialect != template.legacy_dialect);
        ModelDefaults {
            dialect: self.template().and_then(newer).map(|dialect| dialect.name),
            lists_tools: self.template().is_some_and(|template| template.jinja.supports_tools()),
            generation_config: self.0.generation_config.clone(),
            context: u32::MAX as usize,
            vocab: self.vocab_size(),
            has_chat_template: self.has_chat_template(),
            server_bans: 0,
        }
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Tokenizer").field("name", &self.name()).finish_non_exhaustive()
    }
}

fn read_template(file: &Path, text: &pellucid_text::Tokenizer) -> Result<ChatTemplate> {
    let refusal = |problem: Problem| Error::invalid("chat_template", problem);
    let source = pellucid_input::text::read_unicode_file(file).map_err(refusal)?;
    ChatTemplate::new(&source, text)
        .map_err(|error| refusal(Problem::new(error.to_string()).within(file.display())))
}

/// A tokenizer that no checkpoint holds.
pub fn tokenizer_from_parts(
    name: &str,
    text: pellucid_text::Tokenizer,
    template: Option<ChatTemplate>,
    generation_config: Map<String, Value>,
) -> Tokenizer {
    let mut end_ids = text.end_ids().to_vec();
    let named = generation_config.get("eos_token_id").unwrap_or(&Value::Null);
    let named = named.as_array().map_or(std::slice::from_ref(named), Vec::as_slice);
    end_ids.extend(named.iter().filter_map(|id| u32::try_from(id.as_u64()?).ok()));
    end_ids.retain(|&id| (id as usize) < text.vocab_size());
    end_ids.sort_unstable();
    end_ids.dedup();
    let template = template.map(|jinja| Template {
        dialect: jinja.dialect(),
        legacy_dialect: jinja.legacy_dialect().unwrap_or(Dialect::GENERIC),
        jinja,
    });
    let (name, text, vocabulary) = (name.to_owned(), Arc::new(text), OnceLock::new());
    Tokenizer(Arc::new(Parts { name, text, template, generation_config, end_ids, vocabulary }))
}

/// The ids and bytes underneath a tokenizer.
pub fn text_tokenizer(tokenizer: &Tokenizer) -> &pellucid_text::Tokenizer {
    tokenizer.text()
}

pub(crate) fn check_ids(param: &str, ids: &[u32], vocab: usize) -> Result<()> {
    match ids.iter().find(|&&id| id as usize >= vocab) {
        Some(id) => {
            let last = vocab.saturating_sub(1);
            Err(Error::invalid(param, format!("there is no token {id}: this model's ids end at {last}")))
        }
        None => Ok(()),
    }
}
