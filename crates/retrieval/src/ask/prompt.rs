//! The request that puts a question to the model, with its sources.

use pellucid_engine::{
    Engine, Error, ErrorKind, Field, FieldGroup, Input, Request, Result, Role, text_tokenizer,
};
use pellucid_text::Encode;

use crate::cut::with_heading;
use crate::search::Passage;

/// The most tokens of an answer, unless the request says.
const ANSWER_TOKENS: usize = 256;

/// A request's text, or its last message.
pub(super) fn question_of(request: &Request) -> Result<&str> {
    match request.input() {
        Some(Input::Text(text)) => Ok(text),
        Some(Input::Messages(messages)) if messages.last().is_some_and(|last| last.role == Role::User) => {
            Ok(&messages[messages.len() - 1].content)
        }
        _ => Err(Error::invalid(
            "question",
            "the question must be a text, or a user's message that comes last",
        )),
    }
}

/// Chance and long thinking add little to what can be read off a page, so both are off unless they are asked for.
pub(super) fn with_defaults(mut request: Request) -> Request {
    let has = |request: &Request, names: &[&str]| names.iter().any(|name| request.field(name).is_some());
    let sampling =
        Field::all().iter().filter(|field| field.group == FieldGroup::Sampling).map(|field| field.name);
    if !has(&request, &Vec::from_iter(sampling.chain(["n"]))) {
        request = request.temperature(0.0);
    }
    if !has(&request, &["enable_thinking", "reasoning_effort", "reasoning_budget", "chat_template_kwargs"]) {
        request = request.enable_thinking(false);
        if !has(&request, &["max_tokens", "min_tokens", "response_format"]) {
            request = request.max_tokens(ANSWER_TOKENS);
        }
    }
    request
}

/// The request with as many of `sources` as fit the context, and their number. It is checked even with none.
pub(super) fn with_sources(
    engine: &Engine,
    request: Request,
    question: &str,
    mut sources: &[Passage],
) -> Result<(Request, usize)> {
    loop {
        let grounded = request.clone().with_input(input(engine, &request, prompt(question, sources)));
        let is_cramped = match engine.prepare(grounded.clone()) {
            Ok(prepared) => {
                prepared.max_tokens()
                    < prepared.settings().max_tokens.unwrap_or(usize::MAX).min(ANSWER_TOKENS)
            }
            Err(error) if error.kind() == ErrorKind::ContextLength && sources.len() > 1 => true,
            Err(error) => return Err(error),
        };
        if !is_cramped || sources.len() <= 1 {
            return Ok((grounded, sources.len()));
        }
        sources = &sources[..sources.len() - 1];
    }
}

/// The best source comes last, next to the question, where a small model makes most of it.
fn prompt(question: &str, sources: &[Passage]) -> String {
    let texts = sources.iter().rev().map(|passage| with_heading(&passage.heading, &passage.text) + "\n\n");
    let texts = String::from_iter(texts);
    format!("{texts}Answer the question briefly, using only the text above.\nQuestion: {}", question.trim())
}

/// A message is always text. A raw prompt's special tokens would be parsed, so that one goes as ids.
fn input(engine: &Engine, request: &Request, prompt: String) -> Input {
    let tokenizer = engine.tokenizer();
    match request.input() {
        Some(Input::Messages(messages)) => {
            let mut messages = messages.clone();
            if let Some(last) = messages.last_mut() {
                last.content = prompt;
            }
            Input::Messages(messages)
        }
        _ if tokenizer.has_chat_template() && request.field("raw").is_none_or(|raw| raw == false) => {
            Input::Text(prompt)
        }
        _ => Input::Tokens(
            text_tokenizer(tokenizer)
                .encode_with(&(prompt + "\nAnswer:"), Encode { specials: false, bos: true }),
        ),
    }
}
