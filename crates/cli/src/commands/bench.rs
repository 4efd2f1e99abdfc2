//! `pellucid bench`.

use anyhow::Context;
use pellucid_engine::{DraftGain, MachineLimits, Speed, Summary, Workload};
use serde::Serialize;

use crate::flags::{ModelFlags, count};
use crate::outcome::{Outcome, Status, bad_input};
use crate::terminal::numbers::{bytes, counted, grouped};
use crate::terminal::style::{BOLD, DIM};
use crate::terminal::{Out, Styled, Table, spinner, styled};

/// Measure speed, and its share of what this machine could do
#[derive(Debug, clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Args {
    /// Tokens of prompt in each sequence; 0 skips prefill
    #[arg(long, value_name = "N", value_parser = count, default_value_t = Workload::default().prompt_tokens)]
    prompt_tokens: usize,
    /// Tokens to generate in each sequence; 0 skips decoding
    #[arg(long, value_name = "N", value_parser = count, default_value_t = Workload::default().gen_tokens)]
    gen_tokens: usize,
    /// Tokens that each sequence holds beforehand
    #[arg(long, value_name = "N", value_parser = count, default_value_t = Workload::default().depth)]
    depth: usize,
    /// Sequences that run together
    #[arg(long, value_name = "N", value_parser = count, default_value_t = Workload::default().batch)]
    batch: usize,
    /// How many runs to take the median of
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    repeat: u16,
    /// Leave out the machine's bandwidth and peak rates, which take half a gigabyte to measure
    #[arg(long)]
    no_limits: bool,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelFlags,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    median: Speed,
    #[serde(flatten)]
    workload: Workload,
    model: &'a str,
    system_fingerprint: &'a str,
    isa: String,
    threads: usize,
    runs: Vec<Speed>,
    /// The layers' matrix products alone; attention and the head are not counted.
    prefill_ops_per_s: f64,
    /// Weights, keys and values.
    decode_bytes_per_s: f64,
    machine: Option<MachineLimits>,
    prefill_share_of_fma_rate: Option<f64>,
    /// For quantized weights.
    prefill_share_of_integer_rate: Option<f64>,
    decode_share_of_bandwidth: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    draft: Vec<DraftGain>,
}

pub fn run(args: Args) -> Outcome {
    let Args { prompt_tokens, gen_tokens, depth, batch, .. } = args;
    let workload = Workload { prompt_tokens, gen_tokens, depth, batch };
    if prompt_tokens == 0 && gen_tokens == 0 {
        return Err(bad_input(
            "--prompt-tokens and --gen-tokens are both 0, which leaves nothing to measure",
        ));
    }
    let engine = args.model.load()?;
    let summary = engine.summary().context("only a neural model can be measured")?;
    let (runs, draft, machine) = {
        let _working = spinner("measuring");
        let runs = workload.measure(&engine, args.repeat.into())?;
        let draft = DraftGain::measure(&engine, gen_tokens, args.repeat.into())?;
        (runs, draft, (!args.no_limits).then(|| MachineLimits::measure(&engine)).transpose()?)
    };

    let median_of = |figure| Spread::of(&runs, figure).median;
    let median = Speed {
        prefill_tokens_per_s: median_of(prefill),
        decode_tokens_per_s: median_of(decode),
        decode_serial_share: runs[0].decode_serial_share.map(|_| median_of(serial)),
    };
    let is_quantized = summary.active_narrow_integers + summary.active_wide_integers > 0;
    let prefill_ops_per_s = 2.0 * summary.active_parameters as f64 * median.prefill_tokens_per_s;
    let decode_bytes_per_s = bytes_per_token(summary, workload) * median.decode_tokens_per_s;
    let report = Report {
        median,
        workload,
        model: engine.name(),
        system_fingerprint: engine.fingerprint(),
        isa: summary.isa.to_string(),
        threads: summary.threads,
        runs,
        prefill_ops_per_s,
        decode_bytes_per_s,
        machine,
        prefill_share_of_fma_rate: machine.map(|machine| prefill_ops_per_s / machine.flops_per_s),
        prefill_share_of_integer_rate: machine
            .filter(|_| is_quantized)
            .map(|machine| prefill_ops_per_s / machine.weight_ops_per_s),
        decode_share_of_bandwidth: machine.map(|machine| decode_bytes_per_s / machine.bytes_per_s),
        draft,
    };

    let mut out = Out::stdout();
    if args.json {
        out.json(&report)?;
    } else {
        out.line(heading(&report, summary))?;
        out.write(table(&report))?;
        if !report.draft.is_empty() {
            out.line("")?;
            out.write(draft_table(&report.draft))?;
        }
    }
    Ok(Status::Done)
}

