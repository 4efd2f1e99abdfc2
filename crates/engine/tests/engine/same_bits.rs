//! The first law: nothing but the request decides the reply.

use std::sync::{Arc, Mutex};

use pellucid::{ContextOverflow, Engine, EngineBuilder, KvType, Reply, Request, Speculate, Tool, ToolChoice};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::fake::{Fake, PAGE_BYTES};
use crate::real::{fixture, tiny_chat};
use crate::{bits, run};

/// Greedy, sampled, constrained, banned, healed, closed early and sliding, many with a shared prefix.
pub fn mixed(count: u64) -> Vec<Request> {
    let schema = json!({"type": "array", "minItems": 2, "items": {
        "type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"],
    }});
    let request = |seed: u64| {
        let instruction = "the red fox, ".repeat(seed as usize % 4 * 13);
        let text = format!("{instruction}{} Par", seed / 2);
        let request = Request::raw(&text).seed(seed).max_tokens(20 + seed as usize % 7 * 12).logprobs(true);
        let chat = || Request::chat(&text).seed(seed).max_tokens(70).logprobs(true);
        // The hashes are those of 0.1, which allowed keys that a schema does not declare.
        let (request, chat) = (request.extra_keys(true), || chat().extra_keys(true));
        match seed % 11 {
            0 => request.temperature(0.0),
            1 => request.top_p(0.9).n(3).repetition_penalty(1.2),
            2 => request.schema(schema.clone()).max_tokens(40).temperature(1.5),
            3 => request.logit_bias([(97, 8.0), (98, 8.0), (99, 8.0)]).ban(["abc", "bb"]),
            4 => request.token_healing(true).top_logprobs(2),
            5 => request.regex("( the red fox| Paris){9}"),
            6 => request
                .context(100)
                .context_overflow(ContextOverflow::DropOldest)
                .max_tokens(130)
                .ignore_eos(true),
            7 => request.echo(true).stop(["a", "th"]),
            8 => request.logit_bias([(97, 12.0), (98, 10.0)]),
            9 => chat()
                .chat_template_kwargs(crate::thinking::enabled())
                .reasoning_budget(9)
                .schema(schema.clone()),
            _ => chat()
                .tools([Tool::new("f", "", json!({"type": "object"}))])
                .tool_choice(ToolChoice::Required),
        }
    };
    (0..count).map(request).collect()
}

pub fn one_by_one(engine: &Engine, requests: &[Request]) -> Vec<Reply> {
    requests.iter().map(|request| bits(run(engine, request.clone()))).collect()
}

pub fn together(engine: &Engine, requests: &[Request]) -> Vec<Reply> {
    let batches = requests.chunks(32).map(|batch| {
        let prepared: Vec<_> = batch.iter().map(|request| engine.prepare(request.clone()).unwrap()).collect();
        let streams: Vec<_> = prepared.iter().map(|prepared| prepared.stream().unwrap()).collect();
        streams.into_iter().map(|stream| bits(stream.reply().unwrap())).collect::<Vec<_>>()
    });
    batches.flatten().collect()
}

/// Returns the plain replies, after checking them against every other way of running.
pub fn check_every_way(
    requests: Vec<Request>,
    little_memory: u64,
    load: impl Fn(&dyn Fn(EngineBuilder) -> EngineBuilder) -> Engine,
) -> Vec<Reply> {
    let plain = load(&|builder| builder.speculate(Speculate::Off));
    let expected = one_by_one(&plain, &requests);
    let check = |way: &str, engine: &Engine, replies: Vec<Reply>| {
        for (index, (reply, expected)) in replies.iter().zip(&expected).enumerate() {
            assert!(
                reply == expected,
                "{way}: request {index} gave {:?}, not {:?}",
                reply.text(),
                expected.text()
            );
        }
        assert_eq!(engine.stats().kv_pages_used, 0, "{way}");
    };
    check("warm and batched", &plain, together(&plain, &requests));

    let chunked = load(&|builder| builder.prefill_chunk(7).threads(1));
    check("small chunks", &chunked, together(&chunked, &requests));

    let wide = load(&|builder| builder.threads(64));
    check("64 threads", &wide, together(&wide, &requests[..requests.len().min(32)]));

    let speculating = load(&|builder| builder.speculate(Speculate::Lookup));
    check("speculating", &speculating, one_by_one(&speculating, &requests));
    assert!(speculating.stats().drafted_tokens > 0);

    let cramped = load(&|builder| builder.kv_memory(little_memory).speculate(Speculate::Lookup));
    check("short of memory", &cramped, together(&cramped, &requests));
    let stats = cramped.stats();
    assert!(
        stats.preemptions > 0 && (plain.stats().snapshots == 0 || stats.evicted_snapshots > 0),
        "{stats:?}"
    );
    expected
}

