//! What `tune` found.

use pellucid_jobs::tune::{self, Findings, LabelFigures};
use pellucid_problem::excerpt;

use crate::terminal::numbers::{cost, counted, grouped};
use crate::terminal::style::{ACCENT, BOLD, DIM, PLAIN};
use crate::terminal::{Styled, Table, styled};

/// How many of the rows that a setting made worse are named, and how many are shown with their outputs.
const REGRESSIONS_NAMED: usize = 30;
const REGRESSIONS_SHOWN: usize = 3;
/// A confusion matrix of more labels is left to `--json` and the report.
const LABELS_SHOWN: usize = 12;

pub fn describe_findings(findings: &Findings) -> Styled {
    let Findings { rows, held_out, repeat, .. } = *findings;
    let held = if held_out > 0 {
        format!("; the figures are of the {} held out", grouped(held_out))
    } else {
        String::new()
    };
    let mut text =
        styled(DIM, format!("{}, {} a row{held}\n", counted(rows, "row"), counted(repeat, "seed")));
    text.append(scores(findings));
    text = text.plain("\n").with(BOLD, findings.verdict()).plain("\n");
    findings.results[1..].iter().for_each(|result| text.append(changes(result)));

    let best = &findings.results[findings.best];
    text.append(labels(best));
    let apart = best.separation;
    if let (Some(confidence), Some(logprob)) = (apart.confidence_auc, apart.mean_logprob_auc) {
        text.push(PLAIN, format!("\nreview, under {}\n", best.name()));
        text.append(thresholds(best));
        let (unit, wrong, right) = (apart.unit, grouped(apart.wrong), grouped(apart.right));
        let auc = format!("AUC {confidence:.3} by confidence, {logprob:.3} by mean logprob");
        text.push(PLAIN, format!("telling {wrong} wrong {unit} from {right} right: {auc}\n"));
    }
    text
}

/// The rows that a setting made worse than the baseline did.
fn changes(result: &tune::Outcome) -> Styled {
    let tune::Changes { regressed, improved, regressions, .. } = &result.changes;
    let (worse, better) = (counted(regressed.len(), "row"), grouped(improved.len()));
    let mut text =
        Styled::from(format!("\n{}: {worse} worse than the baseline, {better} better\n", result.name()));
    if regressed.is_empty() {
        return text;
    }
    let name = |id: &serde_json::Value| excerpt(id.as_str().unwrap_or(&id.to_string()), 40);
    let names: Vec<_> = regressed.iter().take(REGRESSIONS_NAMED).map(name).collect();
    let more = if regressed.len() > names.len() { ", …; --json and --report have them all" } else { "" };
    text.push(PLAIN, format!("worse: {}{more}\n", names.join(", ")));
    let mut table = Table::new(["", "", ""]);
    for row in regressions.iter().take(REGRESSIONS_SHOWN) {
        table.row([name(&row.id).into(), styled(DIM, "was"), excerpt(&row.outputs[0], 90).into()]);
        table.row(["".into(), styled(DIM, "now"), excerpt(&row.outputs[1], 90).into()]);
    }
    text.append(table);
    text
}

/// The confusion matrix and the reliability plot, if there are labels.
fn labels(result: &tune::Outcome) -> Styled {
    let Some(figures) = &result.labels else { return Styled::default() };
    let summary = |it: &LabelFigures| {
        format!("{:.1}% right, calibration error {:.3}\n", 100.0 * it.accuracy, it.calibration_error)
    };
    let mut text = Styled::from(format!("\nlabels, under {}\n", result.name()));
    if let Some(before) = &result.uncalibrated {
        text.push(PLAIN, format!("before calibrating: {}calibrated: ", summary(before)));
    }
    text.push(PLAIN, summary(figures));
    if figures.labels.len() <= LABELS_SHOWN {
        let answered = figures.labels.iter().map(|label| format!(">{}", excerpt(label, 16)));
        let mut matrix = Table::new(["expected ↓ answered →".to_owned()].into_iter().chain(answered));
        for (expected, counts) in &figures.confusion {
            let count = |label| {
                styled(
                    if label == expected { BOLD } else { PLAIN },
                    grouped(*counts.get(label).unwrap_or(&0)),
                )
            };
            matrix.row([excerpt(expected, 24).into()].into_iter().chain(figures.labels.iter().map(count)));
        }
        text.push(PLAIN, "\n");
        text.append(matrix);
    }
    let mut plot = Table::new([">confidence", ">replies", ">right", ""]);
    for bin in &figures.reliability {
        let bar = styled(ACCENT, "█".repeat((20.0 * bin.accuracy).round() as usize));
        let (confidence, right) = (whole_percent(bin.confidence), whole_percent(bin.accuracy));
        plot.row([confidence.into(), grouped(bin.replies).into(), right.into(), bar]);
    }
    text.push(PLAIN, "\n");
    text.append(plot);
    text
}

fn scores(findings: &Findings) -> Table {
    let priced = if findings.results[0].cost.is_some() { ">cost" } else { "" };
    let mut table = Table::new([
        "",
        "setting",
        ">score",
        "95% interval",
        ">difference",
        "",
        ">diversity",
        ">cut",
        ">tokens",
        if findings.results.iter().any(|result| result.speed.replies_per_s.is_some()) {
            ">replies/s"
        } else {
            ""
        },
        ">tok/s each",
        priced,
    ]);
    for (index, result) in findings.results.iter().enumerate() {
        let ([low, high], is_best) = (result.interval, index == findings.best);
        let signed = |[low, high]: [f64; 2]| format!("{low:+.3} to {high:+.3}");
        table.row([
            styled(ACCENT, if is_best && findings.winner.is_some() { "▸" } else { "" }),
            result.name().into(),
            format!("{:.3}", result.score).into(),
            styled(DIM, format!("{low:.3} to {high:.3}")),
            result
                .difference
                .map_or(styled(DIM, "baseline"), |difference| format!("{:+.3}", difference.mean).into()),
            styled(DIM, result.difference.map(|difference| signed(difference.interval)).unwrap_or_default()),
            format!("{:.2}", result.diversity).into(),
            whole_percent(result.cut).into(),
            grouped(result.prompt_tokens + result.completion_tokens).into(),
            rate(result.speed.replies_per_s).into(),
            rate(result.speed.decode_tokens_per_s).into(),
            result.cost.map(cost).unwrap_or_default().into(),
        ]);
    }
    table
}

fn thresholds(result: &tune::Outcome) -> Table {
    let line = |name: &str, cell: fn(&tune::Cutoff) -> String| {
        [name.to_owned()].into_iter().chain(result.review.iter().map(cell)).collect::<Vec<_>>()
    };
    let mut table = Table::new(line("--review-below", |cutoff| format!(">{}", cutoff.below)));
    table.row(line("rows flagged", |cutoff| whole_percent(cutoff.flagged)));
    table.row(line("errors caught", |cutoff| cutoff.caught.map(whole_percent).unwrap_or_default()));
    table
}

fn rate(per_second: Option<f64>) -> String {
    per_second.map(|rate| format!("{rate:.1}")).unwrap_or_default()
}

fn whole_percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}
