use pellucid_text::ToolFormat::{Hermes, Llama3};
use pellucid_text::{Part, ReplyReader, Thinking, ToolCalls, ToolFormat};
use proptest::prelude::*;

use crate::support::seeded;

const CALL: &str =
    "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"a\": [\"é}</tool_call>\\\"\"]}}\n</tool_call>";
const READ: &str = "f({\"a\": [\"é}</tool_call>\\\"\"]})";

fn reader(format: ToolFormat, streams: bool) -> ToolCalls {
    let calls = ToolCalls::new(format, ["f", "g"]);
    if streams { calls.stream_arguments() } else { calls }
}

/// The content, and each call as `name(arguments)`.
fn join(parts: impl IntoIterator<Item = Part>) -> (String, Vec<String>) {
    let (mut content, mut calls) = (String::new(), Vec::<String>::new());
    for part in parts {
        match part {
            Part::Content(text) | Part::Reasoning(text) => content += &text,
            Part::Call { index, name } => {
                assert_eq!(index, calls.len());
                calls.push(name + "(");
            }
            Part::Arguments { index, delta } => calls[index] += &delta,
        }
    }
    (content, calls.into_iter().map(|call| call + ")").collect())
}

fn read(mut calls: ToolCalls, reply: &[u8], chunk: usize) -> (String, Vec<String>) {
    let parts: Vec<Part> = reply.chunks(chunk).flat_map(|bytes| calls.push(bytes)).collect();
    join(parts.into_iter().chain(calls.finish()))
}

fn assert_reads(format: ToolFormat, reply: &str, content: &str, calls: &[&str]) {
    for (streams, chunk) in [(false, 1), (false, 1000), (true, 1), (true, 1000)] {
        let found = read(reader(format, streams), reply.as_bytes(), chunk);
        assert_eq!(found, (content.into(), calls.iter().map(|&call| call.into()).collect()), "{reply:?}");
    }
}

#[test]
fn hermes_calls_are_picked_out_of_the_content() {
    assert_reads(Hermes, CALL, "", &[READ]);
    assert_reads(Hermes, &format!("A <b> c.\n{CALL}\n{CALL}\n"), "A <b> c.", &[READ, READ]);
    assert_reads(Hermes, &format!("<tool{CALL} Done"), "<tool Done", &[READ]);
    assert_reads(
        Hermes,
        r#"<tool_call>{"arguments": {"a":1}, "name": "g"}</tool_call>"#,
        "",
        &[r#"g({"a":1})"#],
    );
    assert_reads(Hermes, r#"<tool_call>{"name": "g", "arguments": "{\"a\":1}"}"#, "", &[r#"g({"a":1})"#]);
    assert_reads(Hermes, &format!("<tool_call>{{\"name\": \"g\"}}\n{CALL}"), "", &["g({})", READ]);
}

#[test]
fn llama_calls_start_the_reply() {
    let call = r#"{"name": "f", "parameters": {"a": {}}}"#;
    assert_reads(Llama3, call, "", &[r#"f({"a": {}})"#]);
    assert_reads(Llama3, &format!("\n<|python_tag|>{call}; {call}"), "", &[r#"f({"a": {}})"#; 2]);
    for answer in [&format!("Write {call}"), r#"{"name": "f"}"#, r#"{"name": "Ada", "parameters": {}}"#, " "]
    {
        assert_reads(Llama3, answer, answer, &[]);
    }
}

#[test]
fn what_a_format_writes_around_arguments_is_read_back() {
    for format in [Hermes, Llama3] {
        let (before, after) = format.around_arguments("g");
        assert_reads(format, &format!("{before}{{}}{after}"), "", &["g({})"]);
    }
}

#[test]
fn a_malformed_call_is_content_and_spoils_no_other() {
    for bad in [
        r#"<tool_call>{"name": "f", "arguments": {"a": }}</tool_call>"#,
        r#"<tool_call>{"name": "f", "arguments": {"a": 1}</tool_call>"#,
        r#"<tool_call>{"name": "f", "arguments": [1]}</tool_call>"#,
        r#"<tool_call>{"name": "other", "arguments": {}}</tool_call>"#,
        "<tool_call>{\"name\": \"f}\n</tool_call>",
        "<tool_call>f(1)</tool_call>",
    ] {
        let found = read(reader(Hermes, false), format!("{bad}\n{CALL}").as_bytes(), 1);
        assert_eq!(found, (bad.into(), vec![READ.into()]));
    }
    assert_eq!(read(reader(Hermes, false), &CALL.as_bytes()[..45], 1), (CALL[..45].into(), vec![]));
}

#[test]
fn constrained_arguments_arrive_as_they_are_written() {
    let mut calls = reader(Hermes, true);
    let delta = |text: &str| Part::Arguments { index: 0, delta: text.into() };
    assert_eq!(calls.push(br#"<tool_call>{"name": "g", "arguments": "#), []);
    assert_eq!(calls.push(br#"{"a"#), [Part::Call { index: 0, name: "g".into() }, delta(r#"{"a"#)]);
    assert_eq!(calls.push(br#"": 1}}"#), [delta(r#"": 1}"#)]);
}

#[test]
fn a_call_inside_thinking_is_only_a_thought() {
    let mut reader = ReplyReader::new(Some(Thinking::new(true)), Some(reader(Hermes, false)));
    let parts = reader.push(format!("{CALL}</think>\n{CALL}").as_bytes());
    assert_eq!(parts[0], Part::Reasoning(CALL.into()));
    assert_eq!(join(parts.into_iter().skip(1).chain(reader.finish())), (String::new(), vec![READ.into()]));
}

fn replies() -> impl Strategy<Value = Vec<u8>> {
    let pieces: &[&[u8]] = &[
        CALL.as_bytes(),
        b"<tool_call>",
        b"</tool_call>",
        b"<|python_tag|>",
        br#"{"name": "f", "arguments": "#,
        b"{}}",
        b"{",
        b"}",
        b"]",
        b"\"",
        b"\\",
        b"<",
        b"\n",
        b" ",
        b";",
        b"a",
        b"\xc3",
        b"\xa9",
    ];
    prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..9).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn calls_are_read_alike_streamed_or_whole_and_nothing_is_lost(reply in replies(), llama: bool, streams: bool) {
        let calls = reader(if llama { Llama3 } else { Hermes }, streams);
        let (content, found) = read(calls.clone(), &reply, 1);
        prop_assert!(!found.is_empty() || content == String::from_utf8_lossy(&reply));
        prop_assert_eq!((content, found), read(calls, &reply, 10_000));
    }

    #[test]
    fn a_rewound_call_leaves_no_trace(reply in replies(), cut in 0..200_usize, dropped in replies(), streams: bool) {
        let (kept, more) = reply.split_at(cut.min(reply.len()));
        let (mut rewound, mut direct) = (reader(Hermes, streams), reader(Hermes, streams));
        for bytes in [kept, &dropped].concat().chunks(7) {
            rewound.push(bytes);
        }
        rewound.truncate(kept.len());
        direct.push(kept);
        prop_assert_eq!((rewound.push(more), rewound.finish()), (direct.push(more), direct.finish()));
    }
}
