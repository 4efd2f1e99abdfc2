//! A scorer of the user's own. Outputs reach it on standard input only, never on its command line.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::process::{Command, Stdio};

use pellucid_engine::Result;
use pellucid_problem::{Problem, excerpt};
use serde_json::Value;

use crate::error::failed;

const MAX_LINE_BYTES: u64 = 1 << 20;

/// Runs `program` once on all the items, and reads a score for each: a number, a boolean or `{"score": ...}`.
pub(super) fn scores(program: &str, items: impl ExactSizeIterator<Item = Value>) -> Result<Vec<f64>> {
    let remedy = "it must print one number for each line that it reads, and exit with 0";
    let problem = |cause| Problem::new(format!("the scorer `{program}` {cause}")).remedy(remedy);
    run(program, items).map_err(|cause| failed(problem(cause)))
}

fn run(program: &str, items: impl ExactSizeIterator<Item = Value>) -> io::Result<Vec<f64>> {
    let wanted = items.len();
    // With a file for its input, the program may print before it has read everything.
    let mut input = BufWriter::new(tempfile::tempfile()?);
    items.into_iter().try_for_each(|item| writeln!(input, "{item}"))?;
    input.rewind()?;
    let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
    let mut child = Command::new(shell)
        .args([flag, program])
        .stdin(input.into_inner()?)
        .stdout(Stdio::piped())
        .spawn()?;
    let scores = read_scores(BufReader::new(child.stdout.take().expect("it is piped")), wanted);
    if scores.is_err() {
        child.kill()?;
    }
    match (child.wait()?, scores?) {
        (status, _) if !status.success() => Err(io::Error::other(format!("failed ({status})"))),
        (_, scores) if scores.len() < wanted => {
            Err(io::Error::other(format!("printed {} scores for {wanted} lines", scores.len())))
        }
        (_, scores) => Ok(scores),
    }
}

fn read_scores(mut output: impl BufRead, wanted: usize) -> io::Result<Vec<f64>> {
    let (mut scores, mut bytes) = (Vec::new(), Vec::new());
    while (&mut output).take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)? > 0 {
        let line = String::from_utf8_lossy(&std::mem::take(&mut bytes)).trim().to_lowercase();
        if line.is_empty() {
            continue;
        }
        let value: Value = serde_json::from_str(&line).unwrap_or_default();
        let value = value.get("score").unwrap_or(&value);
        let Some(score) = value.as_f64().or_else(|| value.as_bool().map(f64::from)) else {
            return Err(io::Error::other(format!("printed {:?}, which is not a score", excerpt(&line, 60))));
        };
        if scores.len() == wanted {
            return Err(io::Error::other(format!("printed more than {wanted} scores for {wanted} lines")));
        }
        scores.push(score);
    }
    Ok(scores)
}
