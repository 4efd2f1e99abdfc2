//! The one request type of every front end, and how it becomes the settings in force.
//!
//! `fields` is the table of fields. `json` reads a request as clients spell it, `resolve` fills the
//! gaps from the preset, the model and the defaults, and `check` refuses what is out of range or
//! contradictory. A request made with the builder meets the same checks as one read from JSON.

mod check;
mod corrections;
mod edits;
mod expand;
mod fields;
mod json;
mod labels;
mod message;
mod options;
mod resolve;
mod stages;
#[cfg(test)]
mod tests;
mod tools;
mod value;

use std::sync::Arc;

use pellucid_sampler::{CustomStage, Stage};
use serde_json::Value;

pub(crate) use check::within;
pub use edits::{Edit, Site};
pub(crate) use edits::{EditFields, NO_ADAPTER};
pub use fields::{Field, FieldGroup, FieldKind, Settings};
pub(crate) use json::refusal;
pub use json::with_warnings;
pub use labels::LabelCalibration;
pub use message::{Message, Role};
pub use options::{ContextOverflow, OnLoop, Preset, ResponseFormat, SamplerOrder};
pub(crate) use resolve::{ModelDefaults, Resolved};
pub use tools::{Tool, ToolChoice};

use self::fields::Given;
use crate::reply::Warning;

/// What a request starts from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Input {
    /// A user's message, or plain text to continue under `raw`.
    Text(String),
    /// Token ids, which are given to the model as they are. They count as plain text unless `raw` is
    /// set to false, which says that they are a rendered conversation.
    Tokens(Vec<u32>),
    /// A conversation.
    Messages(Vec<Message>),
}

/// A prompt, and any fields that should differ from their defaults.
///
/// Each field comes from the request, else its preset, else the model's `generation_config.json`, else
/// its default. Values are checked when the request is given to an engine.
///
/// ```
/// use pellucid::Request;
///
/// let built = Request::chat("Why is the sky blue?").temperature(0.7).seed(7);
/// let read = Request::from_json(serde_json::json!({
///     "prompt": "Why is the sky blue?", "temperature": 0.7, "seed": 7,
/// }))?;
/// assert_eq!(built.to_json(), read.to_json());
/// # Ok::<(), pellucid::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Request {
    input: Option<Input>,
    /// Shared, because a list of prompts has a clone for each.
    given: Arc<Given>,
    fallback_preset: Option<Preset>,
    stages: Vec<CustomStage>,
    warnings: Vec<Warning>,
}

impl Request {
    /// A user's message. A model without a chat template continues it as plain text.
    pub fn chat(message: impl Into<String>) -> Self {
        Self::default().with_input(Input::Text(message.into()))
    }

    /// Plain text to continue. Special tokens in it are parsed.
    pub fn raw(text: impl Into<String>) -> Self {
        Self::chat(text).raw_prompt(true)
    }

    /// Token ids to continue.
    pub fn tokens(ids: impl Into<Vec<u32>>) -> Self {
        Self::default().with_input(Input::Tokens(ids.into()))
    }

    /// A conversation to answer.
    pub fn messages(messages: impl IntoIterator<Item = Message>) -> Self {
        Self::default().with_input(Input::Messages(messages.into_iter().collect()))
    }

    /// The same fields for another prompt.
    #[must_use]
    pub fn with_input(mut self, input: Input) -> Self {
        self.input = Some(input);
        self
    }

    /// The prompt, if there is one yet.
    pub fn input(&self) -> Option<&Input> {
        self.input.as_ref()
    }

    /// Makes the reply valid under a JSON Schema.
    #[must_use]
    pub fn schema(self, schema: Value) -> Self {
        self.response_format(ResponseFormat::JsonSchema(schema))
    }

    /// Adds a stage of the caller's own, which the trace shows under `name`.
    ///
    /// It runs after `dry` and before `temperature`, unless `sampler_order` names it elsewhere.
    #[must_use]
    pub fn stage(mut self, name: &str, stage: impl Stage + 'static) -> Self {
        self.stages.push(CustomStage::new(name, stage));
        self
    }

    /// The preset to use if neither the request nor the model sets any sampler field.
    #[must_use]
    pub fn fallback_preset(mut self, preset: Preset) -> Self {
        self.fallback_preset = Some(preset);
        self
    }
}
