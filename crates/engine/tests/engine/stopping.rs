//! Where a reply ends, and what is reported of its tokens.

use pellucid::{Engine, ErrorKind, Event, FinishReason, OnLoop, Request, StopCause, WarningCode};
use pellucid_engine::{engine_around, tokenizer_from_parts};
use serde_json::json;

use crate::fake::{EOS, Fake, greedy, id};
use crate::{choice, run, warns};

#[test]
fn a_reply_ends_at_any_of_the_models_eos_ids() {
    let mut fake = Fake::saying(&["red. fox"]);
    fake.generation_config = json!({"eos_token_id": [EOS, b'.']});
    let choice = choice(&fake.engine(), greedy());
    assert_eq!(
        (&*choice.text, choice.stop_cause, choice.finish_reason),
        ("red", StopCause::Eos, FinishReason::Stop)
    );
}

#[test]
fn the_start_of_a_stop_string_never_leaks_and_is_not_lost() {
    let engine = Fake::saying(&[" 4, 5, 6, 7"]).engine();
    let stopped = choice(&engine, greedy().stop(["5, 6"]).logprobs(true));
    assert_eq!((&*stopped.text, stopped.stop_cause), (" 4, ", StopCause::StopString));
    let bytes: Vec<u8> = stopped.logprobs.unwrap().into_iter().flat_map(|entry| entry.token.bytes).collect();
    assert_eq!(bytes, b" 4, ");
    assert_eq!(choice(&engine, greedy().stop(["7 8"])).text, " 4, 5, 6, 7");
}

#[test]
fn a_stop_token_is_left_out_of_the_text() {
    let choice = choice(&Fake::saying(&["red fox"]).engine(), greedy().stop_token_ids([id(" fox")]));
    assert_eq!((&*choice.text, choice.stop_cause), ("red", StopCause::StopToken));
}

#[test]
fn min_tokens_and_ignore_eos_put_off_the_end() {
    let engine = Fake::new(|_, logits| (logits[EOS as usize], logits[97]) = (20.0, 10.0)).engine();
    assert_eq!(choice(&engine, greedy().min_tokens(3)).token_ids, [97, 97, 97, EOS]);
    assert_eq!(choice(&engine, greedy().min_tokens(3).stop(["a"])).text, "aaa");
    let ignoring = choice(&engine, greedy().ignore_eos(true).max_tokens(4));
    assert_eq!((&*ignoring.text, ignoring.token_ids), ("", vec![EOS; 4]));
}

#[test]
fn a_split_character_arrives_whole_and_a_cut_reply_says_so() {
    let engine = Fake::saying(&["🦀🦀🦀"]).engine();
    for max_tokens in 1..=12 {
        let reply = run(&engine, greedy().max_tokens(max_tokens));
        assert_eq!(reply.text(), String::from_utf8_lossy(&"🦀🦀🦀".as_bytes()[..max_tokens]));
        assert_eq!(reply.choices[0].finish_reason, FinishReason::Length);
        assert!(warns(&reply, WarningCode::Truncated));
    }
}

#[test]
fn padding_rows_are_never_chosen() {
    let choice = choice(&Fake::random().engine(), Request::raw("a").temperature(2.0).seed(1).max_tokens(50));
    assert!(choice.token_ids.iter().all(|&token| (token as usize) < crate::fake::TEXT.vocab_size()));
}

#[test]
fn a_loop_is_reported_and_can_end_the_reply() {
    let engine = Fake::saying(&[&"abcde".repeat(20)]).engine();
    let reply = run(&engine, greedy());
    assert!(warns(&reply, WarningCode::Loop) && reply.text().len() == 100);
    let stopped = choice(&engine, greedy().on_loop(OnLoop::Stop));
    assert_eq!((stopped.text.len(), stopped.stop_cause), (32, StopCause::Loop));
}

#[test]
fn a_greedy_choice_that_was_nearly_a_tie_is_reported() {
    let with_gap =
        |gap: f32| Fake::new(move |_, logits| (logits[97], logits[98]) = (20.0, 20.0 - gap)).engine();
    assert!(warns(&run(&with_gap(0.01), greedy().max_tokens(1)), WarningCode::NearTie));
    assert!(!warns(&run(&with_gap(1.0), greedy().max_tokens(1)), WarningCode::NearTie));
}

