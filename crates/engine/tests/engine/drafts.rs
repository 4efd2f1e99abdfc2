//! A draft model changes no reply, and its right guesses save passes.

use std::sync::Arc;
use std::time::Duration;

use pellucid::{Engine, EngineBuilder, ErrorKind, Request, Speculate};
use pellucid_engine::drafting_with;

use crate::fake::{Fake, PAGE_BYTES, mix};
use crate::real::{fixture, tiny_chat};
use crate::same_bits::{mixed, one_by_one, together};
use crate::{bits, run};

/// Each pass takes `pause`, whatever its rows, as a large model's nearly does. So drafting for it pays.
struct Slow(Fake, Duration);

impl pellucid_model::Forward for Slow {
    fn shape(&self) -> &pellucid_model::Shape {
        self.0.shape()
    }

    fn forward(&mut self, batch: &[pellucid_model::Span<'_>], output: &mut pellucid_model::ForwardOutput) {
        std::thread::sleep(self.1);
        self.0.forward(batch, output);
    }

    fn cache(&mut self) -> Option<&mut dyn pellucid_model::Cache> {
        self.0.cache()
    }
}

fn drafted(target: Fake, draft: Fake, options: impl FnOnce(EngineBuilder) -> EngineBuilder) -> Engine {
    let (tokenizer, builder) = (target.tokenizer(), Engine::builder("fake").speculate(Speculate::Off));
    let slow = Slow(target, Duration::from_millis(10));
    pellucid_engine::engine_around(drafting_with(options(builder), draft), slow, 1, tokenizer).unwrap()
}

/// Agrees with [`Fake::random`] at four positions in five.
fn often_right() -> Fake {
    Fake::new(|tokens, logits| {
        if mix(1, tokens.len() as u64).is_multiple_of(5) {
            logits.rotate_left(1);
        }
    })
}

#[test]
fn drafts_change_no_reply_alone_in_batches_or_under_preemption() {
    // These start small enough to be let in together, and then outgrow the memory.
    let growing = (0..4).map(|seed| Request::raw("a").seed(seed).max_tokens(140).ignore_eos(true));
    let mut requests = Vec::from_iter(growing.chain(mixed(11)));
    requests.push(Request::raw("a").seed(1).max_tokens(30).grammar(r#"root ::= [a-z]+ " " root | "." "#));
    let expected = one_by_one(&Fake::random().engine(), &requests);
    for is_recurrent in [false, true] {
        let kind = |fake: Fake| if is_recurrent { fake.recurrent() } else { fake };
        let (draft, pages) = (kind(often_right()), if is_recurrent { 10 } else { 9 });
        let probe = Arc::clone(&draft.probe);
        let engine =
            drafted(kind(Fake::random()), draft, |it| it.kv_memory(2 * pages * PAGE_BYTES).prefill_chunk(20));
        assert!(one_by_one(&engine, &requests) == expected && together(&engine, &requests) == expected);

        let stats = engine.stats();
        assert!(stats.drafted_tokens > 0 && stats.preemptions > 0 && stats.kv_pages_used == 0, "{stats:?}");
        assert!(probe.passes.lock().unwrap().iter().any(|pass| pass.len() > 1), "no batch was drafted for");
        assert_eq!(*probe.rewinds.lock().unwrap() > 0, is_recurrent);
    }
}

#[test]
fn a_draft_model_with_the_same_logits_is_always_right_at_any_temperature_and_under_a_constraint() {
    let request = Request::raw("a").seed(5).max_tokens(100).temperature(1.3).presence_penalty(1.0);
    for request in [request.clone().ignore_eos(true), request.regex("[a-m ]{400}")] {
        let engine = drafted(Fake::random(), Fake::random(), |builder| builder);
        let (reply, stats) = (run(&engine, request), engine.stats());
        assert!(stats.drafted_tokens > 0);
        assert_eq!(stats.passes + stats.drafted_tokens, reply.usage.completion_tokens as u64);
    }
}

#[test]
fn a_draft_model_with_a_short_context_sees_the_end_of_a_long_prompt() {
    let mut draft = Fake::random();
    draft.shape.context = 100;
    let probe = Arc::clone(&draft.probe);
    let request =
        Request::tokens(Vec::from_iter((0..900).map(|at| at % 251))).seed(1).max_tokens(40).ignore_eos(true);
    let engine = drafted(Fake::random(), draft, |builder| builder);
    assert!(bits(run(&engine, request.clone())) == bits(run(&Fake::random().engine(), request)));
    assert!(!probe.passes.lock().unwrap().is_empty() && engine.stats().drafted_tokens > 0);
}

#[test]
fn a_draft_model_that_fails_ends_no_request() {
    let request = Request::raw("a").seed(1).max_tokens(20).ignore_eos(true);
    let draft = Fake::new(|_, _| panic!("a fault of the draft model"));
    let probe = Arc::clone(&draft.probe);
    let engine = drafted(Fake::random(), draft, |builder| builder);
    assert!(bits(run(&engine, request.clone())) == bits(run(&Fake::random().engine(), request)));
    assert_eq!(probe.passes.lock().unwrap().len(), 1);
}

#[test]
fn a_draft_model_leaves_the_fingerprint_and_must_have_the_same_tokenizer() {
    let with = |name: &str| tiny_chat().draft(name).load();
    assert_eq!(
        with(&fixture("models/tiny-chat")).unwrap().fingerprint(),
        tiny_chat().load().unwrap().fingerprint()
    );
    let error = with("HuggingFaceTB/SmolLM2-135M-Instruct").unwrap_err();
    assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains("another tokenizer"), "{error}");
}
