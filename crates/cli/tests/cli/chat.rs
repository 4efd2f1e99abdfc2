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
fn undo_takes_back_a_message_and_its_reply() {
    let replies = replies("Hi\nOops\n/undo\nMore\n");
    assert_eq!(replies[2], answer(&["Hi", &replies[0], "More"], 5));
    pellucid(CHAT).stdin("Hi\n/undo\n/undo\n").exits(2);
}

#[test]
fn system_replaces_the_system_message() {
    let under = |system| pellucid(CHAT).arg("--system").arg(system).stdin("Hi\n").exits(0).stdout;
    let script = "/system Be long.\n/system Be brief.\n/system\nHi\n/undo\n/unset system\nHi\n";
    assert_eq!(replies(script), ["Be brief.", under("Be brief.").trim(), &answer(&["Hi"], 5)]);
}

#[test]
fn a_saved_conversation_goes_on_as_if_it_had_not_stopped() {
    let whole = replies("/system Be brief.\nHi\nMore\n");
    let ran = pellucid(CHAT).stdin("/system Be brief.\nHi\n/save \"my chat\"\n/save my chat\n").exits(0);
    let saved = std::fs::read_to_string(ran.folder.path().join("my chat")).unwrap();
    for bytes in encodings(&saved) {
        let ran = pellucid("chat --choice other").file("c", bytes).stdin("Hello\n/load c\nMore\n").exits(0);
        assert_eq!(ran.stdout, format!("other\n{}\n", whole[1]));
    }
    assert_eq!(
        pellucid("chat --settings c").file("c", saved).stdin("More\n").exits(0).stdout.trim(),
        whole[1]
    );
}

#[test]
fn load_lifts_no_ban_and_save_destroys_no_other_file() {
    let saved = json!({"messages": [], "choice": ["red", "green", "blue"], "ban": ["green"], "ban_case_sensitive": true});
    let chat = pellucid("chat --ban RED").file("c", saved.to_string());
    assert_eq!(chat.stdin("/load c\nHi\nHi\nHi\n").exits(0).stdout, "blue\n".repeat(3));
    pellucid(CHAT).file("notes", "mine").stdin("/save notes\n").fails(2, &["not a saved conversation"]);
    pellucid(CHAT).file("c", "{}").stdin("/load c\n").fails(2, &["no `messages`"]);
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
    assert_has(&lines[3..].join("\n"), &["effect", "Nothing in the prompt matters"]);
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
