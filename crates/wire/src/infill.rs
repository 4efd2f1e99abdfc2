//! A completion's `suffix`: the model writes what belongs between the prompt and it.

use pellucid_engine::{Error, Input, Request, Result, Tokenizer, text_tokenizer};
use pellucid_problem::Problem;

/// The tokens that stand before the prefix, the suffix and the middle, as each family spells them.
const MARKERS: [[&str; 3]; 4] = [
    ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"],
    ["<fim_prefix>", "<fim_suffix>", "<fim_middle>"],
    ["<fim-prefix>", "<fim-suffix>", "<fim-middle>"],
    ["<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"],
];

/// Tokens that follow a middle in training. An instruction-tuned model does not list them as its ends.
const ENDS: [&str; 6] =
    ["<|endoftext|>", "<|end_of_text|>", "<|fim_pad|>", "<|file_sep|>", "<|file_separator|>", "<file_sep>"];

/// The same request, with its prompt laid out for filling in the middle.
pub(crate) fn with_suffix(request: Request, suffix: &str, tokenizer: &Tokenizer) -> Result<Request> {
    let id = |token: &str| text_tokenizer(tokenizer).token_id(token);
    let Some([before, between, after]) = MARKERS.iter().find(|set| set.iter().all(|it| id(it).is_some()))
    else {
        let problem =
            Problem::new("`suffix` needs fill-in-the-middle tokens, but this model's vocabulary has none");
        return Err(Error::invalid("suffix", problem.remedy("leave it out, or load a model made for code")));
    };
    let prefix = match request.input() {
        Some(Input::Text(text)) => text.clone(),
        Some(Input::Tokens(ids)) => tokenizer.detokenize(ids)?,
        _ => String::new(),
    };
    let given = request.field("stop_token_ids").and_then(|ids| serde_json::from_value::<Vec<u32>>(ids).ok());
    let ends = given.into_iter().flatten().chain(ENDS.into_iter().filter_map(id));
    Ok(request
        .stop_token_ids(ends)
        .with_input(Input::Text(format!("{before}{prefix}{between}{suffix}{after}"))))
}
