//! The text that a command looks inside the model with, and the corpus that can stand in for a model.

use std::path::PathBuf;

use anyhow::Result;
use pellucid_engine::{Corpus, Engine, Field, FieldGroup, Input, Request};

use super::{ModelFlags, Offer, PromptFlags, RequestFlags, read_input, require_chat_template};

#[derive(Debug, clap::Args)]
pub struct SubjectFlags {
    #[command(flatten)]
    prompt: PromptFlags,
    /// Take the text as a user's message, inside the chat template
    #[arg(long)]
    chat: bool,
    #[command(flatten)]
    request: RequestFlags<TemplateOnly>,
    #[command(flatten)]
    model: ModelFlags,
}

#[derive(Debug)]
struct TemplateOnly;

impl Offer for TemplateOnly {
    fn offers(field: &Field) -> bool {
        field.name == "chat_template_kwargs" || field.group == FieldGroup::Edits
    }
}

impl SubjectFlags {
    /// The model, and the tokens to give it.
    pub fn load(&self) -> Result<(Engine, Vec<u32>)> {
        let mut request = self.prompt.complete(self.request.request()?)?;
        if matches!(request.input(), Some(Input::Text(_))) {
            request = request.raw_prompt(!self.chat);
        }
        let engine = self.model.load()?.edited(&request)?;
        if self.chat {
            require_chat_template(&engine, "--chat")?;
        }
        let ids = engine.prompt(&request)?.token_ids;
        Ok((engine, ids))
    }
}

#[derive(Debug, clap::Args)]
pub struct CorpusFlags {
    /// In place of a model, count which word follows which in this file; `example` is one of ours
    #[arg(long, value_name = "FILE", help_heading = "Model")]
    corpus: Option<PathBuf>,
}

impl CorpusFlags {
    /// The corpus's engine if there is one, and else the model, with the request as that engine takes it.
    pub fn load(&self, model: &ModelFlags, request: Request) -> Result<(Engine, Request)> {
        let corpus = match &self.corpus {
            Some(path) if path == "example" && !path.is_file() => Corpus::new(Corpus::EXAMPLE)?,
            Some(path) => Corpus::new(&read_input(path)?)?,
            None => return Ok((model.load()?, request)),
        };
        Ok((corpus.engine().clone(), corpus.tokenized(request)?))
    }
}
