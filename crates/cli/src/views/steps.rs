//! The tables that follow a reply: its steps, its log-probabilities and its vote.

use anyhow::Result;
use pellucid_engine::{Logprob, Reply, Step, Vote};

use crate::terminal::numbers::{grouped, percent};
use crate::terminal::style::{BOLD, DIM, PLAIN};
use crate::terminal::{Out, Styled, Table, quoted, quoted_bytes, styled};

/// Prints what the reply holds beside its text. `trace` is false if only we wanted the steps.
pub fn print_details(reply: &Reply, trace: bool) -> Result<()> {
    let mut out = Out::stdout();
    let mut section = |title: String, table: Table| {
        out.line(styled(DIM, format!("\n── {title} ──")))?;
        out.write(table)
    };
    if let Some(logprobs) = reply.echo.as_ref().and_then(|echo| echo.logprobs.as_ref()) {
        section("logprobs of the prompt".into(), logprobs_table(logprobs))?;
    }
    for choice in &reply.choices {
        let of = if reply.choices.len() > 1 { format!(" of choice {}", choice.index) } else { String::new() };
        if let Some(steps) = choice.trace.as_ref().filter(|_| trace) {
            section(format!("trace{of}"), steps_table(steps, 0..steps.len(), false))?;
        }
        if let Some(logprobs) = choice.logprobs.as_ref().filter(|logprobs| !logprobs.is_empty()) {
            section(format!("logprobs{of}"), logprobs_table(logprobs))?;
        }
    }
    if let Some(vote) = &reply.vote {
        section("vote".into(), vote_table(vote, reply.choices.len()))?;
    }
    Ok(())
}

/// A row for each of the `shown` steps. Steps picked from here and there need the text that led to them.
pub fn steps_table(steps: &[Step], shown: impl Iterator<Item = usize>, with_lead_in: bool) -> Table {
    let after = if with_lead_in { ">after" } else { "" };
    let headings = [">step", after, "token", ">model", ">final", ">bits", ">kept", "other candidates"];
    let rows: Vec<_> = shown.map(|index| (figures(steps, index, with_lead_in), &steps[index])).collect();

    // The candidates fold into whatever room the figures leave.
    let mut measured = Table::new(headings);
    rows.iter().for_each(|(figures, _)| measured.row(figures.clone()));
    let room = Out::stdout().room().saturating_sub(measured.offset(FIGURES));
    let mut table = Table::new(headings);
    for (mut figures, step) in rows {
        for line in other_candidates(step, room) {
            table.row(std::mem::take(&mut figures).into_iter().chain([line]));
        }
    }
    table
}

const FIGURES: usize = 7;

fn figures(steps: &[Step], index: usize, with_lead_in: bool) -> [Styled; FIGURES] {
    const LEAD_IN_TOKENS: usize = 3;
    let step = &steps[index];
    let before = steps[index.saturating_sub(LEAD_IN_TOKENS)..index].iter();
    let before: Vec<_> = before.flat_map(|step| step.token.bytes.iter().copied()).collect();
    let chosen = step.candidates.iter().find(|candidate| candidate.id == step.token.id);
    // An end-of-sequence token adds no bytes to the reply, but has a name.
    let name = chosen.filter(|_| step.token.bytes.is_empty()).map(|chosen| quoted(&chosen.text));
    [
        styled(DIM, index.to_string()),
        styled(DIM, if with_lead_in && index > 0 { quoted_bytes(&before) } else { String::new() }),
        styled(BOLD, name.unwrap_or_else(|| quoted_bytes(&step.token.bytes))),
        percent(step.logprob.exp()).into(),
        chosen.map(|chosen| percent(chosen.final_probability)).unwrap_or_default().into(),
        format!("{:.2}", step.model.entropy_bits).into(),
        grouped(step.r#final.kept).into(),
    ]
}

/// At least one line.
fn other_candidates(step: &Step, room: usize) -> Vec<Styled> {
    let (mut lines, mut line, mut used) = (Vec::new(), Styled::default(), 0);
    for other in step.candidates.iter().filter(|candidate| candidate.id != step.token.id) {
        let entry = format!("{} {}", quoted(&other.text), percent(other.model_probability));
        let entry = match &other.removed_by {
            Some(stage) => styled(DIM, format!("{entry} ({stage})")),
            None => entry.into(),
        };
        if used > 0 && used + entry.width() > room {
            lines.push(std::mem::take(&mut line));
            used = 0;
        }
        line.push(PLAIN, if used > 0 { "  " } else { "" });
        used += entry.width() + 2;
        line.append(entry);
    }
    lines.push(line);
    lines
}

fn logprobs_table(logprobs: &[Logprob]) -> Table {
    let any_top = logprobs.iter().any(|entry| !entry.top.is_empty());
    let mut table = Table::new([">id", "token", ">logprob", if any_top { "likeliest" } else { "" }]);
    for Logprob { token, logprob, top, .. } in logprobs {
        let top = top.iter().map(|top| format!("{} {:.4}", quoted_bytes(&top.token.bytes), top.logprob));
        table.row([
            token.id.to_string(),
            quoted_bytes(&token.bytes),
            logprob.map(|logprob| format!("{logprob:.4}")).unwrap_or_default(),
            top.collect::<Vec<_>>().join("  "),
        ]);
    }
    table
}

fn vote_table(vote: &Vote, choices: usize) -> Table {
    let mut counts: Vec<_> = vote.counts.iter().map(|(answer, &votes)| (answer, votes)).collect();
    counts.sort_by_key(|&(answer, votes)| (std::cmp::Reverse(votes), Some(answer) != vote.answer.as_ref()));
    let most = counts.first().map(|&(_, votes)| votes);
    let share = |votes: usize| percent(votes as f64 / choices as f64);
    let mut table = Table::new([">votes", ">share", "", "answer"]);
    for &(answer, votes) in &counts {
        let place = if vote.tied { "tied" } else { "winner" };
        let (style, place) = if Some(votes) == most { (BOLD, place) } else { (PLAIN, "") };
        table.row(
            [votes.to_string(), share(votes), place.into(), quoted(answer)].map(|cell| styled(style, cell)),
        );
    }
    let silent = choices - counts.iter().map(|&(_, votes)| votes).sum::<usize>();
    if silent > 0 {
        let cells = [silent.to_string(), share(silent), String::new(), "none: cut short or unmatched".into()];
        table.row(cells.map(|cell| styled(DIM, cell)));
    }
    table
}
