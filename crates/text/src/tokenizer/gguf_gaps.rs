//! What a GGUF file's tokenizer leaves unsaid or gets wrong, and what the model's own tokenizer does there.

use pellucid_checkpoint::Metadata;
use serde_json::{Value, json};

use super::alphabet::SPACE_MARK;
use super::build::{END_OF_TURN, MergeOrder};
use super::json::split_merges;
use crate::Result;

const START_OF_TURN: [&str; 4] =
    ["<start_of_turn>", "<|im_start|>", "<|start_header_id|>", "<|end_header_id|>"];

/// Some converters give these the type of ordinary text. They would then be split, and no reply would end.
pub(super) fn marks_a_turn(token: &str) -> bool {
    START_OF_TURN.contains(&token) || END_OF_TURN.contains(&token)
}

/// The order of a SentencePiece vocabulary's merges, with a warning if it had to be inferred.
///
/// A file that was converted from `tokenizer.json` has one score, -1000, for every token.
pub(super) fn merge_order<'a>(
    metadata: &'a Metadata,
    tokens: &[String],
    scores: &[f32],
) -> Result<(MergeOrder<'a>, Option<String>)> {
    // Bytes and control tokens, which are written in angle brackets, are never merged.
    let merged =
        tokens.iter().zip(scores).filter(|(token, _)| !token.starts_with('<') && token.chars().count() > 1);
    let merged: Vec<f32> = merged.map(|(_, &score)| score).collect();
    if merged.len() < 2 || merged.iter().any(|&score| score != merged[0]) {
        return Ok((MergeOrder::Scored(scores.to_vec()), None));
    }
    if let Some(merges) =
        metadata.get::<&[String]>("tokenizer.ggml.merges")?.filter(|merges| !merges.is_empty())
    {
        return Ok((MergeOrder::Listed(split_merges(merges.iter().map(String::as_str))?), None));
    }
    // SentencePiece numbers its tokens from the best score down, but joins runs of spaces last.
    let score = |(id, token): (usize, &String)| match token.chars().all(|it| it == SPACE_MARK) {
        true => f32::MIN,
        false => -(id as f32),
    };
    let warning = "this GGUF file gives all tokens the same score and lists no merges, so they are merged in order \
                   of id\n  if its ids differ from the model's own, use a file converted from tokenizer.model";
    Ok((MergeOrder::Scored(tokens.iter().enumerate().map(score).collect()), Some(warning.into())))
}

/// The pre-tokenizer of a SentencePiece vocabulary that puts a space before the start of a text only.
///
/// GGUF can only say that a space follows every control token, as in Llama 2. Mistral stopped that in the
/// vocabulary that made `[INST]` one token.
pub(super) fn space_at_start_only(tokens: &[String]) -> Option<Value> {
    let metaspace =
        json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false});
    tokens.iter().any(|token| token == "[INST]").then_some(metaspace)
}
