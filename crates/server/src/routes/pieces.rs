//! A prompt's tokens with all that can be said of them: where each came from, its merges, and the cost.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use pellucid_engine::{Engine, Error, FieldGroup, Input, Merge, Prompt, Request, Token};
use pellucid_problem::Problem;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Route;
use super::inspect::{inspection, prompt_body};
use crate::error::ApiResult;

/// A token is a hundred times its text's size here; `/tokenize` counts more.
const MAX_TOKENS: usize = 1 << 18;
const MAX_TOKENS_WITH_MERGES: usize = 1 << 10;

pub(super) fn routes() -> Vec<Route> {
    let body = prompt_body(|group| matches!(group, FieldGroup::Prompt | FieldGroup::Tools));
    vec![inspection("/v1/inspect/tokens", "Gives a prompt's tokens with their origin and cost", body, tokens)]
}

#[derive(Deserialize, ToSchema)]
struct TokensQuery {
    /// Lists the merges that build each token.
    #[serde(default)]
    merges: bool,
    /// The price of a million tokens of input.
    price_in: Option<f64>,
    /// The price of a million tokens of output.
    price_out: Option<f64>,
}

#[derive(Serialize)]
struct Pieces {
    count: usize,
    /// How many of them the chat template added.
    from_template: usize,
    /// Of the caller's own text and tokens.
    characters_per_token: Option<f64>,
    context_share: f64,
    cost_in: Option<f64>,
    cost_out: Option<f64>,
    tokens: Vec<Piece>,
}

#[derive(Serialize)]
struct Piece {
    #[serde(flatten)]
    token: Token,
    special: bool,
    from_template: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    merges: Option<Vec<Merge>>,
}

fn tokens(engine: &Engine, query: TokensQuery, request: Request) -> ApiResult<Pieces> {
    let (price_in, price_out) = (price("price_in", query.price_in)?, price("price_out", query.price_out)?);
    let tokenizer = engine.tokenizer();
    let mut prompt = tokenizer.prompt(&request)?;
    prompt.user_ranges = own_ranges(&prompt, request.input());
    let (count, limit) =
        (prompt.token_ids.len(), if query.merges { MAX_TOKENS_WITH_MERGES } else { MAX_TOKENS });
    if count > limit {
        let problem = Problem::new(format!("the text has {count} tokens, but at most {limit} are listed"));
        return Err(Error::invalid("prompt", problem.remedy("/tokenize counts more")).into());
    }

    let unmarked = |&id: &u32| Piece {
        token: tokenizer.token(id),
        special: tokenizer.is_special(id),
        from_template: false,
        merges: query.merges.then(|| tokenizer.merges(id)),
    };
    let mut tokens: Vec<Piece> = prompt.token_ids.iter().map(unmarked).collect();
    mark_template(&mut tokens, &prompt);
    let from_template = tokens.iter().filter(|piece| piece.from_template).count();
    let characters: usize =
        prompt.user_ranges.iter().map(|own| prompt.text[own.clone()].chars().count()).sum();
    let cost = |price: f64| price * count as f64 / 1e6;
    Ok(Pieces {
        count,
        from_template,
        characters_per_token: (count > from_template)
            .then(|| characters as f64 / (count - from_template) as f64),
        context_share: count as f64 / engine.context() as f64,
        cost_in: price_in.map(cost),
        cost_out: price_out.map(cost),
        tokens,
    })
}

fn price(name: &str, price: Option<f64>) -> ApiResult<Option<f64>> {
    match price {
        Some(price) if price < 0.0 => {
            Err(Error::invalid(name, format!("`{name}` is {price}, but must be 0 or more")).into())
        }
        price => Ok(price),
    }
}

/// The caller's own bytes of a prompt. The prompt's `user_ranges` leave out the whitespace at a message's ends, and
/// take in a start token that the tokenizer put before plain text.
fn own_ranges(prompt: &Prompt, input: Option<&Input>) -> Vec<Range<usize>> {
    let texts: Vec<&str> = match input {
        Some(Input::Text(text)) => vec![text],
        Some(Input::Messages(messages)) => messages.iter().map(|message| message.content.as_str()).collect(),
        _ => return prompt.user_ranges.clone(),
    };
    let start_token = prompt.control_ranges.first().filter(|control| control.start == 0);
    let added = start_token.filter(|&control| {
        !texts.first().is_some_and(|text| text.starts_with(&prompt.text[control.clone()]))
    });
    let mut by_core: HashMap<&str, VecDeque<&str>> = HashMap::new();
    for text in texts {
        by_core.entry(text.trim()).or_default().push_back(text);
    }
    let widen = |range: &Range<usize>| {
        let (start, end) = (range.start.max(added.map_or(0, |control| control.end)), range.end);
        let text =
            by_core.get_mut(prompt.text.get(start..end)?).and_then(VecDeque::pop_front).unwrap_or_default();
        let (before, after) = (&text[..text.len() - text.trim_start().len()], &text[text.trim_end().len()..]);
        let start = prompt.text[..start].strip_suffix(before).map_or(start, str::len);
        let end = if prompt.text[end..].starts_with(after) { end + after.len() } else { end };
        (start < end).then_some(start..end)
    };
    prompt.user_ranges.iter().filter_map(widen).collect()
}

/// Marks the tokens that hold none of the caller's text.
fn mark_template(tokens: &mut [Piece], prompt: &Prompt) {
    let (mut controls, mut start) = (prompt.control_ranges.iter().peekable(), 0);
    let text = prompt.text.as_bytes();
    for piece in tokens {
        let bytes = piece.token.bytes.as_slice();
        // Normalization can change a text's length, so the place is found anew at each control token.
        let control = controls.next_if(|&control| piece.special && text[control.clone()] == *bytes);
        let added_space = bytes.first() == Some(&b' ') && text.get(start) != Some(&b' ');
        let span = control.cloned().unwrap_or(start..start + bytes.len() - usize::from(added_space));
        let own = &prompt.user_ranges;
        let next_own = own.get(own.partition_point(|own| own.end <= span.start));
        piece.from_template = next_own.is_none_or(|own| own.start >= span.end.max(span.start + 1));
        start = span.end;
    }
}