fn prefill(speed: &Speed) -> f64 {
    speed.prefill_tokens_per_s
}

fn decode(speed: &Speed) -> f64 {
    speed.decode_tokens_per_s
}

fn serial(speed: &Speed) -> f64 {
    speed.decode_serial_share.unwrap_or(1.0)
}

/// A batch shares one reading of the weights; each sequence reads its own past, at its mean length.
fn bytes_per_token(summary: &Summary, workload: Workload) -> f64 {
    let past = workload.depth as f64 + workload.gen_tokens as f64 / 2.0;
    summary.active_bytes as f64 / workload.batch as f64 + summary.kv_bytes_per_token as f64 * past
}

struct Spread {
    least: f64,
    median: f64,
    most: f64,
}

impl Spread {
    fn of(runs: &[Speed], figure: fn(&Speed) -> f64) -> Self {
        let mut sorted: Vec<_> = runs.iter().map(figure).collect();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len() - 1;
        Self {
            least: sorted[0],
            median: sorted[last / 2].midpoint(sorted[last.div_ceil(2)]),
            most: sorted[last],
        }
    }
}

fn heading(report: &Report<'_>, summary: &Summary) -> Styled {
    let Workload { depth, batch, .. } = report.workload;
    let (weights, threads) = (bytes(summary.weight_bytes), counted(summary.threads, "thread"));
    let setup = format!("{weights} of weights · {} KV · {} · {threads}", summary.kv, summary.isa);
    let work =
        format!("batch {batch} · depth {} · median of {}", grouped(depth), counted(report.runs.len(), "run"));
    styled(BOLD, report.model).with(DIM, format!("\n{setup} · {work}\n"))
}

fn table(report: &Report<'_>) -> Table {
    let limit = if report.machine.is_some() { "share of the limit" } else { "" };
    let mut table = Table::new(["", ">tokens", ">tokens/s", "range", ">work", limit]);
    let mut row = |name: &str, tokens, figure, work: f64, unit: &str, limit: Option<(f64, &str)>| {
        let Spread { least, median, most } = Spread::of(&report.runs, figure);
        let share =
            limit.map(|(limit, unit)| format!("{:.0}% of {:.1} {unit}", 100.0 * work / limit, limit / 1e9));
        if tokens > 0 {
            table.row([
                name.into(),
                grouped(tokens).into(),
                styled(BOLD, format!("{median:.1}")),
                styled(DIM, format!("{least:.1} to {most:.1}")),
                format!("{:.1} {unit}", work / 1e9).into(),
                share.unwrap_or_default().into(),
            ]);
        }
    };
    let Report { workload, machine, .. } = *report;
    let peak = machine.map(|machine| match report.prefill_share_of_integer_rate {
        Some(_) => (machine.weight_ops_per_s, "GOP/s in integers"),
        None => (machine.flops_per_s, "GFLOP/s in f32"),
    });
    row("prefill", workload.prompt_tokens, prefill, report.prefill_ops_per_s, "GOP/s", peak);
    let bandwidth = machine.map(|machine| (machine.bytes_per_s, "GB/s"));
    row("decode", workload.gen_tokens, decode, report.decode_bytes_per_s, "GB/s", bandwidth);
    table
}

fn draft_table(gains: &[DraftGain]) -> Table {
    let mut table = Table::new(["decode", ">temperature", ">tokens/s", ">with the draft model", ">gain"]);
    for &DraftGain { text, temperature, without_tokens_per_s: without, with_tokens_per_s: with } in gains {
        table.row([
            text.into(),
            temperature.to_string().into(),
            format!("{without:.1}").into(),
            format!("{with:.1}").into(),
            styled(BOLD, format!("{:.2}x", with / without)),
        ]);
    }
    table
}
