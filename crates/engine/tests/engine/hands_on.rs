//! Sessions, the public sampler, `next` and `score`.

use pellucid::{Candidates, History, Request, Sampler, Tokenizer};

use crate::choice;
use crate::fake::Fake;

#[test]
fn a_loop_by_hand_gives_the_steps_that_the_engine_does() {
    let engine = Fake::random().engine();
    let request = Request::chat("Hi").seed(7).top_p(0.9).frequency_penalty(1.0).trace(3).ignore_eos(true);
    let expected = choice(&engine, request.clone().max_tokens(100)).trace.unwrap();
    let mut session = engine.session(&engine.tokenizer().prompt(&request).unwrap().token_ids).unwrap();
    let (sampler, before) = (engine.sampler(request).unwrap(), engine.stats().computed_tokens);
    for expected in expected {
        let step = sampler.sample(session.logits().unwrap(), session.tokens()).unwrap();
        assert_eq!(
            (step.token.id, step.draw, step.candidates),
            (expected.token.id, expected.draw, expected.candidates)
        );
        session.push(step.token.id).unwrap();
    }
    assert_eq!(engine.stats().computed_tokens - before, 100);
}

#[test]
fn forks_go_their_own_way_and_rewinds_come_back() {
    let engine = Fake::random().with(|builder| builder.context(72));
    let mut session = engine.session(&[1; 70]).unwrap();
    let start = session.logits().unwrap().to_vec();
    let mut fork = session.fork();
    session.push(2).unwrap();
    fork.push(3).unwrap();
    assert_ne!(session.logits().unwrap(), fork.logits().unwrap());
    session.rewind(1).unwrap();
    assert_eq!(session.logits().unwrap(), start);

    assert!(session.rewind(70).is_err() && session.push(9999).is_err() && engine.session(&[]).is_err());
    assert!(fork.push(1).is_ok() && fork.push(1).is_err());
}

#[test]
fn next_is_the_replys_first_step_and_new_settings_need_no_pass() {
    let engine = Fake::random().engine();
    let request = Request::raw("a").seed(1).trace(4).regex("[a-c]x");
    let step = engine.next(request.clone()).unwrap();
    let passes = engine.stats().passes;
    assert_eq!(engine.next(request.clone().top_k(2)).unwrap().r#final.kept, 2);
    assert_eq!(engine.stats().passes, passes);
    assert_eq!(step, choice(&engine, request).trace.unwrap()[0]);
}

#[test]
fn scoring_a_reply_gives_the_logprobs_that_it_was_generated_with() {
    let engine = Fake::random().engine();
    let written = choice(&engine, Request::tokens([1]).temperature(0.0).max_tokens(80).logprobs(true));
    let score = engine.score(&[&[1], &written.token_ids[..]].concat()).unwrap();
    let logprobs: Vec<f64> = written.logprobs.unwrap().iter().map(|entry| entry.logprob.unwrap()).collect();
    assert!(
        score.tokens[1..]
            .iter()
            .map(|token| (token.logprob, token.rank))
            .eq(logprobs.iter().map(|&p| (Some(p), Some(1))))
    );
    let mean = logprobs.iter().sum::<f64>() / logprobs.len() as f64;
    assert!((score.perplexity.unwrap() - (-mean).exp()).abs() < 1e-9);
}

#[test]
fn a_sampler_needs_no_model_and_refuses_guarantees_that_it_cannot_keep() {
    let tokens = Tokenizer::from_tokens(["a", "b", "c"]);
    let step = Sampler::new(&tokens, Request::default()).unwrap().sample(&[8.0, 4.5, -2.0], &[]).unwrap();
    for (candidate, expected) in step.candidates.iter().zip([0.970645, 0.029311, 0.000044]) {
        assert!((candidate.final_probability - expected).abs() < 1e-6);
    }
    assert_eq!(Sampler::new(&tokens, Request::default().ban(["a"])).unwrap_err().param(), Some("ban"));
}

#[test]
fn a_custom_stage_is_named_in_the_trace() {
    let only_z = |candidates: &mut Candidates, _: &History| {
        candidates.retain(|id, _| id == u32::from(b'z'));
        Ok(())
    };
    let choice =
        choice(&Fake::random().engine(), Request::raw("a").stage("only_z", only_z).max_tokens(2).trace(1));
    assert_eq!(choice.text, "zz");
    assert!(choice.trace.unwrap()[0].stages.iter().any(|stage| stage.name == "only_z" && stage.kept == 1));
}

fn step_with(fields: serde_json::Value) -> pellucid::Result<pellucid::Step> {
    let tokens = pellucid::Tokenizer::from_tokens(["a", " cat", "b", "c", "b"]);
    let sampler = pellucid::Sampler::new(&tokens, Request::from_json(fields)?)?;
    sampler.sample(&[4f32, 3.0, 2.0, 1.0, 1.0].map(f32::ln), &[])
}

#[test]
fn logit_bias_takes_the_text_of_a_token() {
    use serde_json::json;
    let biased = |bias| step_with(json!({"logit_bias": bias, "seed": 1}));
    assert_eq!(biased(json!({" cat": 2, "b": -1})), biased(json!({"1": 2, "2": -1, "4": -1})));
    assert_ne!(biased(json!([[" cat", 2]])).unwrap(), biased(json!({})).unwrap());
    for (bias, fault) in [(json!({"cat": 1}), "not one token"), (json!({"0": 1, "a": 2}), "twice")] {
        let error = biased(bias).unwrap_err();
        assert!(error.param() == Some("logit_bias") && error.to_string().contains(fault), "{error}");
    }
}

#[test]
fn survivors_are_the_likeliest_that_were_left_even_if_the_model_ranks_them_low() {
    let fields = serde_json::json!({"logit_bias": {"a": -100, " cat": -100}, "top_k": 3, "trace": 2});
    let step = step_with(fields).unwrap();
    assert!(step.candidates[..2].iter().all(|candidate| candidate.removed_by.is_some()));
    let figures = |it: &pellucid::Candidate| {
        (it.id, (it.model_probability * 11.0).round(), (it.final_probability * 4.0).round())
    };
    assert_eq!(step.survivors.iter().map(figures).collect::<Vec<_>>(), [(2, 2.0, 2.0), (3, 1.0, 1.0)]);
}
