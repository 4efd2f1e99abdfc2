//! No request keeps the others waiting, or holds more than its share of memory.

use std::sync::{Arc, Barrier, Mutex, mpsc};

use pellucid::{Candidates, ContextOverflow, Engine, ErrorKind, Event, History, Request};
use pellucid_engine::{Admission, Delivery};

use crate::fake::{Fake, PAGE_BYTES};
use crate::scheduling::{at_once, long, probed};
use crate::{bits, run};

pub fn wait_until(condition: impl Fn() -> bool) {
    while !condition() {
        std::thread::yield_now();
    }
}

/// How many passes a request for two tokens takes from its arrival, once `running` other sequences run.
fn passes_beside(engine: &Engine, gate: &Mutex<()>, running: usize) -> u64 {
    wait_until(|| engine.stats().running >= running);
    let (gate, (sender, ended), counter) = (gate.lock(), mpsc::channel(), engine.clone());
    let sink = move |event| {
        if let Ok(Event::Done(_)) = event {
            sender.send(counter.stats().passes).unwrap();
        }
    };
    let (before, _handle) = (engine.stats().passes, engine.submit(long(20, 99).max_tokens(2), sink).unwrap());
    drop(gate);
    ended.recv().unwrap() - before
}

#[test]
fn a_short_request_ends_within_ten_passes_beside_a_thousand_choices() {
    for (fake, pages) in [(Fake::random(), 10_000), (Fake::random(), 40), (Fake::random().recurrent(), 120)] {
        let probe = Arc::clone(&fake.probe);
        let engine = fake.with(|builder| builder.kv_memory(pages * PAGE_BYTES));
        let _many = engine.submit(long(30, 0).n(1024).max_tokens(2000), drop).unwrap();
        let passes = passes_beside(&engine, &probe.gate, 20);
        println!("{passes} passes with {pages} pages");
        assert!(passes <= 10);
    }
}

#[test]
fn a_list_of_long_prompts_takes_turns_as_one_request() {
    let (engine, probe) = probed(Fake::random());
    let list: Vec<_> =
        (0..200).map(|first| engine.prepare(long(2000, first).max_tokens(1)).unwrap()).collect();
    let admission = Admission::new(&engine, &Vec::from_iter(&list), Delivery::Streamed).unwrap();
    let _handles: Vec<_> = list.iter().map(|request| admission.submit(request, drop).unwrap()).collect();
    assert!(passes_beside(&engine, &probe.gate, 64) <= 10);
}

#[test]
fn two_large_requests_get_half_of_a_pass_each_and_keep_their_bits() {
    let (engine, probe) = probed(Fake::random());
    let requests = [long(5, 0), long(7, 9)].map(|request| request.n(64).max_tokens(12).logprobs(true));
    let together = Vec::from_iter(
        at_once(&engine, &probe, requests.clone()).into_iter().map(|it| it.reply().unwrap().choices),
    );
    // They take turns until the pass's 256 tokens are used up.
    let first_pass = probe.passes.lock().unwrap()[1].clone();
    let count = |length| first_pass.iter().filter(|&&span| span == (length, 1)).count();
    assert_eq!([count(5), count(7)], [256 / (5 + 7); 2]);
    assert_eq!(together, requests.map(|request| run(&engine, request).choices));
}

#[test]
fn a_stage_that_blocks_holds_up_no_other_request() {
    let (engine, barrier) = (Fake::random().engine(), Arc::new(Barrier::new(2)));
    let in_stage = Arc::clone(&barrier);
    let blocking = long(5, 0).max_tokens(1).stage("mine", move |_: &mut Candidates, _: &History| {
        in_stage.wait();
        in_stage.wait();
        Ok(())
    });
    let blocked = engine.stream(blocking).unwrap();
    barrier.wait();
    assert_eq!(run(&engine, long(5, 1).max_tokens(50)).usage.completion_tokens, 50);
    barrier.wait();
    assert_eq!(blocked.reply().unwrap().choices, run(&engine, long(5, 0).max_tokens(1)).choices);
}

#[test]
fn requests_wait_for_memory_keep_their_bits_and_give_it_all_back() {
    let fake = Fake::random();
    let probe = Arc::clone(&fake.probe);
    let (engine, roomy) = (fake.with(|builder| builder.request_memory(16 << 20)), Fake::random().engine());
    let request = |first| long(5, first).max_tokens(200).trace(100);
    let gate = probe.gate.lock();
    let streams: Vec<_> = (0..5).map(|first| engine.stream(request(first)).unwrap()).collect();
    let stats = engine.stats();
    assert!(stats.waiting_for_memory >= 3 && stats.request_bytes_used <= 16 << 20, "{stats:?}");
    drop(gate);
    for (first, stream) in (0..).zip(streams) {
        assert_eq!(bits(stream.reply().unwrap()), bits(run(&roomy, request(first))));
    }
    wait_until(|| engine.stats().request_bytes_used == 0);
}

#[test]
fn only_a_reply_that_must_outgrow_the_budget_is_refused_and_none_is_cut() {
    let engine = Fake::random().with(|builder| builder.request_memory(16 << 20));
    let refusal = engine.stream(long(5, 0).max_tokens(2000).trace(100)).unwrap_err();
    assert!(refusal.kind() == ErrorKind::Invalid && refusal.options() == ["request_memory"], "{refusal}");

    let endless = long(5, 0).max_tokens(40_000).context_overflow(ContextOverflow::DropOldest).trace(100);
    let events: Vec<_> = engine.stream(endless).unwrap().collect();
    assert!(
        events.len() > 200 && events[events.len() - 1].as_ref().unwrap_err().options() == ["request_memory"]
    );

    let short = Fake::saying(&["Yes"]).with(|builder| builder.request_memory(16 << 20));
    assert_eq!(run(&short, Request::raw("»").temperature(0.0).trace(100)).text(), "Yes");
}

#[test]
fn choices_that_share_a_large_lexer_write_what_each_would_alone() {
    let engine = Fake::random().engine();
    let values: Vec<_> = (0..5000).map(|number| format!("value {}", number * 7919)).collect();
    let schema = pellucid::ResponseFormat::JsonSchema(serde_json::json!({"enum": values}));
    let request = Request::raw("a").seed(3).max_tokens(40).response_format(schema);
    let many = run(&engine, request.clone().n(70)).choices;
    assert!(many.iter().all(|choice| values.contains(&serde_json::from_str(&choice.text).unwrap())));
    assert_eq!(many[..2], run(&engine, request.n(2)).choices);
}
