//! `pellucid patch`.

use clap::builder::PossibleValuesParser;
use pellucid_engine::{Patch, PatchQuery, Query};
use serde_json::{Map, json};

use crate::flags::{self, EditsOnly, ModelFlags, RequestFlags, warn_of_joined_word};
use crate::outcome::{Outcome, Status};
use crate::terminal::numbers::likelihood;
use crate::terminal::style::{AGAINST, BOLD, DIM, HEAT};
use crate::terminal::{Out, Styled, Table, quoted, quoted_bytes, styled, warn, work_progress};

const EXAMPLES: &str = "\
The corrupt text is run once for each layer and position, with the clean text's activations put in there.

Example:
  pellucid patch -m openai-community/gpt2 --answer \" Mary\" \\
      --clean \"When Mary and John went to the store, John gave a drink to\" \\
      --corrupt \"When Mary and John went to the store, Mary gave a drink to\"";

/// Under this many nats between the two texts, shares of the difference are mostly noise.
const SMALL_GAP: f64 = 0.1;

/// Show where in the model the difference between two texts matters (activation patching)
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The text that leads to the answer
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    clean: String,
    /// A text of as many tokens that does not
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    corrupt: String,
    /// What should follow, with any leading space
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    answer: String,
    /// Where in a layer to patch
    #[arg(long, default_value = "residual")]
    #[arg(value_parser = PossibleValuesParser::new(["residual", "attention", "feed_forward", "head"]))]
    site: String,
    /// With --site head: only this head, from 0 [default: all together]
    #[arg(long, value_name = "N", value_parser = flags::count)]
    head: Option<usize>,
    /// Print {"tokens", "clean", "corrupt", "restored"} as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    request: RequestFlags<EditsOnly>,
}

pub fn run(Args { clean, corrupt, answer, site, head, json, model, request }: Args) -> Outcome {
    warn_of_joined_word(&clean, "answer", &answer);
    let members = [
        ("clean", json!(clean)),
        ("corrupt", json!(corrupt)),
        ("answer", json!(answer)),
        ("site", json!(site)),
        ("head", json!(head)),
    ];
    let query = PatchQuery::take(&mut Map::from_iter(members.map(|(name, value)| (name.to_owned(), value))))?;
    let fields = request.request()?;
    let patch = model.load()?.edited(&fields)?.patch_with_progress(&query, work_progress("runs"))?;
    if (patch.clean - patch.corrupt).abs() < SMALL_GAP {
        warn("the answer is about as likely after both texts, so there is little to restore");
    }

    let mut out = Out::stdout();
    if json {
        out.json(&patch)?;
    } else {
        let [clean, corrupt] = [patch.clean, patch.corrupt].map(likelihood);
        out.line(
            styled(BOLD, quoted(&answer))
                .plain(format!(" has {clean} after the clean text, and {corrupt} after the corrupt one.")),
        )?;
        out.line(styled(
            DIM,
            "Percent of that difference in log-probability which one patch restores, by layer:\n",
        ))?;
        out.write(heat_map(&patch))?;
    }
    Ok(Status::Done)
}

/// A row for each token, and a column for each layer.
fn heat_map(patch: &Patch) -> Table {
    let layers = patch.layers.iter().map(|layer| format!(">{layer}"));
    let mut table = Table::new([String::new()].into_iter().chain(layers));
    for (position, (clean, corrupt)) in patch.tokens.iter().zip(&patch.corrupt_tokens).enumerate() {
        let mut name = Styled::from(quoted_bytes(&clean.bytes));
        if clean != corrupt {
            name.push(DIM, format!(" for {}", quoted_bytes(&corrupt.bytes)));
        }
        let shares =
            patch.restored.iter().map(|row| (row[position] - patch.corrupt) / (patch.clean - patch.corrupt));
        table.row([name].into_iter().chain(shares.map(cell)));
    }
    table.close()
}

fn cell(share: f64) -> Styled {
    let percent = (100.0 * share).round();
    if percent == 0.0 || !percent.is_finite() {
        return styled(DIM, "·");
    }
    let level = [10.0, 25.0, 50.0, 80.0].iter().filter(|&&least| percent.abs() >= least).count();
    styled(if percent > 0.0 { HEAT[level] } else { AGAINST[level] }, format!("{percent:>2}"))
}
