use pellucid_text::{Phase, StopStrings, Thinking, ThinkingSyntax, Utf8Decoder};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::seeded;

/// What a client would be shown of `tokens`, and whether a stop string ended it.
fn shown(tokens: &[&str], stops: &[&str]) -> (String, bool) {
    let (mut scanner, mut reply) = (StopStrings::new(stops).unwrap(), String::new());
    let mut sent = 0;
    for token in tokens {
        reply += token;
        let found = scanner.push(token.as_bytes());
        assert!(reply.len() - scanner.held() >= sent, "text was shown and then taken back");
        sent = reply.len() - scanner.held();
        if found.is_some() {
            return (reply[..sent].into(), true);
        }
    }
    (reply, false)
}

fn thinking(opened: bool) -> Thinking {
    Thinking::new(&ThinkingSyntax::THINK, opened)
}

fn split(reply: &[u8], opened: bool, chunk: usize) -> (String, String) {
    let mut thinking = thinking(opened);
    reply.chunks(chunk).for_each(|bytes| thinking.push(bytes));
    let (reasoning, content) = thinking.finished();
    for len in 0..=reply.len() {
        let settled = thinking.settled(len);
        assert!(reasoning.starts_with(settled.0) && content.starts_with(settled.1), "text was taken back");
    }
    (String::from_utf8_lossy(reasoning).into(), String::from_utf8_lossy(content).into())
}

#[test]
fn the_start_of_a_stop_string_does_not_leak() {
    assert_eq!(shown(&[" 4", ",", " 5", ",", " 6", ","], &["5, 6"]), (" 4, ".into(), true));
}

#[test]
fn the_stop_string_that_starts_earliest_wins() {
    assert_eq!(shown(&["xabcd"], &["bc", "abcd"]), ("x".into(), true));
}

#[test]
fn the_start_of_a_stop_string_is_held_but_is_no_match() {
    let mut scanner = StopStrings::new(&["foxes"]).unwrap();
    assert_eq!((scanner.push(b"red fox"), scanner.held()), (None, 3));
    assert_eq!(shown(&["red", " fox"], &[]), ("red fox".into(), false));
    assert!(StopStrings::new(&[""]).is_err());
}

#[test]
fn thinking_is_split_from_content() {
    for (reply, opened, reasoning, content) in [
        ("<think>\nHm, é.\n</think>\n\nYes", false, "Hm, é.", "Yes"),
        ("Hm.\n\nSo </thin </think> Yes", true, "Hm.\n\nSo </thin ", " Yes"),
        ("\n<think><</think></think>", false, "<", "</think>"),
        ("<think>\n\n</think>\n\n", false, "", ""),
        (" Use <think> tags</think>", false, "", " Use <think> tags</think>"),
        ("<think>cut</thi", false, "cut</thi", ""),
        (" <thi", false, "", " <thi"),
    ] {
        for chunk in [1, 3, 100] {
            assert_eq!(
                split(reply.as_bytes(), opened, chunk),
                (reasoning.into(), content.into()),
                "{reply:?}"
            );
        }
    }
}

#[test]
fn the_phase_changes_with_the_last_byte_of_a_tag() {
    let mut thinking = thinking(false);
    for (text, phase) in [
        ("<think", Phase::Undecided),
        (">", Phase::Thinking),
        ("a</think", Phase::Thinking),
        (">", Phase::Answering),
    ] {
        thinking.push(text.as_bytes());
        assert_eq!(thinking.phase(), phase);
    }
}

fn thoughts() -> impl Strategy<Value = Vec<u8>> {
    let pieces: &[&[u8]] =
        &[b"<think>", b"</think>", b"</", b"<", b"think>", b"\n", b" ", b"a", b"\xc3", b"\xa9"];
    vec(select(pieces), 0..10).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn streamed_text_equals_whole_text(chunks in vec(vec(select(&b"a\xf0\x9f\xa6\x80\xe2\xc3\xed\xff"[..]), 0..4), 0..8)) {
        let mut decoder = Utf8Decoder::default();
        let streamed: String = chunks.iter().map(|chunk| decoder.push(chunk)).collect();
        let whole = chunks.concat();
        prop_assert_eq!(streamed + &decoder.finish(), String::from_utf8_lossy(&whole));
    }

    #[test]
    fn stop_strings_agree_with_a_plain_search_after_a_rewind(
        stops in vec("[ab]{1,5}", 1..4), kept in "[abc]{0,9}", dropped in "[abc]{0,6}", more in "[abc]{0,4}",
    ) {
        let mut scanner = StopStrings::new(&stops).unwrap();
        scanner.push(format!("{kept}{dropped}").as_bytes());
        scanner.truncate(kept.len());
        let (found, text) = (scanner.push(more.as_bytes()), kept + &more);
        let earliest = stops.iter().filter_map(|stop| text.find(stop)).min();
        prop_assert_eq!(found.map(|found| found.start), earliest);
        let begun = (0..=text.len()).find(|&at| stops.iter().any(|stop| stop.starts_with(&text[at..])));
        prop_assert_eq!(Some(text.len() - scanner.held()), earliest.or(begun));
    }

    #[test]
    fn thinking_is_split_alike_streamed_or_whole(reply in thoughts(), opened: bool) {
        prop_assert_eq!(split(&reply, opened, 1), split(&reply, opened, 1000));
    }

    #[test]
    fn rewound_thinking_leaves_no_trace(kept in thoughts(), dropped in thoughts(), more in thoughts(), opened: bool) {
        let (mut rewound, mut direct) = (thinking(opened), thinking(opened));
        rewound.push(&[&kept[..], &dropped].concat());
        rewound.truncate(kept.len());
        rewound.push(&more);
        direct.push(&[kept, more].concat());
        prop_assert_eq!((rewound.phase(), rewound.finished()), (direct.phase(), direct.finished()));
    }
}
