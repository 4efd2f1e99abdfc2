//! Sharing passes and pages, and keeping requests from harming each other.

use std::sync::{Arc, mpsc};

use pellucid::{Engine, ErrorKind, Event, Request, Speculate, Stream};
use pellucid_engine::Workload;

use crate::fake::{Fake, PAGE_BYTES, Probe, greedy};
use crate::run;

pub fn long(tokens: u32, first: u32) -> Request {
    Request::tokens(Vec::from_iter((first..first + tokens).map(|token| token % 251))).seed(1).ignore_eos(true)
}

/// Starts requests so that the loop finds them all waiting.
pub fn at_once(engine: &Engine, probe: &Probe, requests: impl IntoIterator<Item = Request>) -> Vec<Stream> {
    let _gate = probe.gate.lock();
    let blocker = engine.stream(Request::tokens([255]).max_tokens(1)).unwrap();
    while engine.stats().running == 0 {
        std::thread::yield_now();
    }
    drop(blocker);
    requests.into_iter().map(|request| engine.stream(request).unwrap()).collect()
}

pub fn probed(fake: Fake) -> (Engine, Arc<Probe>) {
    let probe = Arc::clone(&fake.probe);
    (fake.with(|builder| builder.speculate(Speculate::Off)), probe)
}

#[test]
fn a_repeated_prompt_computes_only_its_last_token() {
    let engine = Fake::random().engine();
    let usage = |request: Request| run(&engine, request.max_tokens(3)).usage;
    assert_eq!(usage(long(150, 0)).cached_tokens, 0);
    let again = usage(long(150, 0));
    assert_eq!((again.prompt_tokens, again.cached_tokens, again.completion_tokens), (150, 149, 3));
    assert_eq!(usage(long(101, 0)).cached_tokens, 100);
}

#[test]
fn requests_that_arrive_together_compute_their_shared_instruction_once() {
    let (engine, probe) = probed(Fake::random());
    let rows = (0..10).map(|row| Request::tokens([vec![7; 300], vec![100 + row; 5]].concat()).max_tokens(1));
    at_once(&engine, &probe, rows).into_iter().for_each(|stream| drop(stream.reply().unwrap()));
    assert_eq!(engine.stats().computed_tokens, 1 + 300 + 10 * 5);
}

#[test]
fn choices_share_their_prompt_and_are_not_capped_by_the_batch() {
    let (engine, _) = probed(Fake::random());
    let reply = run(&engine, long(200, 0).n(150).max_tokens(2));
    assert!(reply.choices.iter().map(|choice| choice.index).eq(0..150));
    assert_eq!((reply.usage.prompt_tokens, reply.usage.cached_tokens), (200, 0));
    assert_eq!(engine.stats().computed_tokens, 199 + 150 * 2);
    assert_eq!(reply.choices[0], run(&engine, long(200, 0).max_tokens(2)).choices[0]);
}

#[test]
fn a_long_prompt_goes_in_small_chunks_beside_a_stream_and_lets_a_short_one_by() {
    let (engine, probe) = probed(Fake::random());
    let requests = [long(2000, 0).max_tokens(1), long(5, 9).max_tokens(10)];
    at_once(&engine, &probe, requests).into_iter().for_each(|stream| drop(stream.reply().unwrap()));
    let passes = probe.passes.lock().unwrap();
    assert_eq!(passes[1..4], [vec![(256, 0)], vec![(5, 1), (251, 0)], vec![(1, 1), (64, 0)]]);
    assert_eq!(passes[12..], [[(256, 0)], [(256, 0)], [(256, 0)], [(149, 1)]]);
}

#[test]
fn scoring_a_long_text_holds_few_rows_of_logits() {
    let (engine, probe) = probed(Fake::random());
    assert_eq!(engine.score(&[5; 1000]).unwrap().tokens.len(), 1000);
    assert!(probe.passes.lock().unwrap().iter().all(|pass| pass[0].1 <= 128));
}

#[test]
fn dropping_the_handle_frees_the_request_within_a_pass() {
    let engine = Fake::random().engine();
    // The loop cannot get ahead of a channel with no buffer.
    let (sender, events) = mpsc::sync_channel(0);
    let handle = engine.submit(long(100, 0).n(3), move |event| sender.send(event).unwrap()).unwrap();
    events.recv().unwrap().unwrap();
    drop(handle);
    let passes = engine.stats().passes;
    assert!(events.iter().all(|event| !matches!(event, Ok(Event::Done(_)) | Err(_))));
    let stats = engine.stats();
    assert!(stats.passes <= passes + 1);
    assert_eq!((stats.running, stats.waiting, stats.queued, stats.kv_pages_used), (0, 0, 0, 0));
}

#[test]
fn a_reader_that_stalls_slows_nobody() {
    let engine = Fake::random().engine();
    let stalled = engine.stream(long(10, 0).max_tokens(300)).unwrap();
    assert_eq!(run(&engine, long(10, 1).max_tokens(400)).usage.completion_tokens, 400);
    assert_eq!(engine.stats().running, 0);
    assert_eq!(stalled.reply().unwrap().usage.completion_tokens, 300);
}

