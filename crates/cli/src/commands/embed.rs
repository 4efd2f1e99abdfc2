//! `pellucid embed`.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::Result;
use pellucid_engine::EmbedOptions;

use crate::flags::{EmbedderFlags, count, read_input};
use crate::outcome::{Outcome, Status, bad_input};
use crate::terminal::numbers::counted;
use crate::terminal::{Out, note, warn_all, with_spinner};

const EXAMPLES: &str = "\
Examples:
  pellucid embed \"A cat sat on the mat.\" \"A kitten lay on a rug.\"
  pellucid embed -f sentences.txt --json";

/// Turn texts into vectors, one a line
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The texts; without any, each line of standard input is one
    #[arg(allow_negative_numbers = true)]
    text: Vec<String>,
    /// Take each line of a file as a text, before the arguments (- is standard input) [repeatable]
    #[arg(short, long)]
    file: Vec<PathBuf>,
    /// Put one of the model's prompts before each text, such as query or document
    #[arg(long, value_name = "NAME")]
    prompt_name: Option<String>,
    /// Keep only the first N dimensions, and scale the vector to a length of 1
    #[arg(long, value_name = "N", value_parser = count)]
    dimensions: Option<usize>,
    /// Print the vectors as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: EmbedderFlags,
}

pub fn run(args: Args) -> Outcome {
    let texts = args.texts()?;
    let embedder = args.model.load()?;
    let mut options = EmbedOptions::default();
    (options.prompt_name, options.dimensions) = (args.prompt_name, args.dimensions);
    let made = with_spinner("embedding", || embedder.embed_with(&texts, &options))?;

    let mut out = Out::stdout();
    if args.json {
        out.json(&made)?;
    } else {
        for vector in &made.vectors {
            out.line(Vec::from_iter(vector.iter().map(f32::to_string)).join(" "))?;
        }
    }
    warn_all(&made.warnings);
    note(format!("{} · {}", counted(texts.len(), "text"), counted(made.tokens, "token")));
    Ok(Status::Done)
}

impl Args {
    /// A blank line is a text too, so that the nth vector is the nth line's.
    fn texts(&self) -> Result<Vec<String>> {
        let (mut files, mut texts) = (self.file.clone(), Vec::new());
        if files.is_empty() && self.text.is_empty() && !std::io::stdin().is_terminal() {
            files.push("-".into());
        }
        for file in files {
            texts.extend(read_input(&file)?.lines().map(str::to_owned));
        }
        texts.extend_from_slice(&self.text);
        if texts.is_empty() {
            return Err(bad_input(
                "no text was given\n  give texts as arguments, with --file, or through a pipe",
            ));
        }
        Ok(texts)
    }
}
