//! The public API, against fake models, a tiny random one, and a few tokens of two real ones.

mod bans;
mod causes;
mod constraints;
mod context;
mod dialects;
mod drafts;
mod edits;
mod fairness;
mod fake;
mod hands_on;
mod histories;
mod inspect;
mod labels;
mod mirrors;
mod real;
mod recurrent;
mod same_bits;
mod scheduling;
mod stopping;
mod thinking;
mod tools;

use pellucid::{Choice, Engine, Event, Reply, Request, Timings, WarningCode};

/// Runs a request as a stream, and checks what must hold of every reply.
#[track_caller]
fn run(engine: &Engine, request: Request) -> Reply {
    let mut joined = std::collections::BTreeMap::<usize, Choice>::new();
    for event in engine.stream(request).unwrap() {
        match event.unwrap() {
            Event::Delta(delta) => joined.entry(delta.choice).or_default().append(&delta),
            Event::Done(reply) => {
                for choice in &reply.choices {
                    let streamed = joined.remove(&choice.index).unwrap_or_default();
                    assert_eq!(
                        (&streamed.text, &streamed.reasoning, &streamed.tool_calls),
                        (&choice.text, &choice.reasoning, &choice.tool_calls)
                    );
                }
                return *reply;
            }
            _ => {}
        }
    }
    panic!("the stream ended without a reply");
}

#[track_caller]
fn choice(engine: &Engine, request: Request) -> Choice {
    run(engine, request).choices.remove(0)
}

/// A reply without what may differ from run to run.
fn bits(mut reply: Reply) -> Reply {
    reply.timings = Timings::default();
    reply.usage.cached_tokens = 0;
    reply
}

fn warns(reply: &Reply, code: WarningCode) -> bool {
    reply.warnings.iter().any(|warning| warning.code == code)
}
