//! `why`, on models whose reasons are known.

use std::sync::Arc;

use pellucid::{ActivationQuery, Edit, Engine, ErrorKind, Message, PatchQuery, Request, Site, Why, WhyQuery};
use pellucid_engine::{on_account, request_memory};
use serde_json::json;

use crate::fairness::wait_until;
use crate::fake::{EOS, Fake, TEXT};
use crate::real::tiny_chat;

/// Replies `7` if its prompt says so, and `0` otherwise.
fn reader() -> Fake {
    let mut fake = Fake::new(|tokens, logits| {
        logits.iter_mut().for_each(|logit| *logit *= 0.01);
        match (tokens.last().copied().and_then(char::from_u32), TEXT.decode(tokens).contains("is 7")) {
            (Some('7' | '0'), _) => logits[EOS as usize] = 20.0,
            (_, knows) => logits[usize::from(if knows { b'7' } else { b'0' })] = 20.0,
        }
    });
    fake.shape.context = 4096;
    fake
}

fn ask(text: &str) -> Request {
    Request::chat(text).temperature(0.0)
}

fn strongest(why: &Why) -> usize {
    let effect = |index: &usize| why.parts[*index].effect.unwrap_or(f64::MIN);
    (0..why.parts.len()).max_by(|a, b| effect(a).total_cmp(&effect(b))).unwrap()
}

fn hundred_sentences(telling: usize) -> String {
    let sentence = |index| if index == telling { "It is 7.".to_owned() } else { format!("No {index}x.") };
    Vec::from_iter((0..99).map(sentence).chain(["What?".to_owned()])).join(" ")
}

#[test]
fn each_effect_is_the_difference_of_two_scores() {
    let engine = tiny_chat().load().unwrap();
    let messages =
        [Message::system("Be brief.\nBe kind."), Message::user("Café é. The fox is red. What is it?")];
    let fields = Request::default().seed(3).max_tokens(12).edits([Edit::new(Site::Head, 0).scale(0.5)]);
    let request =
        |messages: &[Message]| fields.clone().with_input(pellucid::Input::Messages(messages.to_vec()));
    let why =
        engine.why(request(&messages), &WhyQuery::default().reply("It is red, I think").span("red")).unwrap();

    let (before, reply) = (engine.tokenize("It is").unwrap(), engine.tokenize("It is red").unwrap());
    let score = |messages: &[Message]| -> f64 {
        let prompt = engine.prompt(&request(messages)).unwrap().token_ids;
        let score = engine.edited(&fields).unwrap().score(&[&prompt[..], &reply].concat()).unwrap();
        score.tokens[prompt.len() + before.len()..].iter().map(|token| token.logprob.unwrap()).sum()
    };
    assert_eq!((why.logprob, why.parts.len()), (score(&messages), 5));
    for part in &why.parts {
        let mut rest = messages.clone();
        let mut characters = Vec::from_iter(rest[part.message].content.chars());
        assert_eq!(String::from_iter(characters.drain(part.start..part.end)), part.text);
        rest[part.message].content = String::from_iter(characters);
        assert_eq!(part.effect, Some(why.logprob - score(&rest)));
    }
}

#[test]
fn the_telling_sentence_is_found_among_a_hundred_for_a_fifth_of_the_work() {
    for telling in [0, 41, 98] {
        let (engine, request) = (reader().engine(), ask(&hundred_sentences(telling)));
        let why = engine.why(request.clone(), &WhyQuery::default()).unwrap();
        assert_eq!((why.reply.as_str(), strongest(&why), why.from_memory), ("7", telling, false));
        let without = why.without.unwrap();
        assert_eq!((without.parts, without.reply.as_str()), (vec![telling], "0"));
        let rescoring = 100 * engine.prompt(&request).unwrap().token_ids.len();
        assert!(5 * engine.stats().computed_tokens as usize <= rescoring);
    }
}

#[test]
fn memory_is_told_from_sentences_that_cover_for_each_other() {
    let why = |text: &str| reader().engine().why(ask(text), &WhyQuery::default()).unwrap();
    assert!(why("It rains. It pours. What?").from_memory);
    let twice = why("It is 7. Yes, it is 7. What?");
    assert!(!twice.from_memory && twice.parts.iter().all(|part| part.effect.unwrap() < twice.threshold));
    assert_eq!(twice.without.map(|without| (without.parts, without.reply)), Some((vec![0, 1], "0".into())));
}

