//! What is worth saying about a prompt, or about how a choice went.

use pellucid_problem::{counted, grouped};

use super::outline::Section;
use super::writer::{Ending, Writer};
use crate::{OnLoop, Prompt, StopCause, Tokenizer, Warning, WarningCode};

/// A gap in logits under which the runner-up was within 5% of the winner's probability.
const NEAR_TIE: f32 = 0.05;
const NEARLY_ALL_MASS: f64 = 0.99;

pub(crate) fn dropped_from_prompt(tokens: usize) -> Option<Warning> {
    let message =
        || format!("{} of the prompt's oldest tokens were dropped to fit the context", grouped(tokens));
    (tokens > 0).then(|| Warning::new(WarningCode::ContextDropped, message()))
}

pub(crate) fn history_fitted(prompt: &Prompt) -> Option<Warning> {
    let repairs: Vec<_> = prompt.repairs.iter().map(|repair| repair.description()).collect();
    let message =
        format!("the chat template could not take the messages as they were, so {}", repairs.join("; "));
    (!repairs.is_empty()).then(|| Warning::new(WarningCode::HistoryFitted, message))
}

pub(crate) fn unknown_character(tokenizer: &Tokenizer, text: &str) -> Option<Warning> {
    let code = u32::from(tokenizer.text().unwritable(text)?);
    let message = format!("the model's vocabulary cannot spell U+{code:04X}, so the model does not see it");
    Some(Warning::new(WarningCode::UnknownCharacter, message))
}

/// `dropped` counts the tokens that the window slid past.
pub(super) fn of_choice(writer: &Writer, ending: Ending, dropped: usize) -> Vec<Warning> {
    let slid = (dropped > 0).then(|| {
        let message =
            format!("the context filled in mid-reply, and {} old tokens were dropped", grouped(dropped));
        Warning::new(WarningCode::ContextDropped, message)
    });
    let all = [unfinished(writer, ending), cycle(writer), slid, near_tie(writer), lost_mass(writer)];
    all.into_iter().flatten().collect()
}

fn unfinished(writer: &Writer, ending: Ending) -> Option<Warning> {
    let (limit, way_out) = match ending.cause {
        StopCause::DeadEnd => {
            let message = "the bans or a custom stage left no token to choose, so the reply ends there";
            return Some(Warning::new(WarningCode::DeadEnd, message));
        }
        _ if writer.recipe.budget.tokens == 0 => return None,
        StopCause::MaxTokens if writer.recipe.settings.max_tokens.is_none() => {
            ("the limit on reported candidates", "lower `trace`, `top_logprobs` or `n`")
        }
        StopCause::MaxTokens => ("`max_tokens`", "raise it"),
        StopCause::ContextFull => ("the context", "shorten the prompt"),
        _ => return None,
    };
    let tokens = counted(writer.recipe.budget.tokens, "token");
    let (code, what) = match ending.closed_early {
        true => (WarningCode::ClosedEarly, "the JSON is valid but may be incomplete: it was closed to fit"),
        false => (WarningCode::Truncated, "the reply was cut at"),
    };
    Some(Warning::new(code, format!("{what} the {tokens} that {limit} allows; {way_out} for more")))
}

fn cycle(writer: &Writer) -> Option<Warning> {
    let cycle = writer.transcript.loops.cycle()?;
    let (period, start) = (grouped(cycle.period), grouped(cycle.start + 1));
    let end_it =
        if writer.recipe.settings.on_loop == OnLoop::Warn { ", and `on_loop` stop ends it" } else { "" };
    let message = format!(
        "from token {start} the reply repeats a run of {period}; a higher temperature or `dry_multiplier` 0.8 \
         makes a loop less likely{end_it}"
    );
    Some(Warning::new(WarningCode::Loop, message))
}

fn near_tie(writer: &Writer) -> Option<Warning> {
    let Writer { recipe, transcript, .. } = writer;
    let leads =
        transcript.entries.iter().zip(1..).filter_map(|(entry, at)| Some((entry, entry.sample.lead?, at)));
    let (entry, lead, at) = leads.min_by(|a, b| a.1.gap.total_cmp(&b.1.gap))?;
    // The runner-up could be a banned text.
    if lead.gap >= NEAR_TIE || recipe.settings.server_bans > 0 {
        return None;
    }
    let [winner, loser] = [entry.sample.token, lead.runner_up].map(|id| recipe.tokenizer.token(id).text);
    let (at, gap) = (grouped(at), lead.gap);
    let message = format!(
        "at token {at} {winner:?} beat {loser:?} by only {gap:.3} in logit, so a small change to the prompt or \
         the model could give another reply"
    );
    Some(Warning::new(WarningCode::NearTie, message))
}

fn lost_mass(writer: &Writer) -> Option<Warning> {
    let healed = usize::from(writer.recipe.healing.is_some());
    let entries = writer.transcript.entries.iter().zip(1..).skip(healed);
    let mut forced = entries.filter(|(entry, _)| {
        matches!(entry.section, Section::Form | Section::Call)
            && entry.sample.confidence.is_some_and(|figures| figures.masked_mass > NEARLY_ALL_MASS)
    });
    let first = grouped(forced.next()?.1);
    let (count, length) = (grouped(1 + forced.count()), grouped(writer.transcript.len()));
    let message = format!(
        "at {count} of {length} tokens, first at token {first}, the constraint removed over 99% of the model's \
         probability; a prompt that asks for this form usually gets better content"
    );
    Some(Warning::new(WarningCode::ConstraintMass, message))
}
