//! The most memory that replies can come to hold, which is what they are admitted by.
//!
//! The sizes are those of the types involved, with their heap and the slack of growing lists, rounded up.

use super::{CHOICES_PER_LEXER, Recipe};
use crate::account::MOST_UNREAD;
use crate::runtime::MAX_RUNNING;

/// A choice that waits for its turn, and one that has ended, without their tokens.
const IDLE_CHOICE: usize = 1 << 10;
/// A prompt's token, in the recipe or in one running choice.
const PROMPT_TOKEN: usize = 24;
/// A token of a running choice: its entry, its point in the guard, and its rows in a parser.
const RUNNING_TOKEN: usize = 768;
/// A token of a finished choice: its id and its text.
const FINISHED_TOKEN: usize = 48;
/// What a parser adds to the compiled one as it goes.
const PARSER_GROWTH: usize = 512 << 10;

/// The sizes of a log-probability or a step, and of each of their candidates.
struct Sizes {
    logprob: usize,
    top: usize,
    step: usize,
    candidate: usize,
}

const WHOLE: Sizes = Sizes { logprob: 224, top: 128, step: 1024, candidate: 144 };
const PACKED: Sizes = Sizes { top: 16, candidate: 32, ..WHOLE };

/// What becomes of a reply's log-probabilities and steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// They are in the reply, and the caller comes to hold as much as this many copies.
    Whole {
        /// With the reply's own.
        copies: usize,
    },
    /// They are in the deltas alone, and the caller keeps them as ids and numbers.
    Packed,
    /// They are in the deltas alone, and the caller keeps none.
    Streamed,
}

/// Bytes.
pub(crate) struct Demand {
    /// From the start.
    pub held: usize,
    /// Once the replies run, however short they are.
    pub running: usize,
    /// For each token that the choices may have.
    pub per_token: usize,
}

impl Demand {
    /// Of requests that differ only in their prompts, and so share what was compiled.
    pub fn of(recipes: &[&Recipe], delivery: Delivery) -> Self {
        let Some(&first @ Recipe { settings, outline, vocab, .. }) = recipes.first() else {
            return Self { held: 0, running: 0, per_token: 0 };
        };
        let lengths = || recipes.iter().map(|recipe| recipe.prompt.token_ids.len());
        let (prompt_tokens, longest): (usize, _) = (lengths().sum(), lengths().max().unwrap_or(0));
        let choices = recipes.len() * settings.n;
        let at_once = choices.min(MAX_RUNNING);
        let labels = settings.labels.as_ref().map_or(0, Vec::len);

        let compiled: usize = outline.constraints().map(|it| it.bytes()).sum();
        let parsers = outline.constraints().map(|constraint| {
            let lexers = recipes.len() * settings.n.div_ceil(CHOICES_PER_LEXER);
            let lexers = if constraint.is_large() { lexers.min(at_once) } else { at_once };
            lexers * constraint.bytes() + at_once * PARSER_GROWTH
        });
        let echoed = if settings.echo && settings.logprobs { prompt_tokens } else { 0 };
        let whole = details(first, &WHOLE);
        let (kept, in_flight) = match delivery {
            Delivery::Whole { copies } => (copies * whole, 0),
            Delivery::Packed => (details(first, &PACKED), at_once * whole),
            Delivery::Streamed => (0, at_once * whole + MOST_UNREAD),
        };
        Self {
            held: prompt_tokens * (PROMPT_TOKEN + labels * size_of::<u32>())
                + recipes.len() * (first.settings_bytes + vocab / 8)
                + choices * IDLE_CHOICE
                + compiled
                + first.ban_bytes,
            running: at_once * (longest * PROMPT_TOKEN + vocab)
                + parsers.sum::<usize>()
                // One echo is in the reply, and one in an event or a response.
                + 2 * echoed * (WHOLE.logprob + settings.top_logprobs * WHOLE.top)
                + in_flight,
            per_token: at_once * RUNNING_TOKEN + choices * (FINISHED_TOKEN + kept),
        }
    }
}

/// The bytes of one token's log-probability and step. A step has two lists of candidates.
fn details(Recipe { settings, vocab, .. }: &Recipe, sizes: &Sizes) -> usize {
    let logprob = sizes.logprob + settings.top_logprobs.min(*vocab) * sizes.top;
    let step = sizes.step + 2 * settings.trace.min(*vocab) * sizes.candidate;
    usize::from(settings.logprobs) * logprob + usize::from(settings.trace > 0) * step
}

/// Roughly what an event holds while it waits to be read.
pub fn event_bytes(event: &crate::Event) -> usize {
    let crate::Event::Delta(delta) = event else { return size_of::<crate::Event>() };
    let logprobs = delta.logprobs.iter().map(|it| WHOLE.logprob + it.top.len() * WHOLE.top);
    let steps = delta
        .steps
        .iter()
        .map(|it| WHOLE.step + (it.candidates.len() + it.survivors.len()) * WHOLE.candidate);
    size_of::<crate::Event>() + delta.text.len() + logprobs.chain(steps).sum::<usize>()
}
