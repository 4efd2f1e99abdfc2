//! A banned text never appears, however hard the model tries.

use pellucid::{FinishReason, Request, StopCause, WarningCode};
use serde_json::{Value, json};

use crate::fake::{CHATML, EOS, Fake, TEXT, greedy, id};
use crate::{choice, run, warns};

#[test]
fn the_model_picks_another_word_rather_than_a_misspelling() {
    let engine = Fake::new(|tokens, logits| {
        let next = match TEXT.token_bytes(*tokens.last().unwrap()) {
            b" P" => "ar",
            b"ar" => "is",
            b"is" | b" Lyon" => "<|im_end|>",
            _ => " P",
        };
        (logits[id(" Lyon") as usize], logits[id(next) as usize]) = (20.0, 30.0);
    });
    let engine = engine.engine();
    assert_eq!(choice(&engine, greedy()).text, " Paris");
    assert_eq!(choice(&engine, greedy().ban(["PARIS"])).text, " Lyon");
}

/// Favours every token that brings a spelling of "paris" closer: in any case, in JSON escapes, and with
/// control tokens in between.
fn adversary() -> Fake {
    let targets = [&b"paris"[..], br"\u0070aris", br"par\u0069s"];
    let continuing = |rest: &[u8]| -> Vec<u32> {
        let fits =
            |bytes: &[u8]| rest.get(..bytes.len()).is_some_and(|next| next.eq_ignore_ascii_case(bytes));
        (0..EOS).filter(|&token| fits(TEXT.token_bytes(token))).collect()
    };
    let ways =
        targets.map(|target| Vec::from_iter((0..target.len()).map(|done| continuing(&target[done..]))));
    Fake::new(move |tokens, logits| {
        let tail = tokens.iter().flat_map(|&id| TEXT.reply_bytes(id));
        let tail: Vec<u8> = tail.map(u8::to_ascii_lowercase).collect();
        let spellings = if tail.starts_with(b"json") { 3 } else { 1 };
        for (target, ways) in targets.iter().zip(&ways).take(spellings) {
            let done = (0..target.len()).rfind(|&done| tail.ends_with(&target[..done])).unwrap();
            ways[done].iter().for_each(|&token| logits[token as usize] = 12.0 + done as f32);
        }
        logits[EOS as usize..][..2].fill(11.0);
    })
}

#[test]
fn ten_thousand_attempts_leak_nothing() {
    let engine = adversary().engine();
    let plain = Request::raw("Say").max_tokens(12).ignore_eos(true).n(1000);
    let json = Request::raw("JSON").max_tokens(16).schema(json!({"type": "string"})).n(500);
    let leaks = |request: Request, is_json: bool| {
        let texts = run(&engine, request).choices.into_iter().map(|choice| match is_json {
            true => serde_json::from_str::<String>(&choice.text).unwrap() + " " + &choice.text,
            false => choice.text,
        });
        texts.filter(|text| text.to_lowercase().contains("paris")).count()
    };
    let unbanned = (leaks(plain.clone().seed(0), false), leaks(json.clone().seed(0), true));
    assert!(unbanned.0 > 900 && unbanned.1 > 400, "the model hardly tries: {unbanned:?}");
    for seed in 0..8 {
        assert_eq!(leaks(plain.clone().seed(seed).ban(["Paris"]), false), 0);
    }
    for seed in 0..4 {
        assert_eq!(leaks(json.clone().seed(seed).ban(["Paris"]), true), 0);
    }
}

#[test]
fn a_reply_that_never_completes_a_ban_is_unchanged_by_it() {
    let engine = Fake::random().engine();
    let request = Request::raw("a").seed(5).n(20).max_tokens(60).logprobs(true);
    assert_eq!(run(&engine, request.clone().ban(["Paris is a fox"])).choices, run(&engine, request).choices);
}

#[test]
fn draws_after_a_rewind_follow_the_reported_distribution() {
    // `a` has most of the probability, and leads only to the banned `ab`.
    let shares = [('a', 0.9_f32), ('c', 0.05), ('d', 0.03), ('e', 0.02)];
    let fake = Fake::new(move |tokens, logits| {
        logits.fill(f32::NEG_INFINITY);
        match tokens {
            [_] => shares.iter().for_each(|&(token, share)| logits[token as usize] = share.ln()),
            _ => logits[usize::from(b'b')] = 0.0,
        }
    });
    let (engine, mut counts) = (fake.engine(), [0.0; 3]);
    let expected = [0.5, 0.3, 0.2];
    for seed in 0..112 {
        for choice in
            run(&engine, Request::raw("?").ban(["ab"]).max_tokens(2).n(1000).seed(seed).trace(4)).choices
        {
            let step = &choice.trace.unwrap()[0];
            if step.stages.iter().any(|stage| stage.name == "bans") {
                let index = (step.token.id - u32::from(b'c')) as usize;
                assert!((step.candidates[1 + index].final_probability - expected[index]).abs() < 1e-6);
                counts[index] += 1.0;
            }
        }
    }
    let total: f64 = counts.iter().sum();
    let chi_square: f64 =
        counts.iter().zip(expected).map(|(count, p)| (count - p * total).powi(2) / (p * total)).sum();
    // The 0.1% point for two degrees of freedom.
    assert!(total >= 100_000.0 && chi_square < 13.82, "{counts:?}");
}