#[test]
fn a_full_queue_refuses_as_busy() {
    let fake = Fake::random();
    let probe = Arc::clone(&fake.probe);
    let engine = fake.with(|builder| builder.max_queue(2));
    let start = || engine.stream(long(5, 0).max_tokens(1));
    let gate = probe.gate.lock();
    let accepted = [start().unwrap(), start().unwrap()];
    assert_eq!(start().unwrap_err().kind(), ErrorKind::Busy);
    drop(gate);
    accepted.into_iter().for_each(|stream| drop(stream.reply().unwrap()));
    assert!(start().is_ok());
}

#[test]
fn a_panic_or_a_nan_ends_only_its_own_request() {
    let (engine, probe) = probed(Fake::new(|tokens, logits| match tokens {
        [1, _, _, _] => panic!("a kernel's bug"),
        [2, _, _, _] => logits[9] = f32::NAN,
        _ => {}
    }));
    let request = |first| Request::tokens([first]).seed(1).max_tokens(8).ignore_eos(true);
    let failing_stage = request(3)
        .stage("mine", |_: &mut pellucid::Candidates, _: &pellucid::History| panic!("a stage's bug"));
    let streams = at_once(&engine, &probe, [request(0), request(1).n(2), request(2), failing_stage]);
    let mut replies = streams.into_iter().map(Stream::reply);
    assert_eq!(replies.next().unwrap().unwrap().choices, run(&engine, request(0)).choices);
    for (reply, cause) in replies.zip(["a kernel's bug", "NaN", "a stage's bug"]) {
        let error = reply.unwrap_err();
        assert!(error.kind() == ErrorKind::Failed && error.to_string().contains(cause), "{error}");
    }
    let _handle = engine.submit(request(4), |_| panic!("a sink's bug")).unwrap();
    run(&engine, request(0));
    assert_eq!(engine.stats().kv_pages_used, 0);
}

#[test]
fn what_can_never_fit_the_kv_memory_is_refused_and_never_cut() {
    let engine = Fake::random().with(|builder| builder.kv_memory(2 * PAGE_BYTES));
    assert_eq!(run(&engine, long(100, 0).max_tokens(29)).usage.completion_tokens, 29);
    let refused = engine.prepare(long(100, 0).max_tokens(30)).unwrap_err();
    assert!(refused.to_string().contains("129 tokens, but the KV memory holds 128"), "{refused}");
    assert_eq!(engine.generate(long(100, 0)).unwrap_err().kind(), ErrorKind::ContextLength);
    assert_eq!(engine.stats().kv_pages_used, 0);
}

#[test]
fn memory_stays_flat_over_many_different_prompts() {
    let (engine, probe) = probed(Fake::random());
    for row in 0..700 {
        run(&engine, Request::tokens([row % 256, row / 256, 1]).max_tokens(1));
    }
    assert_eq!((engine.stats().kv_pages_cached, probe.pages.lock().unwrap().len()), (512, 512));
}

#[test]
fn speculation_saves_passes_on_a_copy_and_backs_off_on_noise() {
    let text: String = (0..60).map(|number| format!("{} ", number * 7)).collect();
    let engine = Fake::saying(&[&text]).with(|builder| builder.speculate(Speculate::Lookup));
    let reply = run(&engine, greedy().with_input(pellucid::Input::Text(format!("{text}»"))).max_tokens(400));
    assert_eq!(reply.text(), text);
    assert!(engine.stats().passes * 6 < reply.usage.completion_tokens as u64, "{:?}", engine.stats());

    let noise = Fake::new(|_, logits| logits[..12].iter_mut().for_each(|logit| *logit += 20.0));
    let engine = noise.with(|builder| builder.speculate(Speculate::Lookup));
    run(&engine, Request::raw("a").seed(1).max_tokens(1000));
    assert!(engine.stats().drafted_tokens < 100, "{:?}", engine.stats());
}

#[test]
fn a_benchmark_times_whole_batches_and_nothing_cached() {
    let (engine, probe) = probed(Fake::random());
    let mut workload = Workload::default();
    (workload.prompt_tokens, workload.gen_tokens, workload.depth, workload.batch) = (40, 5, 100, 3);
    let speeds = workload.measure(&engine, 2).unwrap();
    assert!(speeds.iter().all(|speed| speed.prefill_tokens_per_s > 0.0 && speed.decode_tokens_per_s > 0.0));
    let passes = probe.passes.lock().unwrap();
    assert_eq!((passes.len(), &passes[passes.len() - 1]), (3 + 2 * (1 + 5), &vec![(1, 1); 3]));
    drop(passes);
    run(&engine, long(1, 0).max_tokens(1));
    assert_eq!(engine.stats().kv_pages_used, 0);
}
