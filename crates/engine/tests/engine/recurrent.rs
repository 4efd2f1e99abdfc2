//! What a model with recurrent layers has to compute again, given the snapshots that are kept.

use std::sync::Arc;

use pellucid::{AttentionQuery, Engine, ErrorKind, Message, Request, Speculate};

use crate::fake::{Fake, PAGE_BYTES, STATE_PAGES, greedy, id};
use crate::real::fixture;
use crate::{choice, run};

/// Opens the reply with a thought, which it leaves out of the history.
const STRIPS_THINKING: &str = "{% for m in messages %}<|im_start|>{{ m.role }}\n\
    {{ m.content.split('</think>')[-1] }}<|im_end|>\n{% endfor %}\
    {% if add_generation_prompt %}<|im_start|>assistant\n<think>\n{% endif %}";

fn engine(fake: Fake) -> Engine {
    fake.recurrent().with(|builder| builder.speculate(Speculate::Off))
}

/// How many of a request's prompt tokens had to be computed.
fn computed(engine: &Engine, request: Request) -> usize {
    let usage = run(engine, request.seed(1).max_tokens(40).ignore_eos(true)).usage;
    usage.prompt_tokens - usage.cached_tokens
}

fn text(seed: usize, length: usize) -> String {
    (1..=length).map(|index| char::from(b'A' + ((index * index + seed * index) % 13) as u8)).collect()
}

#[test]
fn a_turn_computes_only_the_last_exchange_even_if_the_template_strips_thinking() {
    let engine = engine(Fake { template: Some(STRIPS_THINKING.into()), ..Fake::random() });
    let (mut messages, mut length) = (Vec::new(), 0);
    for turn in 0..10 {
        messages.push(Message::user(text(turn, 70)));
        let request = Request::messages(messages.clone());
        let earlier =
            std::mem::replace(&mut length, engine.prepare(request.clone()).unwrap().prompt().token_ids.len());
        // The two are the opening of the thought, which the history lacks.
        assert!(computed(&engine, request) <= length - earlier + 2, "turn {turn}");
        messages.push(Message::assistant(format!("Well.</think>{}", text(turn, 60))));
    }
    assert!(length > 1400);
}

#[test]
fn a_new_last_message_reuses_those_before_it() {
    let engine = engine(Fake::random());
    let ask = |seed| Request::messages([Message::system(text(0, 900)), Message::user(text(seed, 100))]);
    assert!(computed(&engine, ask(1)) > 1000);
    assert!((2..6).all(|seed| computed(&engine, ask(seed)) < 130));
}

#[test]
fn a_new_question_reuses_the_document_in_the_same_message() {
    let engine = engine(Fake::random());
    let ask = |seed| Request::raw(text(0, 1500) + &text(seed, 100));
    assert_eq!(computed(&engine, ask(1)), 1600);
    assert_eq!(computed(&engine, ask(2)), 256);
    // The first two showed where requests part.
    assert_eq!(computed(&engine, ask(3)), 100);
}

#[test]
fn choices_and_requests_that_arrive_together_compute_their_shared_prefix_once() {
    let engine = engine(Fake::random());
    run(&engine, Request::raw(text(0, 300)).n(8).max_tokens(1));
    assert_eq!(engine.stats().computed_tokens, 300 + 7);
}

#[test]
fn a_ban_rewinds_without_returning_to_a_snapshot() {
    let fake = Fake::saying(&["a red fox in Paris, 4 5", "a red fox in Lyon, 4 5"]).recurrent();
    let probe = Arc::clone(&fake.probe);
    let engine = fake.with(|builder| builder.speculate(Speculate::Off));
    assert_eq!(choice(&engine, greedy().ban(["Paris, 4"])).text, "a red fox in Lyon, 4 5");
    assert!(*probe.rewinds.lock().unwrap() > 0);
    assert!(probe.passes.lock().unwrap()[1..].iter().all(|pass| pass == &[(1, 1)]));
}

#[test]
fn a_session_goes_on_and_back_a_token_at_a_time() {
    let engine = engine(Fake::random());
    let mut session = engine.session(&engine.tokenize(&text(0, 100)).unwrap()).unwrap();
    for _ in 0..40 {
        session.logits().unwrap();
        session.push(id(" fox")).unwrap();
    }
    session.rewind(5).unwrap();
    session.logits().unwrap();
    let stats = engine.stats();
    assert!(stats.computed_tokens == 100 + 39 + 1 && stats.snapshots <= 3, "{stats:?}");
}

#[test]
fn a_failed_pass_spoils_no_other_sequences_state() {
    let fake =
        || Fake::new(|tokens, _| assert!(!tokens.starts_with(&[b'!'.into()]) || tokens.len() < 30, "boom"));
    let (fake, alone) = (fake().recurrent(), engine(fake()));
    let probe = Arc::clone(&fake.probe);
    let engine = fake.engine();
    let request = |text: &str| Request::raw(text).seed(1).max_tokens(60).ignore_eos(true);

    let gate = probe.gate.lock();
    let [before, failing, after] = ["a", "!", "b"].map(|text| engine.stream(request(text)).unwrap());
    drop(gate);
    assert_eq!(failing.reply().unwrap_err().kind(), ErrorKind::Failed);
    assert_eq!(before.reply().unwrap().choices, run(&alone, request("a")).choices);
    assert_eq!(after.reply().unwrap().choices, run(&alone, request("b")).choices);
    assert_eq!(engine.stats().kv_pages_used, 0);
}

#[test]
fn a_state_counts_against_the_memory_that_a_request_may_have() {
    let engine =
        Fake::random().recurrent().with(|builder| builder.kv_memory((STATE_PAGES as u64 + 2) * PAGE_BYTES));
    let request = |length| Request::raw(text(0, length)).max_tokens(8).ignore_eos(true);
    assert!([120, 100, 120].into_iter().all(|length| engine.generate(request(length)).is_ok()));
    assert_eq!(engine.generate(request(130)).unwrap_err().kind(), ErrorKind::ContextLength);
}

#[test]
fn inspection_names_the_layers_that_have_no_attention_weights() {
    let engine = Engine::builder(fixture("models/qwen3.5")).load().unwrap();
    let attention = engine.attention(&[5, 6, 7], &AttentionQuery::default()).unwrap();
    assert_eq!(
        (attention.layers, attention.recurrent_layers, attention.weights.len()),
        (vec![1], vec![0, 2], 1)
    );
    let error = engine.attention(&[5, 6, 7], &AttentionQuery::default().layers([2])).unwrap_err().to_string();
    assert!(error.contains("layer 2 keeps a state") && error.ends_with("attend: 1"), "{error}");
    assert_eq!(engine.lens(&[5, 6, 7], 1).unwrap().layers.len(), 3);
}
