//! What `why` found: the prompt shaded by effect, its strongest parts, and the reply without them.

use anstyle::Style;
use pellucid_engine::{Input, Part, Why};
use pellucid_problem::{counted, excerpt};

use crate::terminal::numbers::likelihood;
use crate::terminal::style::{AGAINST, BOLD, DIM, HEAT, PLAIN};
use crate::terminal::{Out, Styled, Table, styled};

/// The most parts that are listed for the reply, and against it.
const MOST_FOR: usize = 8;
const MOST_AGAINST: usize = 3;
/// A smaller effect would be printed as zero.
const LEAST_LISTED: f64 = 0.005;

/// `prompt` is drawn first, if it is given.
pub fn causes(why: &Why, prompt: Option<&Input>, out: &Out) -> Styled {
    let mut text = prompt.map(|prompt| shaded(why, prompt)).unwrap_or_default();
    text.append(reply(why));
    if why.parts.iter().any(|part| part.effect.is_some_and(|effect| effect.abs() >= LEAST_LISTED)) {
        text.append(ranking(why, out.room()));
    }
    let unmeasured = why.parts.iter().filter(|part| part.effect.is_none()).count();
    if unmeasured > 0 {
        text.push(DIM, format!("{} ruled out in groups.\n", counted(unmeasured, "other part")));
    }
    let matters = |part: &Part| part.effect.is_some_and(|effect| effect >= why.threshold);
    let opposes = |part: &Part| part.effect.is_some_and(|effect| effect <= -why.threshold);
    let verdict = match why.parts.split_last() {
        Some((last, _)) if why.from_memory && matters(last) => {
            "Nothing in the prompt matters but its last sentence. Whatever that does not say came from the model's memory."
        }
        _ if why.from_memory && why.parts.iter().any(opposes) => {
            "Nothing in the prompt speaks for it, so it came from the model's memory."
        }
        _ if why.from_memory => "Nothing in the prompt matters, so the model spoke from memory.",
        Some((_, others)) if !others.iter().any(matters) => {
            "Several parts matter together, and none of them alone."
        }
        _ => "",
    };
    if !verdict.is_empty() {
        text.push(PLAIN, format!("\n{verdict}\n"));
    }
    if let Some(without) = &why.without {
        let parts = match without.parts[..] {
            [only] => format!("part {only}"),
            [first, .., last] if without.parts.len() > 3 => format!("parts {first} to {last}"),
            _ => format!("parts {}", Vec::from_iter(without.parts.iter().map(usize::to_string)).join(", ")),
        };
        let cut = if without.truncated { ", cut short" } else { "" };
        text.push(DIM, format!("\n── reply without {parts}{cut} ──\n"));
        text.push(PLAIN, format!("{}\n", without.reply));
    }
    text
}

fn reply(why: &Why) -> Styled {
    let text = styled(DIM, "── reply ──\n");
    let (text, what) = match why.reply.split_once(&why.span).filter(|_| why.span != why.reply) {
        Some((before, after)) => (text.plain(before).with(BOLD.underline(), &why.span).plain(after), None),
        None => (text.plain(&why.reply), Some("It").filter(|_| why.span == why.reply)),
    };
    let what = what.map_or_else(|| format!("{:?}", excerpt(&why.span, 40)), str::to_owned);
    let chance = format!("{what} has a probability of {}", likelihood(why.logprob));
    text.with(
        DIM,
        format!("\n\n{chance}.\nA part's effect is the log-probability that it loses without that part.\n"),
    )
}

/// The strongest parts for the reply, and then the strongest against it.
fn ranking(why: &Why, room: usize) -> Table {
    let measured = why.parts.iter().enumerate().filter_map(|(index, part)| Some((part.effect?, index)));
    let mut ranked: Vec<_> = measured.filter(|(effect, _)| effect.abs() >= LEAST_LISTED).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let (helping, against) = ranked.split_at(ranked.partition_point(|&(effect, _)| effect > 0.0));
    let listed = helping.iter().take(MOST_FOR).chain(&against[against.len().saturating_sub(MOST_AGAINST)..]);

    let several = why.parts.iter().any(|part| part.message > 0);
    let mut table = Table::new([">effect", ">part", if several { ">message" } else { "" }, "text"]);
    for &(effect, index) in listed {
        let part = &why.parts[index];
        table.row([
            styled(shade(why, effect), format!("{effect:+.2}")),
            styled(DIM, index.to_string()),
            styled(DIM, if several { part.message.to_string() } else { String::new() }),
            excerpt(part.text.trim(), room.saturating_sub(26).max(20)).into(),
        ]);
    }
    table
}

/// Darker for each doubling, from a quarter of the threshold on.
fn shade(why: &Why, effect: f64) -> Style {
    let level = [0.25, 1.0, 2.0, 4.0].iter().filter(|&&times| effect.abs() >= times * why.threshold).count();
    if effect > 0.0 { HEAT[level] } else { AGAINST[level] }
}

fn shaded(why: &Why, prompt: &Input) -> Styled {
    let messages = match prompt {
        Input::Messages(messages) => {
            messages.iter().map(|it| (it.role.as_str(), it.content.as_str())).collect()
        }
        Input::Text(text) => vec![("prompt", text.as_str())],
        _ => Vec::new(),
    };
    let mut text = Styled::default();
    for (index, (role, content)) in messages.into_iter().enumerate() {
        text.push(DIM, format!("── {role} ──\n"));
        let (mut rest, mut position) = (content.chars(), 0);
        for part in why.parts.iter().filter(|part| part.message == index) {
            let start = part.end - part.text.trim_start().chars().count();
            let mut take = |count| String::from_iter(rest.by_ref().take(count));
            text.push(PLAIN, take(start - position));
            text.push(part.effect.map_or(PLAIN, |effect| shade(why, effect)), take(part.end - start));
            position = part.end;
        }
        text.push(PLAIN, format!("{}\n", rest.as_str()));
    }
    text.with(HEAT[3], " for the reply ").plain(" ").with(AGAINST[3], " against it ").plain("\n\n")
}
