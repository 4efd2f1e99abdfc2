//! Tells a call without a tag from a constrained answer, when both may start with a brace.
//!
//! The model writes freely for as long as that is the start of a call, and nothing is released. Once it has named
//! a tool and opened the arguments, it is held to the call. If it writes anything else before that, the reply
//! goes back, and is written again as an answer.

use super::deltas::name_and_arguments;
use super::outline::Script;
use super::writer::Writer;
use crate::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Trial {
    None,
    UnderWay,
    /// The draws that declined the call would bias the answer, so that has draws of its own.
    Declined,
}

impl Writer {
    pub(super) fn needs_trial(&self) -> bool {
        let outline = &self.recipe.outline;
        outline.answer.is_some()
            && outline.has_bare_calls()
            && self.has_room_to_call(Script::OpenCall, self.left())
    }

    pub(super) fn begin_trial(&mut self) -> Result<()> {
        self.trial = Trial::UnderWay;
        self.call()
    }

    pub(super) fn declines_call(&mut self, token: u32) -> Result<bool> {
        let left = self.left();
        Ok(self.trial == Trial::UnderWay && !self.guard.masks(left)?.allows(token))
    }

    pub(super) fn end_trial_if_called(&mut self) {
        if self.trial == Trial::UnderWay {
            let json: Vec<u8> =
                self.transcript.entries.iter().flat_map(|entry| &entry.json).copied().collect();
            if name_and_arguments(&json, false).is_some() {
                self.trial = Trial::None;
            }
        }
    }

    pub(super) fn end_trial_with_answer(&mut self) -> Result<()> {
        if let Some((start, unconstrained)) = &self.fork {
            self.transcript.truncate(*start);
            self.guard = unconstrained.clone();
        }
        self.trial = Trial::Declined;
        self.answer()
    }
}
