//! `pellucid vector`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use pellucid_jobs::file;
use serde_json::json;

use crate::flags::{self, ModelFlags, read_input};
use crate::outcome::{Outcome, Status, bad_input};
use crate::terminal::numbers::counted;
use crate::terminal::{Out, note, work_progress};

const EXAMPLES: &str = "\
Examples:
  pellucid vector --positive cheerful.txt --negative gloomy.txt -o cheerful.gguf
  pellucid run \"Describe a Monday morning.\" --steer cheerful.gguf:1";

/// Make a control vector from contrasting texts
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Texts to steer towards, one a line
    #[arg(long, value_name = "FILE")]
    positive: PathBuf,
    /// Texts to steer away from; the more alike the two are otherwise, the better
    #[arg(long, value_name = "FILE")]
    negative: PathBuf,
    /// The file to write, in llama.cpp's GGUF format
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The layers to steer, from 1 [repeatable] [default: the middle third]
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = flags::count)]
    layer: Vec<usize>,
    /// Print {"output", "positive", "negative", "layers"} as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelFlags,
}

pub fn run(args: Args) -> Outcome {
    let (positive, negative) = (read_lines(&args.positive)?, read_lines(&args.negative)?);
    for input in [&args.positive, &args.negative] {
        file::check_outputs(input, [args.output.as_path()])?;
    }
    let engine = args.model.load()?;
    let vector =
        engine.control_vector_with_progress(&positive, &negative, &args.layer, work_progress("texts"))?;
    file::write_whole(&args.output, |out| out.write_all(&vector.to_gguf()))?;

    let (output, layers) = (args.output.display().to_string(), Vec::from_iter(vector.directions.keys()));
    if args.json {
        let counts = json!({"output": output, "positive": positive.len(), "negative": negative.len(), "layers": layers});
        Out::stdout().json(&counts)?;
    } else {
        let (layers, texts) =
            (counted(layers.len(), "layer"), counted(positive.len() + negative.len(), "text"));
        note(format!(
            "wrote directions for {layers}, from {texts}; try --steer {output}:1, or -1 for the opposite"
        ));
    }
    Ok(Status::Done)
}

fn read_lines(path: &Path) -> Result<Vec<String>> {
    let text = read_input(path)?;
    let lines = text.split(['\n', '\u{feff}']).map(str::trim).filter(|line| !line.is_empty());
    let lines: Vec<_> = lines.map(String::from).collect();
    if lines.is_empty() {
        return Err(bad_input(format!("{} holds no texts\n  write one a line", path.display())));
    }
    Ok(lines)
}
