//! Exactly what the model is given.

use pellucid_engine::Prompt;

use crate::terminal::Styled;
use crate::terminal::style::{PLAIN, marked};

/// The prompt with its real control tokens marked, so that they can be told from text that looks like them.
pub fn marked_prompt(prompt: &Prompt, color: bool) -> Styled {
    let (mut shown, mut at) = (Styled::default(), 0);
    for range in &prompt.control_ranges {
        shown.push(PLAIN, &prompt.text[at..range.start]);
        let token = &prompt.text[range.clone()];
        if color {
            shown.push(marked(153), token)
        } else {
            shown.push(PLAIN, format!("⟦{token}⟧"))
        }
        at = range.end;
    }
    shown.plain(&prompt.text[at..])
}
