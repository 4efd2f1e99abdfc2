//! Compiles what a request holds its answer and its calls to.

use std::sync::Arc;

use pellucid_constraint::{Compiler, Constraint, Guard, Options, Spec, Tool};
use pellucid_text::{Body, CallSyntax, Notation, Tokenizer};

use super::run_on::RunOn;
use crate::{Error, ResponseFormat, Result, Settings, ToolChoice};

/// A constraint, and the fewest tokens that are known to meet it.
#[derive(Clone)]
pub(super) struct Form {
    pub constraint: Arc<Constraint>,
    /// What its JSON is written in, if not as it is.
    pub notation: Option<Arc<Notation>>,
    pub tokens_needed: usize,
}

#[derive(Clone)]
pub(super) struct Calls {
    pub form: Form,
    pub required: bool,
    pub several: bool,
    /// Tokens that end the turn after a call, besides the model's own.
    pub ends: Vec<u32>,
    pub run_ons: Vec<RunOn>,
    /// What could not be enforced of the tools' schemas.
    pub warnings: Vec<String>,
}

/// What one request's forms are compiled with.
pub(super) struct Forms<'a> {
    pub tokenizer: &'a Tokenizer,
    pub compiler: &'a Compiler,
    pub settings: &'a Settings,
    pub guard: &'a Guard,
}

impl Forms<'_> {
    /// `None` if an answer is free text, or there can be none.
    pub fn answer(&self) -> Result<Option<Form>> {
        let settings = self.settings;
        let json = match &settings.response_format {
            _ if settings.tool_choice.is_forced() => None,
            ResponseFormat::Text => None,
            ResponseFormat::JsonObject => Some(Spec::JsonObject),
            ResponseFormat::JsonSchema(schema) => Some(Spec::JsonSchema(schema.clone())),
        };
        let specs = [
            ("response_format", json),
            ("regex", settings.regex.clone().map(Spec::Regex)),
            ("grammar", settings.grammar.clone().map(Spec::Grammar)),
            ("choice", settings.choice.clone().map(Spec::Choice)),
            ("quote_from", settings.quote_from.clone().map(Spec::QuoteFrom)),
        ];
        specs.into_iter().find_map(|(field, spec)| Some(self.compile(field, &spec?, None))).transpose()
    }

    /// `None` if no tool is on offer.
    pub fn calls(&self, syntax: &CallSyntax) -> Result<Option<Calls>> {
        let Self { settings, tokenizer, compiler, .. } = *self;
        let (mut tools, mut warnings) = (Vec::new(), Vec::new());
        for offered in settings.offered_tools() {
            let tool = Tool { name: offered.name.clone(), parameters: offered.parameters.clone() };
            let is_strict = offered.definition["function"]["strict"] == true;
            let enforced = compiler.tool_schema(&tool, is_strict).map_err(|error| refusal("tools", error))?;
            warnings.extend_from_slice(&enforced.warnings);
            tools.push(Tool { parameters: enforced.schema.clone(), ..tool });
        }
        if tools.is_empty() {
            return Ok(None);
        }
        let (arguments_key, notation) = match syntax.body {
            Body::Json { arguments_key } => (arguments_key, None),
            Body::Notation { rules, sorts_keys } => {
                if sorts_keys {
                    // Properties are written in the order in which their schema lists them.
                    tools.iter_mut().for_each(|tool| tool.parameters.sort_all_objects());
                }
                ("arguments", Some(Arc::new(Notation::new(rules(), tokenizer))))
            }
        };
        Ok(Some(Calls {
            form: self.compile(
                "tools",
                &Spec::ToolCall { tools, arguments_key: arguments_key.into() },
                notation,
            )?,
            required: settings.tool_choice.is_forced(),
            several: settings.parallel_tool_calls
                && syntax.next.is_some()
                && !matches!(settings.tool_choice, ToolChoice::Named(_)),
            ends: syntax.ends.iter().filter_map(|tag| tokenizer.token_id(tag)).collect(),
            run_ons: if settings.no_run_on_tokens { Vec::new() } else { RunOn::all(tokenizer, syntax) },
            warnings,
        }))
    }

    fn compile(&self, field: &str, spec: &Spec, notation: Option<Arc<Notation>>) -> Result<Form> {
        let refusal = |error| refusal(field, error);
        let options = Options {
            extra_keys: self.settings.extra_keys,
            no_small_negatives: self.settings.no_small_negatives,
        };
        let constraint = self.compiler.compile(spec, options).map_err(refusal)?;
        let needed = match &notation {
            Some(notation) => self.guard.tokens_needed_in(&constraint, notation),
            None => self.guard.tokens_needed(&constraint),
        };
        // Where the bans leave no valid value, the reply is a dead end at any budget.
        Ok(Form { tokens_needed: needed.map_err(refusal)?.unwrap_or(0), constraint, notation })
    }
}

/// A failure, such as having no memory for a thread, is not the request's fault.
fn refusal(field: &str, error: pellucid_constraint::Error) -> Error {
    match error {
        pellucid_constraint::Error::Failed(_) => error.into(),
        _ => Error::invalid(field, error),
    }
}
