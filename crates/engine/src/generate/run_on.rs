//! Tokens that end a call's JSON and run on into the line break of the markup after it.
//!
//! Qwen's and Granite's vocabularies have `"}}\n` as one token, and their models end a call with nothing else.
//! The constraint judges such a token by its stem, which is the token without the line break.

use pellucid_text::{Body, CallSyntax, Tokenizer};

use super::outline::Section;
use super::writer::Writer;

#[derive(Clone, Copy)]
pub(super) struct RunOn {
    pub token: u32,
    pub stem: u32,
}

impl RunOn {
    /// Those of a vocabulary, if a call in `syntax` can have one.
    pub fn all(tokenizer: &Tokenizer, syntax: &CallSyntax) -> Vec<Self> {
        if !matches!(syntax.body, Body::Json { .. }) || syntax.close.first() != Some(&"\n") {
            return Vec::new();
        }
        let of = |token| {
            let stem =
                tokenizer.reply_bytes(token).strip_suffix(b"\n").filter(|stem| stem.ends_with(b"}"))?;
            let [stem] = tokenizer.encode_exact(stem)[..] else { return None };
            Some(Self { token, stem })
        };
        (0..tokenizer.vocab_size() as u32).filter_map(of).collect()
    }
}

impl Writer {
    /// Those whose stem would end the call here.
    pub(super) fn run_ons(&mut self) -> Vec<RunOn> {
        let calls = self.recipe.outline.calls.as_ref().filter(|_| self.section == Section::Call);
        let all = calls.into_iter().flat_map(|calls| &calls.run_ons).copied();
        all.filter(|run_on| self.guard.ends_json(run_on.stem)).collect()
    }

    /// The token that the guard judges for `token`.
    pub(super) fn stem_of(&mut self, token: u32) -> u32 {
        self.run_ons().iter().find(|run_on| run_on.token == token).map_or(token, |run_on| run_on.stem)
    }

    /// Whether the token that ended a call has written the line break after it.
    pub(super) fn ran_on(&self) -> bool {
        let last = self.transcript.entries.last().map(|entry| entry.sample.token);
        self.recipe.outline.calls.iter().flat_map(|calls| &calls.run_ons).any(|it| Some(it.token) == last)
    }
}
