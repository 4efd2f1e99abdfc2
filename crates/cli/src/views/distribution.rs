//! One step in full: the candidates before and after the sampler, the funnel of stages, and the draw.

use pellucid_engine::Step;

use crate::terminal::numbers::{grouped, percent};
use crate::terminal::style::{ACCENT, BOLD, DIM, PLAIN, REMOVED};
use crate::terminal::{Out, Styled, Table, bar, quoted, quoted_bytes, styled};

/// `spelling` gives the bytes of a token, whose text may be only part of a character.
pub fn distribution(step: &Step, vocab: usize, spelling: impl Fn(u32) -> Vec<u8>, out: &Out) -> Styled {
    let name = |id| quoted_bytes(&spelling(id));
    let mut shown = Styled::from(candidates(step, vocab, &name, out)).plain("\n");
    shown.append(stages(step, vocab));
    let how = step.draw.map_or("greedy decoding".into(), |draw| format!("a draw of {draw:.4}"));
    let token = step.candidates.iter().any(|candidate| candidate.id == step.token.id);
    let token = if token { name(step.token.id) } else { quoted(&step.token.text) };
    shown.plain(format!("\n{how} picks ")).with(BOLD, token).plain("\n")
}

fn candidates(step: &Step, vocab: usize, name: &impl Fn(u32) -> String, out: &Out) -> Table {
    /// All but the token and the two bars.
    const FIGURES: usize = 44;
    let names: Vec<_> = step.candidates.iter().map(|candidate| name(candidate.id)).collect();
    let widest = names.iter().map(|name| Styled::from(name.as_str()).width()).max().unwrap_or(0);
    let room = (out.width().saturating_sub(FIGURES + widest) / 2).clamp(4, 24);
    // Both bars share one scale, on which the longest fills its room.
    let probabilities = step.candidates.iter().flat_map(|it| [it.model_probability, it.final_probability]);
    let scale = probabilities.fold(f64::MIN_POSITIVE, f64::max);
    let drawn =
        |style, p: f64| styled(style, if out.is_terminal() { bar(p / scale, room) } else { String::new() });

    let mut table = Table::new(["", "token", ">id", ">logit", ">model", "", ">final", ""]);
    for (candidate, name) in step.candidates.iter().zip(names) {
        let chosen = candidate.id == step.token.id;
        let (style, last, fate) = match &candidate.removed_by {
            Some(stage) => (DIM, String::new(), styled(REMOVED, format!("removed by {stage}"))),
            None => {
                let p = candidate.final_probability;
                (if chosen { BOLD } else { PLAIN }, percent(p), drawn(ACCENT, p))
            }
        };
        table.row([
            styled(ACCENT, if chosen { "▸" } else { "" }),
            styled(style, name),
            styled(DIM, candidate.id.to_string()),
            styled(style, format!("{:.2}", candidate.logit)),
            styled(style, percent(candidate.model_probability)),
            drawn(DIM, candidate.model_probability),
            styled(style, last),
            fate,
        ]);
    }

    let unlisted = vocab.saturating_sub(step.candidates.len());
    if unlisted > 0 {
        let kept = step.candidates.iter().filter(|candidate| candidate.removed_by.is_none()).count();
        let rest = |of: fn(&pellucid_engine::Candidate) -> f64| {
            percent((1.0 - step.candidates.iter().map(of).sum::<f64>()).max(f64::MIN_POSITIVE))
        };
        let last = if step.r#final.kept > kept { rest(|it| it.final_probability) } else { String::new() };
        let (label, model) = (format!("{} more", grouped(unlisted)), rest(|it| it.model_probability));
        table.row(["", &label, "", "", &model, "", &last].map(|cell| styled(DIM, cell)));
    }
    table
}

fn stages(step: &Step, vocab: usize) -> Table {
    let mut table = Table::new(["stage", ">kept", ">removed", ">entropy", ""]);
    let bits = |bits: f64| format!("{bits:.2} bits");
    let choices = |effective: f64| format!("like {effective:.2} even choices");
    let (model, last) = (step.model, step.r#final);
    let ends = |name: &str, kept, entropy, effective| {
        [name.into(), grouped(kept).into(), "".into(), bits(entropy).into(), styled(DIM, choices(effective))]
    };
    table.row(ends("model", vocab, model.entropy_bits, model.effective_choices));
    let mut before = vocab;
    for stage in &step.stages {
        let removed = if stage.kept < before { percent(stage.removed_mass) } else { String::new() };
        table.row([stage.name.clone(), grouped(stage.kept), removed, bits(stage.entropy_bits)]);
        before = stage.kept;
    }
    table.row(ends("final", last.kept, last.entropy_bits, last.effective_choices));
    table
}
