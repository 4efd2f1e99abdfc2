//! Answers a request that is written as JSON, and prints the whole reply as JSON.
//!
//! `cargo run --release --example json -- openai-community/gpt2 '{"prompt": "Once upon", "max_tokens": 8}'`

use pellucid::{Engine, Request};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1);
    let (model, request) = args.next().zip(args.next()).ok_or("give a model and a request")?;
    let request = Request::from_json(serde_json::from_str(&request)?)?;
    let reply = Engine::builder(model).load()?.generate(request)?;
    println!("{}", serde_json::to_string_pretty(&reply)?);
    Ok(())
}
