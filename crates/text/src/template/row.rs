use minijinja::UndefinedBehavior;
use serde_json::{Map, Value};

use super::Prompt;
use super::jinja::Jinja;
use super::origin::{Input, Traced};
use crate::{Result, Tokenizer};

/// A user's own template, filled from the columns of a row. An unknown name is an error.
#[derive(Debug)]
pub struct RowTemplate(Traced);

impl RowTemplate {
    /// Compiles `source`. All its whitespace is kept, a last line break too.
    pub fn new(source: &str) -> Result<Self> {
        let compile = |source: String, masked| {
            Jinja::compile("template", source, masked, |environment, syntax| {
                environment.set_undefined_behavior(UndefinedBehavior::Strict);
                syntax.keep_trailing_newline(true);
            })
        };
        Traced::new(source, compile).map(Self)
    }

    /// The filled text, to be sent as a message.
    pub fn render(&self, row: &Map<String, Value>) -> Result<String> {
        self.0.render(row)
    }

    /// The filled text as a raw prompt: the template's special tokens are parsed, the row's text stays
    /// text, and BOS is added if the model wants one.
    pub fn fill(&self, row: &Map<String, Value>, tokenizer: &Tokenizer) -> Result<Prompt> {
        let mut prompt = self.0.trace(
            &Input { user: row, own: &Map::new(), markup: &[] },
            self.render(row)?,
            tokenizer,
        )?;
        prompt.encode(tokenizer, true);
        Ok(prompt)
    }
}
