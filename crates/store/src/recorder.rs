//! The store as a response cache: what `run`, `serve`, `batch` and `tune` all do around the engine.

use std::path::Path;

use pellucid_engine::{
    Choice, Delta, Engine, Event, Input, NamedFile, Prepared, Reply, Request, Result, ToolCallDelta, Warning,
    WarningCode,
};
use serde_json::{Map, Value};

use super::{Model, Run, Store};

/// A store, and what to note beside each reply that goes into it.
#[derive(Debug)]
pub struct Recorder {
    store: Store,
    source: &'static str,
    model: Model,
}

/// A request's place in a store. It holds nothing of an engine's own bans but a hash.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The hash of all that decides the reply.
    pub key: String,
    /// The id of its row, if it is one.
    pub label: Option<String>,
    pub(super) request: Map<String, Value>,
    pub(super) prompt_ids: Vec<u32>,
    pub(super) prompt_text: Option<String>,
    is_repeatable: bool,
    model_name: String,
    unknown_fields: Vec<Warning>,
}

impl Entry {
    /// Prepares a request, which must have no custom stages: no key can describe those.
    pub fn prepare(engine: &Engine, request: Request) -> Result<(Prepared, Self)> {
        let given = request.to_json();
        let prompt_text = match request.input() {
            Some(Input::Tokens(ids)) => engine.detokenize(ids).ok(),
            _ => None,
        };
        let prepared = engine.prepare(request)?;
        let entry = Self {
            key: prepared.key(),
            label: None,
            request: given,
            prompt_ids: prepared.prompt().token_ids.clone(),
            prompt_text,
            is_repeatable: prepared.is_repeatable(),
            model_name: engine.name().to_owned(),
            unknown_fields: prepared
                .warnings()
                .iter()
                .filter(|warning| is_unknown_field(warning))
                .cloned()
                .collect(),
        };
        Ok((prepared, entry))
    }

    /// The same for a row of a job, whose reply always has its confidence.
    pub fn prepare_row(engine: &Engine, request: Request, label: String) -> Result<(Prepared, Self)> {
        let (prepared, mut entry) = Self::prepare(engine, request)?;
        let settings = prepared.settings();
        if !(settings.is_constrained() || settings.logprobs || settings.trace > 0) {
            // Outside a job the same request is answered without confidence, so that is another reply.
            entry.key += "+confidence";
        }
        Ok((prepared.with_confidence(), Self { label: Some(label), ..entry }))
    }

    /// Fits the reply to another request with the same key. The unknown fields that a caller sent are not in
    /// the key, and are no business of the next caller's.
    pub fn adapt(&self, mut reply: Reply) -> Reply {
        reply.model.clone_from(&self.model_name);
        reply.warnings.retain(|warning| !is_unknown_field(warning));
        reply.warnings.splice(0..0, self.unknown_fields.iter().cloned());
        reply
    }
}

fn is_unknown_field(warning: &Warning) -> bool {
    warning.code == WarningCode::UnknownField
}

impl Recorder {
    /// Records the replies that the command `source` gets from `model`.
    pub fn new(store: Store, source: &'static str, mut model: Model) -> Self {
        model.name = absolute(model.name);
        for text in model.lora.iter_mut().chain(&mut model.vector) {
            let NamedFile { name, source } = NamedFile::parse(text);
            *text = NamedFile { name, source: absolute(source) }.to_string();
        }
        Self { store, source, model }
    }

    /// The store.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The stored run, if there is one and the request did not leave its seed to chance. Its reply has the
    /// timings of when it was generated.
    pub fn find(&self, entry: &Entry) -> Result<Option<Run>> {
        let found = if entry.is_repeatable { self.store.find(&entry.key)? } else { None };
        Ok(found.map(|run| Run { reply: entry.adapt(run.reply), ..run }))
    }

    /// Stores a reply, and returns its run's id.
    pub fn save(&self, entry: &Entry, reply: &Reply) -> Result<String> {
        // A replay should not need the files that only other requests used.
        let (mut model, setting) =
            (self.model.clone(), |name| reply.settings.get(name).unwrap_or(&Value::Null));
        model.lora.retain(|file| *setting("adapter") == NamedFile::parse(file).name);
        model.vector.retain(|file| setting("steer").get(NamedFile::parse(file).name).is_some());
        self.store.insert(entry, self.source, &model, reply)
    }
}

/// A replay may be run from another folder. A hub name stays as it is.
fn absolute(name: String) -> String {
    let path = std::path::absolute(&name).ok().filter(|_| Path::new(&name).exists());
    path.and_then(|path| path.into_os_string().into_string().ok()).unwrap_or(name)
}

/// A whole reply as a stream, so that a front end need not know where it came from.
pub fn events(reply: Reply) -> Vec<Event> {
    let mut events: Vec<_> = reply.echo.iter().cloned().map(Event::Echo).collect();
    for choice in &reply.choices {
        events.extend([Event::Delta(delta(choice)), Event::Finish(Box::new(choice.clone()))]);
    }
    events.push(Event::Done(Box::new(reply)));
    events
}

fn delta(choice: &Choice) -> Delta {
    let mut delta = Delta::default();
    delta.choice = choice.index;
    delta.text.clone_from(&choice.text);
    delta.reasoning = choice.reasoning.clone().unwrap_or_default();
    delta.logprobs = choice.logprobs.clone().unwrap_or_default();
    delta.steps = choice.trace.clone().unwrap_or_default();
    for (index, call) in choice.tool_calls.iter().cloned().enumerate() {
        let mut piece = ToolCallDelta::default();
        (piece.index, piece.id, piece.name, piece.arguments) =
            (index, Some(call.id), Some(call.name), call.arguments);
        delta.tool_calls.push(piece);
    }
    delta
}