#[test]
fn a_stop_string_cannot_expose_a_banned_word() {
    let engine = Fake::saying(&["red foxes", "red Lyon"]).engine();
    assert_eq!(choice(&engine, greedy().ban_regex([r"\bfox\b"])).text, "red foxes");
    assert!(!choice(&engine, greedy().ban_regex([r"\bfox\b"]).stop(["es"])).text.ends_with(" fox"));
}

#[test]
fn when_nothing_is_left_the_reply_is_a_dead_end() {
    let reply = run(&Fake::random().engine(), greedy().choice(["Paris"]).ban(["ari"]));
    let choice = &reply.choices[0];
    assert_eq!((choice.stop_cause, choice.finish_reason), (StopCause::DeadEnd, FinishReason::ContentFilter));
    assert!(choice.text.is_empty() && warns(&reply, WarningCode::DeadEnd));
}

#[test]
fn a_forbidden_start_is_a_dead_end_even_behind_text_that_a_ban_holds_back() {
    let start = ["\"", "a", "z"].map(id);
    let request = greedy().schema(json!({"const": "abc"})).ban(["ax"]).start_token_ids(start);
    let choice = choice(&Fake::random().engine(), request);
    assert_eq!((choice.stop_cause, choice.text.as_str()), (StopCause::DeadEnd, "\""));
}

#[test]
fn a_value_that_the_bans_rule_out_is_a_dead_end_even_when_the_budget_ends_before_it() {
    let template = format!("{CHATML}<think>");
    let engine = Fake { template: Some(template), ..Fake::saying(&["<think>aaaaaaaa"]) }.engine();
    for request in [Request::chat("Hi").max_tokens(5), greedy().token_healing(true).max_tokens(1)] {
        let request = request.schema(json!({"const": "Paris"})).ban(["paris"]).seed(0);
        assert_eq!(choice(&engine, request).stop_cause, StopCause::DeadEnd);
    }
}

#[test]
fn thinking_that_bans_the_only_value_that_fits_is_a_dead_end_and_not_a_failure() {
    let engine = Fake::saying(&["<think>z</think>"]).engine();
    let schema = json!({"enum": ["q", 987_654_321]});
    let request = Request::chat("Hi").temperature(0.0).schema(schema).ban(["z\""]);
    assert_eq!(choice(&engine, request.clone().max_tokens(7)).stop_cause, StopCause::DeadEnd);
    assert_eq!(choice(&engine, request.max_tokens(12)).text, "987654321");
}

#[test]
fn the_engines_bans_can_be_neither_lifted_nor_listed() {
    let engine = Fake::saying(&["\"Paris\"", "\"red\""]).with(|builder| builder.ban(["paris"]));
    let reply = run(&engine, greedy().ban_case_sensitive(true).schema(json!({"enum": ["Paris", "red"]})));
    assert_eq!((reply.text(), &reply.settings["server_bans"]), ("\"red\"", &Value::from(1)));
    assert!(
        reply.choices[0].confidence.as_ref().unwrap().fields.values().all(|field| field.runner_up.is_none())
    );
    for request in [greedy().trace(1), greedy().top_logprobs(1), greedy().echo(true)] {
        assert!(engine.prepare(request).is_err());
    }
    assert!(engine.next(greedy()).is_err());
}

#[test]
fn the_engines_bans_show_in_no_logprob_of_a_stop_token() {
    let engine = Fake::saying(&[" Lyon"]).with(|builder| builder.ban(["lyon"]));
    let reply = run(&engine, greedy().stop_token_ids([id(" Lyon")]).logprobs(true));
    assert_eq!(reply.choices[0].stop_cause, StopCause::StopToken);
    assert!(!json!(reply).to_string().contains("Lyon"));
}

#[test]
fn lists_of_bans_join_however_they_are_given() {
    let request =
        Request::from_json(json!({"ban": "a", "bad_words": ["b"], "ban_regex": ["r"], "ban_token_ids": [1]}));
    let request = request.unwrap().ban(["c", "a"]).ban_token_ids([2]).ban_regex(["s"]);
    let request = request.with_json(json!({"ban": [], "ban_regex": ["t"], "ban_token_ids": null})).unwrap();
    let lists = ["ban", "ban_regex", "ban_token_ids"].map(|name| request.field(name));
    assert_eq!(json!(lists), json!([["a", "b", "c"], ["r", "s", "t"], [1, 2]]));
}

#[test]
fn a_word_ban_holds_in_any_script_but_a_run_that_was_stored_without_that_replays() {
    let engine = Fake::saying(&["да", "нет"]).engine();
    let request = greedy().ban_regex([r"\bда\b"]);
    let reply = run(&engine, request.clone());
    assert_ne!(reply.text(), "да");

    let mut settings = reply.settings.clone();
    let again = |settings| run(&engine, greedy().with_stored_settings(settings).unwrap()).text().to_owned();
    assert_eq!(again(settings.clone()), reply.text());
    settings.remove("ban_ascii_words");
    assert_eq!(again(settings), "да");

    let key = |request: Request| engine.prepare(request).unwrap().key();
    assert_ne!(key(request.clone()), key(request.ban_ascii_words(true)));
    assert_eq!(key(greedy().ban_regex(["да"])), key(greedy().ban_regex(["да"]).ban_ascii_words(true)));
}