#[test]
fn a_field_is_explained_by_its_own_tokens() {
    let engine = Fake::saying(&[r#"{"a": "x", "b": [5, "x"]}"#]).engine();
    let request = ask("One. Two.").schema(json!({"type": "object"}));
    let by_field = engine.why(request.clone(), &WhyQuery::default().field("/b/1")).unwrap();
    let at = by_field.reply.rfind('x').unwrap();
    let query = serde_json::from_value(json!({"span": [at, at + 1]})).unwrap();
    assert_eq!(
        (by_field.span.as_str(), &by_field.parts),
        ("x", &engine.why(request.clone(), &query).unwrap().parts)
    );
    for query in [WhyQuery::default().field("/c"), WhyQuery::default().span("y")] {
        assert!(engine.why(request.clone(), &query).unwrap_err().to_string().contains("the reply is"));
    }
}

#[test]
fn cancelling_it_frees_the_engine_within_a_pass() {
    let fake = reader();
    let probe = Arc::clone(&fake.probe);
    let engine: Engine = fake.engine();
    let ((cancellable, handle), query) =
        (engine.cancellable(), WhyQuery::default().reply("7").exhaustive(true));
    let (mut handle, mut reports, mut passes) = (Some(handle), 0, 0);
    let outcome = cancellable.why_with_progress(ask(&hundred_sentences(5)), &query, |_, _| {
        reports += 1;
        if reports == 4 {
            let _no_pass_starts = probe.gate.lock().unwrap();
            passes = probe.passes.lock().unwrap().len();
            handle.take();
        }
    });
    assert!(outcome.unwrap_err().to_string().contains("cancelled"));
    assert!(probe.passes.lock().unwrap().len() <= passes + 1);
    let stats = engine.stats();
    assert_eq!((stats.running, stats.waiting, stats.kv_pages_used), (0, 0, 0));
}

/// Each experiment's answer, as JSON.
const EXPERIMENTS: [fn(&Engine) -> pellucid::Result<serde_json::Value>; 4] = [
    |engine| {
        Ok(json!(engine.why(ask("It rains. Why?").max_tokens(4), &WhyQuery::default().reply("No"))?.parts))
    },
    |engine| Ok(json!(engine.patch(&PatchQuery::new("1+2=", "1+5=", "3"))?)),
    |engine| Ok(json!(engine.activations(&[7, 8, 9], &ActivationQuery::default())?)),
    |engine| Ok(json!(engine.control_vector(&["good"], &["bad"], &[])?.directions)),
];

#[test]
fn experiments_wait_for_memory_and_give_it_back() {
    let engine = tiny_chat().request_memory(64 << 20).load().unwrap();
    for experiment in EXPERIMENTS {
        let all = [48 << 20].into_iter().chain([1 << 20; 8]).map(|bytes| {
            let account = request_memory(&engine).open();
            account.ask(0, bytes).map(|()| account).unwrap()
        });
        let (all, passes) = (Vec::from_iter(all), engine.stats().passes);
        let waited = std::thread::scope(|scope| {
            let work = scope.spawn(|| experiment(&engine));
            wait_until(|| work.is_finished() || engine.stats().queued > 0);
            assert_eq!((engine.stats().waiting_for_memory, engine.stats().passes), (1, passes));
            drop(all);
            work.join().unwrap().unwrap()
        });
        assert_eq!(waited, experiment(&engine).unwrap());
        wait_until(|| engine.stats().request_bytes_used == 0);
    }
}

#[test]
fn an_experiment_that_could_never_fit_is_refused_before_any_pass() {
    let engine = tiny_chat().request_memory(1 << 20).load().unwrap();
    let text = "1 ".repeat(1500);
    for refusal in [
        engine.why(ask(&text), &WhyQuery::default().reply("No")).unwrap_err(),
        engine.patch(&PatchQuery::new(format!("1+2={text}"), format!("1+5={text}"), "3")).unwrap_err(),
        engine.activations(&[7; 3000], &ActivationQuery::default()).unwrap_err(),
    ] {
        assert!(refusal.kind() == ErrorKind::Invalid && refusal.options() == ["request_memory"], "{refusal}");
    }
    assert_eq!(engine.stats().passes, 0);
}

#[test]
fn an_admitted_callers_replies_do_not_wait_behind_those_who_wait_for_it() {
    let engine = reader().with(|builder| builder.request_memory(16 << 20));
    let [own, behind] = [(); 2].map(|()| request_memory(&engine).open());
    own.ask(0, 8 << 20).and(behind.ask(0, 8 << 20)).unwrap();
    let why = on_account(&engine, own, 8 << 20).why(ask("It is 7. What?"), &WhyQuery::default()).unwrap();
    assert_eq!((why.reply.as_str(), why.without.unwrap().reply.as_str()), ("7", "0"));
    wait_until(|| behind.is_admitted());
}
