//! Prompts and replies that outgrow the context.

use pellucid::{ContextOverflow, ErrorKind, Message, Request, StopCause, WarningCode};

use crate::fake::Fake;
use crate::{choice, run, warns};

#[test]
fn a_prompt_past_the_context_is_refused_with_both_sizes() {
    let engine = Fake::random().engine();
    let error = engine.prepare(Request::tokens(vec![1; 2100])).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::ContextLength);
    assert!(error.to_string().starts_with("the prompt has 2,100 tokens, but the context holds 2,048"));
    assert!(engine.prepare(Request::tokens(vec![1; 2048])).is_err());
    assert!(engine.generate(Request::tokens(vec![1; 2048]).max_tokens(0)).is_ok());
}

#[test]
fn a_prompt_far_past_the_context_is_refused_from_its_start() {
    let engine = Fake::random().engine();
    let text = "é fox".repeat(100_000);
    for request in [Request::raw(&text), Request::chat(&text)] {
        for error in [engine.prompt(&request).unwrap_err(), engine.prepare(request.clone()).unwrap_err()] {
            let message = error.to_string();
            assert_eq!(error.kind(), ErrorKind::ContextLength);
            assert!(message.contains("the first 32,7") && message.contains("holds 2,048"), "{message}");
        }
        let dropping = engine.prepare(request.context_overflow(ContextOverflow::DropOldest)).unwrap();
        assert!(dropping.prompt().token_ids.len() < 2048);
    }
    // Two bytes and a word.
    assert_eq!(engine.tokenizer().prompt(&Request::raw(text)).unwrap().token_ids.len(), 300_000);
}

#[test]
fn text_that_the_template_leaves_out_does_not_count_against_the_context() {
    let template = "{% for message in messages %}{{ message.content }}{% endfor %}";
    let engine = Fake { template: Some(template.into()), ..Fake::random() }.engine();
    let mut answer = Message::assistant("ok");
    answer.reasoning = Some("x".repeat(300_000));
    let messages = [Message::user("So"), answer, Message::user("Hi")];
    assert_eq!(engine.prepare(Request::messages(messages)).unwrap().prompt().text, "SookHi");
}

#[test]
fn a_template_that_shows_only_the_last_message_gets_them_all_in_one() {
    let engine = Fake { template: Some("{{ messages[-1].content }}".into()), ..Fake::random() }.engine();
    let messages = [Message::user("So"), Message::assistant("ok"), Message::user("Hi")];
    let prepared = engine.prepare(Request::messages(messages)).unwrap();
    assert_eq!(prepared.prompt().text, "user: So\n\nassistant: ok\n\nuser: Hi");
}

#[test]
fn a_conversation_can_be_rendered_without_opening_a_turn() {
    let prompt = Fake::random().engine().tokenizer().prompt_without_turn(&Request::chat("Hi")).unwrap();
    assert_eq!(prompt.text, "<|im_start|>user\nHi<|im_end|>\n");
}

#[test]
fn a_reply_may_fill_the_context_and_no_more() {
    let engine = Fake::random().with(|builder| builder.context(50));
    let choice = choice(&engine, Request::tokens([1; 20]).ignore_eos(true).max_tokens(100));
    assert_eq!((choice.token_ids.len(), choice.stop_cause), (30, StopCause::ContextFull));
}

#[test]
fn drop_oldest_keeps_the_system_prompt_and_whole_recent_turns() {
    let engine = Fake::random().with(|builder| builder.context(150));
    let turns = (0..20).flat_map(|turn| [Message::user(format!("ask {turn}")), Message::assistant("ok")]);
    let messages = [Message::system("Be brief.")].into_iter().chain(turns).chain([Message::user("last")]);
    let request = Request::messages(messages).context_overflow(ContextOverflow::DropOldest).max_tokens(5);
    let prepared = engine.prepare(request.clone()).unwrap();
    let text = &prepared.prompt().text;
    assert!(text.starts_with("<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nask 17<"), "{text}");
    assert!(text.ends_with("last<|im_end|>\n<|im_start|>assistant\n"));
    let dropped =
        engine.tokenizer().prompt(&request).unwrap().token_ids.len() - prepared.prompt().token_ids.len();
    assert!(prepared.warnings()[0].message.starts_with(&dropped.to_string()));
}

#[test]
fn one_huge_turn_loses_its_start_and_a_huge_system_prompt_is_refused() {
    let engine = Fake::random().with(|builder| builder.context(100));
    let prepare = |system: &str, user: &str| {
        let request = Request::messages([Message::system(system), Message::user(user)]);
        engine.prepare(request.context_overflow(ContextOverflow::DropOldest))
    };
    let long = "x".repeat(500) + "y";
    let text = prepare("S", &long).unwrap().prompt().text.clone();
    assert!(
        text.starts_with("<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nxx") && text.contains("xy<")
    );
    assert_eq!(prepare(&long, "Hi").unwrap_err().kind(), ErrorKind::ContextLength);
}

#[test]
fn a_full_window_drops_the_older_half_and_is_computed_afresh() {
    let engine = Fake::random().engine();
    let prompt: Vec<u32> = (0..30).collect();
    let request = |tokens: Vec<u32>| Request::tokens(tokens).temperature(0.0).ignore_eos(true);
    let sliding =
        request(prompt.clone()).context(44).context_keep(4).context_overflow(ContextOverflow::DropOldest);
    let reply = run(&engine, sliding.max_tokens(100));
    let written = &reply.choices[0].token_ids;
    assert!(written.len() == 100 && warns(&reply, WarningCode::ContextDropped));

    // The window filled after 14 tokens, and 20 of the 40 after the kept ones went.
    let window = [&prompt[..4], &prompt[24..], &written[..14]].concat();
    assert_eq!(choice(&engine, request(window).max_tokens(20)).token_ids, written[14..34]);
}
