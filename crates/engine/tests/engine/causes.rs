//! `why`, on models whose reasons are known.

use std::sync::Arc;

use pellucid::{Edit, Engine, Message, Request, Site, Why, WhyQuery};
use serde_json::json;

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
