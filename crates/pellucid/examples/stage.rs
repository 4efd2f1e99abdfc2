//! A sampling rule of one's own: no pair of tokens may come twice.
//!
//! `cargo run --release --example stage`

use pellucid::{Candidates, Engine, History, Request, Stage, StageError};

struct NoRepeatedPair;

impl Stage for NoRepeatedPair {
    fn apply(&self, candidates: &mut Candidates, history: &History) -> Result<(), StageError> {
        let tokens = history.tokens();
        for pair in tokens.windows(2).filter(|pair| pair.first() == tokens.last()) {
            candidates.update(pair[1], |_| f32::NEG_INFINITY);
        }
        Ok(())
    }
}

fn main() -> pellucid::Result<()> {
    let engine = Engine::builder("openai-community/gpt2").load()?;
    let request = Request::raw("The capital of France is").temperature(0.0).max_tokens(24).trace(1);
    println!("without: {:?}", engine.generate(request.clone())?.text());

    let reply = engine.generate(request.stage("no_repeated_pair", NoRepeatedPair))?;
    println!("with:    {:?}", reply.text());
    for step in reply.choices[0].trace.iter().flatten() {
        let favourite = &step.candidates[0];
        if let Some(stage) = &favourite.removed_by {
            println!("{stage} removed {:?}, so the model wrote {:?}", favourite.text, step.token.text);
        }
    }
    Ok(())
}
