use serde_json::json;

use crate::support::{assert_has, encodings, fixture, pellucid};

const CHAT: &str = "chat --seed 5 --regex [a-z]{12}";

fn replies(input: &str) -> Vec<String> {
    pellucid(CHAT).stdin(input).exits(0).stdout.lines().map(String::from).collect()
}

/// What `run` answers to the same turns.
fn answer(turns: &[&str], seed: u64) -> String {
    let roles = ["user", "assistant"].into_iter().cycle();
    let messages: Vec<_> =
        roles.zip(turns).map(|(role, text)| json!({"role": role, "content": text})).collect();
    let settings = json!({"messages": messages, "seed": seed, "regex": "[a-z]{12}"});
    pellucid("run --settings s").file("s", settings.to_string()).exits(0).stdout.trim().to_owned()
}

#[test]
fn each_reply_follows_the_whole_conversation() {
    let replies = replies("Hi\n\nAnd\\\nthen?\n/clear\nHi\n/quit\nUnread\n");
    assert_eq!(
        replies,
        [answer(&["Hi"], 5), answer(&["Hi", &replies[0], "And\nthen?"], 5), answer(&["Hi"], 5)]
    );
}

#[test]
fn retry_replaces_the_last_reply_with_the_next_seed() {
    let replies = replies("Hi\n/retry\nMore\n");
    assert_ne!(replies[0], replies[1]);
    assert_eq!(replies[1..], [answer(&["Hi"], 6), answer(&["Hi", &replies[1], "More"], 5)]);
}

#[test]
fn set_holds_until_it_is_unset() {
    let replies = replies("/set regex one\nHi\nHi\n/unset regex\n/set choice two\nHi\n");
    assert_eq!(replies, ["one", "one", "two"]);
}

#[test]
fn why_shows_the_least_likely_steps() {
    let response = pellucid("run Hi --seed 5 --regex [a-z]{12} --trace 1").json();
    let steps = response["choices"][0]["pellucid"]["trace"].as_array().unwrap();
    let logprob = |index: &usize| steps[*index]["logprob"].as_f64().unwrap();
    let least = (0..steps.len()).min_by(|a, b| logprob(a).total_cmp(&logprob(b))).unwrap();
    let lines = replies("Hi\n/why 1\n");
    assert_eq!(lines.len(), 3);
    assert_eq!(lines[2].split_whitespace().next().unwrap(), least.to_string());
}

#[test]
fn a_script_reads_the_same_however_it_was_saved() {
    let expected = answer(&["Café"], 7) + "\n";
    for bytes in encodings("/set seed 7\nCafé\n") {
        assert_eq!(pellucid(CHAT).stdin(bytes).exits(0).stdout, expected);
    }
}

#[test]
fn a_script_stops_at_a_line_that_is_refused() {
    pellucid(CHAT).stdin("/set ban_regex a+\nHi\n").fails(2, &["a+"]);
    pellucid(CHAT).stdin("/set top_p 2\nHi\n").fails(2, &["top_p"]);
    pellucid(CHAT).stdin("/set bann x\nHi\n").fails(2, &["\"bann\" is not a field"]);
    pellucid(CHAT).stdin("/retry\n").fails(2, &["no message"]);
}

#[test]
fn help_lists_the_commands() {
    assert_has(&replies("/help\n").join("\n"), &["/set", "/retry", "/why"]);
}

#[test]
fn a_model_without_a_template_is_refused_at_once() {
    pellucid("chat -m").arg(fixture("models/gpt2")).fails(2, &["needs a chat template"]);
}
