//! The whole of text generation: tokenize, logits, sample, push.
//!
//! `cargo run --release --example loop -- "Once upon a time"`

use std::io::Write;

use pellucid::{Engine, Request};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let prompt = std::env::args().nth(1).unwrap_or("The capital of France is".into());
    let engine = Engine::builder("HuggingFaceTB/SmolLM2-135M-Instruct").load()?;
    let sampler = engine.sampler(Request::default().temperature(0.7).top_p(0.9).seed(7))?;
    let mut out = std::io::stdout();

    let mut session = engine.session(&engine.tokenize(&prompt)?)?;
    write!(out, "{prompt}")?;
    for _ in 0..40 {
        let step = sampler.sample(session.logits()?, session.tokens())?;
        if engine.tokenizer().end_ids().contains(&step.token.id) {
            break;
        }
        // Bytes, not text: a token may hold only part of a character.
        out.write_all(&step.token.bytes)?;
        out.flush()?;
        session.push(step.token.id)?;
    }
    Ok(writeln!(out)?)
}