fn hash(replies: &[Reply]) -> String {
    let choices = replies.iter().flat_map(|reply| &reply.choices);
    let seen: Vec<_> = choices.map(|choice| (&choice.token_ids, &choice.logprobs)).collect();
    Sha256::digest(json!(seen).to_string())[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

// A change that moves these hashes must raise the decoding version, or the model's numerics version.

#[test]
fn replies_do_not_depend_on_batches_chunks_caches_preemption_or_speculation() {
    let replies = check_every_way(mixed(200), 14 * PAGE_BYTES, |options| Fake::random().with(options));
    assert_eq!(hash(&replies), "946b49b3fc1959af");
}

#[test]
fn the_same_holds_through_the_real_decoder() {
    // 2 layers of 2 heads of 16 halves, for keys and values.
    let replies = check_every_way(mixed(33), 14 * 2 * 2 * 16 * 2 * 2 * 64, |options| {
        options(tiny_chat()).load().unwrap()
    });
    assert_eq!(hash(&replies), "9fed92a9a1e0b839");
}

#[test]
fn keys_and_values_in_eight_bits_have_bits_of_their_own() {
    let load = || tiny_chat().kv(KvType::Q8_0);
    let replies =
        check_every_way(mixed(33), 14 * 2 * 2 * (16 + 4) * 2 * 64, |options| options(load()).load().unwrap());
    assert_eq!(hash(&replies), "951bf8cab014f1a9");
    assert_ne!(load().load().unwrap().fingerprint(), tiny_chat().load().unwrap().fingerprint());
}

#[test]
fn keeping_a_state_changes_no_reply() {
    let probes = Mutex::new(Vec::new());
    let replies = check_every_way(mixed(66), 18 * PAGE_BYTES, |options| {
        let fake = Fake::random().recurrent();
        probes.lock().unwrap().push(Arc::clone(&fake.probe));
        fake.with(options)
    });
    assert!(replies == one_by_one(&Fake::random().engine(), &mixed(66)));
    let probes = probes.into_inner().unwrap();
    assert!(probes.iter().all(|probe| *probe.rewinds.lock().unwrap() > 0));
    assert!(*probes.last().unwrap().peak_pages.lock().unwrap() <= 18);
}

#[test]
fn the_same_holds_through_real_recurrent_layers_and_shared_keys() {
    for (family, little_memory) in [("qwen3.5", 295_000), ("lfm2", 66_000), ("gemma4", 250_000)] {
        // From the tenth on, the mixed requests are chats, for which these have no template.
        let growing = (0..4).map(|seed| Request::raw("a").seed(seed).max_tokens(260).ignore_eos(true));
        check_every_way(growing.chain(mixed(9)).collect(), little_memory, |options| {
            options(Engine::builder(fixture(&format!("models/{family}")))).load().unwrap()
        });
    }
}

#[test]
fn a_text_that_outgrows_the_memory_of_its_sliding_windows_gets_the_same_reply() {
    let builder = || Engine::builder(fixture("models/gemma3")).prefill_chunk(32);
    // Four of its six layers slide, and this is room for 9 whole pages.
    let (roomy, cramped) = (builder().load().unwrap(), builder().kv_memory(9 * 6 * 8192).load().unwrap());
    for (shared, length) in [(0, 900), (900, 940), (300, 800), (780, 900)] {
        let tokens = (0..length).map(|at| (at * at + if at < shared { 0 } else { shared }) % 251 + 1);
        let request = Request::tokens(Vec::from_iter(tokens)).seed(1).max_tokens(20).logprobs(true);
        assert!(bits(run(&cramped, request.clone())) == bits(run(&roomy, request)), "{length} tokens");
    }
    assert!(cramped.stats().computed_tokens > roomy.stats().computed_tokens);
}

#[test]
fn tracing_changes_no_token_and_no_logprob() {
    let engine = Fake::random().engine();
    for request in mixed(22) {
        let (plain, mut traced) = (run(&engine, request.clone()), run(&engine, request.trace(5)));
        for choice in &mut traced.choices {
            let steps = choice.trace.take().unwrap();
            let logprobs =
                choice.logprobs.iter().flatten().map(|entry| (entry.token.id, entry.logprob.unwrap()));
            assert!(steps.iter().map(|step| (step.token.id, step.logprob)).eq(logprobs));
        }
        assert_eq!(plain.choices, traced.choices);
    }
}

#[test]
fn stored_ids_and_settings_make_the_reply_again() {
    let engine = Fake::random().engine();
    for request in mixed(22) {
        let first = engine.prepare(request).unwrap();
        let replay = Request::tokens(first.prompt().token_ids.clone());
        let again = engine.prepare(replay.with_json(first.settings().to_json().into()).unwrap()).unwrap();
        assert_eq!(first.key(), again.key());
        assert_eq!(first.generate().unwrap().choices, again.generate().unwrap().choices);
    }
}

#[test]
fn the_key_ignores_only_a_seed_that_decides_nothing() {
    let engine = Fake::random().engine();
    let prepare = |request: Request| engine.prepare(request).unwrap();
    let (greedy, sampled) = (Request::raw("a").temperature(0.0), Request::raw("a"));
    assert_eq!(prepare(greedy.clone()).key(), prepare(greedy.clone()).key());
    assert!(prepare(greedy.clone()).is_repeatable() && !prepare(sampled.clone()).is_repeatable());
    assert_ne!(prepare(sampled.clone().seed(1)).key(), prepare(sampled.seed(2)).key());
    let banning = Fake::random().with(|builder| builder.ban(["x"]));
    let other = Fake::random().with(|builder| builder.ban(["y"]));
    assert_ne!(banning.prepare(greedy.clone()).unwrap().key(), other.prepare(greedy).unwrap().key());
}

#[test]
fn a_branch_with_the_same_first_tokens_is_the_same_reply() {
    let engine = Fake::random().engine();
    let request = Request::raw("a").seed(3).max_tokens(40).regex("[a-z ]{60}").presence_penalty(1.0);
    let whole = crate::choice(&engine, request.clone());
    assert_eq!(
        crate::choice(&engine, request.clone().start_token_ids(whole.token_ids[..20].to_vec())),
        whole
    );
    assert!(crate::choice(&engine, request.start_token_ids([113, 113])).text.starts_with("qq"));
}
