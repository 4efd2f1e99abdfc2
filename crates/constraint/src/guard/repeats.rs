//! What happens when a model starts to repeat a string under `uniqueItems`.
//!
//! No valid ending follows the closing quote, so that is refused in any case. But the model would then go on
//! inside the string, and write `apple2`. So a string is held back while it could be a repeat, and the reply
//! goes back to its start as it does for a banned text.

use super::{Guard, Verdict};
use crate::Error;
use crate::ban::Found;

impl Guard {
    /// Turns down a token after which no ending was found.
    pub(super) fn reject_dead(&mut self, bytes: &[u8]) -> Result<Verdict, Error> {
        let in_string = bytes.split_inclusive(|&byte| byte == b'"').next().unwrap_or_default();
        let rewound =
            self.repeat_start(in_string).map(|start| self.rewind_to_start(Found(start))).transpose()?;
        Ok(rewound.flatten().unwrap_or_else(|| self.draw_again()))
    }

    /// Where the string that is being written starts, if with `more` it starts as an earlier one did.
    pub(super) fn repeat_start(&self, more: &[u8]) -> Option<usize> {
        self.here().json.as_ref().filter(|json| self.has_unique_items() && json.is_in_string())?;
        let text = self.constrained_text();
        let is_escaped =
            |at: usize| text[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
        let quote = (0..text.len()).rfind(|&at| text[at] == b'"' && !is_escaped(at))?;
        let string = [&text[quote..], more].concat();
        let is_repeat =
            text[..quote].windows(string.len()).any(|earlier| earlier[0] == b'"' && earlier == string);
        is_repeat.then_some(self.text.len() - text.len() + quote + 1)
    }

    pub(super) fn has_unique_items(&self) -> bool {
        self.schema().is_some_and(|schema| schema.has_unique_items)
    }
}