#[test]
fn echo_comes_first_and_scores_every_prompt_token_even_from_a_warm_cache() {
    let engine = Fake::random().with(|builder| builder.prefill_chunk(2));
    let request = Request::raw("a b c").echo(true).top_logprobs(1);
    let expected: Vec<_> = engine.score(&engine.tokenize("a b c").unwrap()).unwrap().tokens;
    let reply = run(&engine, request.clone().max_tokens(0));
    let logprobs = reply.echo.as_ref().unwrap().logprobs.as_ref().unwrap();
    assert!(logprobs.iter().map(|entry| entry.logprob).eq(expected.iter().map(|token| token.logprob)));
    assert_eq!((logprobs[0].logprob, logprobs[1].top.len()), (None, 1));
    assert_eq!((reply.text(), reply.usage.completion_tokens, reply.warnings.len()), ("", 0, 0));

    let first = engine.stream(request.max_tokens(3).n(2)).unwrap().next().unwrap().unwrap();
    assert!(matches!(first, Event::Echo(echo) if echo.text == "a b c"));
    let single = run(&engine, Request::raw("a").echo(true).logprobs(true).max_tokens(1));
    assert_eq!(single.echo.unwrap().logprobs.unwrap().len(), 1);
}

#[test]
fn healing_chooses_the_last_token_again_and_leaves_its_text_out() {
    let engine = Fake::saying(&["https://red"]).engine();
    let request = greedy().with_input(pellucid::Input::Text("»http".into())).token_healing(true);
    let healed = choice(&engine, request.clone());
    assert_eq!((&*healed.text, healed.token_ids[0]), ("s://red", id("https")));
    assert_eq!(choice(&engine, request.clone().ban(["http"])), healed);
    assert_eq!(choice(&engine, request.clone().regex("s://[a-z]{3}")).token_ids[0], id("https"));
    assert_eq!(choice(&engine, request.choice(["x"])).text, "x");
}

#[test]
fn a_vote_counts_all_the_choices() {
    let engine = Fake::new(|_, logits| (logits[97], logits[98]) = (21.0, 20.0)).engine();
    let reply = run(&engine, Request::raw("?").choice(["a", "b"]).n(40).vote(true).seed(1));
    let votes = reply.choices.iter().filter(|choice| choice.text == "a").count();
    let vote = reply.vote.unwrap();
    assert!((21..40).contains(&votes));
    assert_eq!((vote.answer.as_deref(), vote.share), (Some("a"), votes as f64 / 40.0));
}

#[test]
fn an_empty_prompt_is_refused() {
    assert_eq!(Fake::random().engine().prepare(Request::raw("")).unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn the_space_and_bos_that_sentencepiece_adds_are_not_shown() {
    let special = |id, content| {
        json!({"id": id, "content": content, "special": true,
        "single_word": false, "lstrip": false, "rstrip": false, "normalized": false})
    };
    let file = json!({
        "added_tokens": [special(0, "<s>"), special(1, "</s>")],
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false},
        "post_processor": {"type": "TemplateProcessing", "pair": [],
            "single": [{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}],
            "special_tokens": {"<s>": {"id": "<s>", "ids": [0], "tokens": ["<s>"]}}},
        "decoder": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false},
        "model": {"type": "BPE", "vocab": {"<s>": 0, "</s>": 1, "▁": 2, "a": 3, "▁a": 4}, "merges": ["▁ a"]},
    });
    let config = json!({"bos_token": "<s>", "eos_token": "</s>", "add_bos_token": true});
    let text = pellucid_text::Tokenizer::from_json(&file.to_string(), &config).unwrap();
    let template = pellucid_text::ChatTemplate::new("<s>{{ messages[0].content }}", &text).unwrap();
    let tokenizer = tokenizer_from_parts("spm", text, Some(template), Default::default());
    let engine =
        engine_around(Engine::builder("spm"), Fake::new(|_, logits| logits[4] = 50.0), 1, tokenizer).unwrap();

    let reply = run(&engine, Request::raw("a a").echo(true).logprobs(true).max_tokens(2));
    assert_eq!((reply.usage.prompt_tokens, reply.text()), (3, " a a"));
    let echo = reply.echo.unwrap();
    let bytes: Vec<u8> = echo.logprobs.unwrap().into_iter().flat_map(|entry| entry.token.bytes).collect();
    assert_eq!((&*echo.text, &bytes[..]), ("a a", &b"a a"[..]));
    assert_eq!(choice(&engine, Request::chat("a").max_tokens(2)).text, "a a");
}
