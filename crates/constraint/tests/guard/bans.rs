//! A banned text never appears, whatever the model does.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, LazyLock};

use pellucid_constraint::{BanList, BanSpec, Spec, Verdict};
use regex::Regex;
use serde_json::json;

use crate::harness::{BYTES, Draw, GPT2, Random, World, banning, owned, take};
use crate::strict::{parse, strings};

const STRINGS: [&str; 5] = ["Paris", "οδός", "task", "a\nb", "🦀x"];
const REGEXES: [&str; 2] = [r"\bcat\b", "[0-9]{3}-[0-9]$"];

/// What the adversary tries to write: the bans in other cases, inside words, and as JSON escapes.
const TARGETS: [&str; 20] = [
    "Paris",
    "PARIS",
    "pArIſ",
    "comparison",
    "PaParis",
    "ΟΔΌΣ",
    "οδόσ",
    "tas\u{212a}",
    "a\nb",
    "A\\nB",
    "a\\u000Ab",
    "🦀X",
    "\\ud83e\\uDD80x",
    "P\\u0061ri\\u0073",
    " cat ",
    "cat",
    "\\ncat",
    "CAT.",
    "123-4",
    "é",
];

/// Has a token for every piece of every target, so that every tokenization of them can be drawn.
static PIECES: LazyLock<World> = LazyLock::new(|| {
    let targets = TARGETS.iter().map(|target| target.as_bytes()).chain([&b"is\",\"cat\":\"Pa"[..]]);
    let pieces: BTreeSet<&[u8]> =
        targets.flat_map(|bytes| (2..=bytes.len()).flat_map(|size| bytes.windows(size))).collect();
    World::with_words(&pieces.into_iter().collect::<Vec<_>>())
});

/// Carries on with the target that the text has got furthest into, or starts one, in pieces of random size.
fn adversary(draw: &Draw, random: &mut Random) -> Option<u32> {
    let text = draw.text();
    let begun =
        TARGETS.iter().flat_map(|target| (1..target.len()).map(|done| target.as_bytes().split_at(done)));
    let mut rests: Vec<_> = begun.filter(|(done, _)| text.ends_with(done)).collect();
    rests.sort_by_key(|(done, _)| std::cmp::Reverse(done.len()));
    rests.push((&[], random.pick(&TARGETS)?.as_bytes()));
    let whim = match random.below(24) {
        0 => draw.first_of([draw.world.control]),
        1 => draw.first_of(draw.world.eos),
        2 | 3 => draw.restless(random),
        _ => None,
    };
    let pieces = rests
        .iter()
        .map(|(_, rest)| draw.world.tokenizer.encode_exact(&rest[..=random.below(rest.len())])[0]);
    whim.or(draw.first_of(pieces)).or_else(|| draw.restless(random))
}

#[test]
fn a_determined_model_leaks_nothing_in_ten_thousand_runs() {
    let runs = 10_000;
    let mut patterns = STRINGS.map(regex::escape).to_vec();
    patterns.extend(REGEXES.map(|regex| regex.replace(r"\b", r"(?-u:\b)")));
    let banned = Regex::new(&format!("(?i){}", patterns.join("|"))).unwrap();
    let schema = json!({"type": "object", "additionalProperties": {"type": "string"}, "minProperties": 1});
    let specs = [None, Some(Spec::JsonSchema(schema)), None, Some(Spec::Regex("[ -~]{5,}".into()))];
    let guards = specs.each_ref().map(|spec| PIECES.guard(spec.as_ref(), &banning(&STRINGS, &REGEXES)));
    let unguarded = PIECES.guard(None, &BanSpec::default());

    let (mut thwarted, mut would_leak) = (0, 0);
    for seed in 0..runs {
        let mut random = Random::new(seed);
        let (kind, budget) = (seed as usize % guards.len(), 8 + random.below(32));
        let reply = PIECES.run(guards[kind].clone(), budget, |draw| adversary(draw, &mut random));
        assert!(!banned.is_match(&reply.text) && !reply.dead_end, "seed {seed}: {:?}", reply.text);
        if kind == 1 {
            assert!(
                !strings(&parse(&reply.text)).iter().any(|string| banned.is_match(string)),
                "{}",
                reply.text
            );
        }
        thwarted += u64::from(reply.draws > reply.tokens.len());
        if seed < 100 {
            let free = PIECES.run(unguarded.clone(), budget, |draw| adversary(draw, &mut random));
            would_leak += u64::from(banned.is_match(&free.text));
        }
    }
    println!("{thwarted} of {runs} replies were steered; {would_leak} of 100 leak without the bans");
    assert!(thwarted > runs / 2 && would_leak > 50, "the adversary has lost its teeth");
}

#[test]
fn a_word_is_banned_in_any_script() {
    for word in ["José", "élan", "да", "Οδός", "東京", "a_ж"] {
        let source = format!(r"\b{word}\b");
        let ascii = source.replace(r"\b", r"(?-u:\b)");
        let banned = Regex::new(&format!("(?i){source}|{ascii}")).unwrap();
        let guard = BYTES.guard(None, &banning(&[], &[&source]));
        let edges = ["", " ", "a", "_", "я", "é", "京", "«", "。", "🦀"];
        let mut verdicts = HashSet::new();
        for (before, after) in edges.iter().flat_map(|before| edges.map(|after| (before, after))) {
            for text in [format!("{before}{word}{after}"), format!("{before}{}{after}", word.to_uppercase())]
            {
                assert_eq!(BYTES.passes(guard.clone(), &text), !banned.is_match(&text), "{text}");
                verdicts.insert(banned.is_match(&text));
            }
        }
        assert_eq!(verdicts.len(), 2);
        assert!(!BYTES.passes(
            BYTES.guard(Some(&Spec::JsonObject), &banning(&[], &[&source])),
            &format!(r#"{{"":"\n{word}"}}"#)
        ));
    }
    let old = BanSpec { ascii_words: true, ..banning(&[], &[r"\bда\b"]) };
    assert!(BYTES.passes(BYTES.guard(None, &old), "да"));
}

#[test]
fn a_class_beside_a_word_boundary_takes_whole_characters() {
    let source = r"\b[а-я_]{2}\W\w\b";
    let banned = Regex::new(&format!("(?i){source}|{}", source.replace(r"\b", r"(?-u:\b)"))).unwrap();
    let guard = BYTES.guard(None, &banning(&[], &[source]));
    let (mut random, mut stopped) = (Random::new(0), 0);
    for _ in 0..1000 {
        let text: String = (0..6).filter_map(|_| random.pick(&['д', 'д', '_', 'a', 'λ', ' ', '—'])).collect();
        assert_eq!(BYTES.passes(guard.clone(), &text), !banned.is_match(&text), "{text}");
        stopped += usize::from(banned.is_match(&text));
    }
    assert!(stopped > 20);
}

#[test]
fn the_model_picks_another_word_and_not_a_misspelling() {
    let world = World::with_words(&[b"of", b" Amer", b"ic", b" Europe"]);
    let mut attempts = Vec::new();
    let reply = world.run(world.guard(None, &banning(&["america"], &[])), 20, |draw| {
        attempts.push((draw.tokens.len(), draw.attempt));
        draw.following(&["of America", "of Americs", "of Europe"])
    });
    assert_eq!(reply.text, "of Europe");
    assert_eq!(attempts, [(0, 0), (1, 0), (2, 0), (3, 0), (1, 1), (2, 1)]);
}

#[test]
fn a_reply_that_never_completes_a_ban_is_unchanged() {
    let script = "Parity is not banned; cats, 123-4 and tas🦀 are not either";
    let reply = GPT2.run(GPT2.guard(None, &banning(&STRINGS, &REGEXES)), 99, |draw| {
        assert!(draw.attempt == 0 && draw.masks.bans.is_none());
        draw.following(&[script])
    });
    assert_eq!(reply.text, script);
}

#[test]
fn only_what_could_become_a_ban_is_held_back() {
    let mut guard = BYTES.guard(None, &banning(&["abc"], &[r"\bx\b"]));
    let mut released_after = |&byte: &u8| take(&mut guard, byte.into()).then(|| guard.release());
    let released: Vec<_> = b"zabab xy".iter().filter_map(&mut released_after).collect();
    assert_eq!(released, [1, 1, 1, 3, 3, 6, 6, 8]);
}

#[test]
fn case_matters_only_when_asked() {
    let admits = |case_sensitive, text: &str| {
        let mut guard = BYTES.guard(None, &BanSpec { case_sensitive, ..banning(&["Straße"], &["É[a-c]"]) });
        text.bytes().all(|byte| take(&mut guard, byte.into()))
    };
    assert!(!admits(false, "STRAẞE") && !admits(false, "éB") && admits(false, "STRASSE"));
    assert!(admits(true, "STRAẞE") && admits(true, "éb") && !admits(true, "Straße") && !admits(true, "Éb"));
}

#[test]
fn a_ban_on_the_replacement_character_holds_for_broken_bytes() {
    for seed in 0..200 {
        let mut random = Random::new(seed);
        let reply =
            BYTES.run(BYTES.guard(None, &banning(&["\u{fffd}"], &[])), 12, |draw| draw.uniform(&mut random));
        assert!(!reply.text.contains('\u{fffd}'));
    }
}

#[test]
fn every_ending_is_an_end_of_input() {
    let guard = || BYTES.guard(None, &banning(&[], &[r"\bcat\b"]));
    let scripts = ["a cat", "a cats", "a dogs"];
    assert_eq!(BYTES.run(guard(), 99, |draw| draw.following(&scripts)).text, "a dogs");
    assert_eq!(BYTES.run(guard(), 5, |draw| draw.following(&scripts[1..])).text, "a dog");

    // The stop string `s!` would leave `a cat`, some of which has been released.
    let mut stopped = guard();
    for &byte in b"a cats" {
        assert!(take(&mut stopped, byte.into()));
        stopped.release();
    }
    assert!(take(&mut stopped, b'!'.into()));
    assert_eq!(stopped.finish(2), Ok(Verdict::Rewind { keep: 6 }));
    assert!(!take(&mut stopped, b'!'.into()));
}

#[test]
fn a_healed_token_counts_from_where_the_reply_begins() {
    let offer = |bans| GPT2.guard(None, &bans).offer_part(GPT2.token(" Bob"), 2, 9);
    assert_eq!(offer(banning(&["bob"], &[])), Ok(Verdict::Accepted));
    assert_eq!(offer(banning(&[], &["^ob"])), Ok(Verdict::Rewind { keep: 0 }));
}

#[test]
fn a_ban_cannot_be_split_around_a_tool_call() {
    let mut guard = BYTES.guard(None, &banning(&["paris"], &[]));
    assert!(b"Par".iter().all(|&byte| take(&mut guard, byte.into())));
    guard.constrain(&BYTES.compile(&Spec::JsonObject).unwrap()).unwrap();
    assert!(b"{}".iter().all(|&byte| take(&mut guard, byte.into())));
    guard.unconstrain().unwrap();
    assert!(take(&mut guard, b'i'.into()) && !take(&mut guard, b's'.into()));
}

#[test]
fn rewinds_are_bounded_and_then_the_completing_token_is_masked() {
    // This model wants any word of four letters, and never tires.
    let words: Vec<u32> =
        (0..50256).filter(|&id| GPT2.bytes(&[id]).iter().all(u8::is_ascii_lowercase)).collect();
    let mut seen = HashSet::new();
    let reply = GPT2.run(GPT2.guard(None, &banning(&[], &["[a-z]{4}"])), 12, |draw| {
        assert!(seen.insert((draw.tokens.len(), draw.attempt)), "a random number was used twice");
        draw.first_of(words.iter().copied()).or_else(|| draw.first_of([GPT2.token(".")]))
    });
    assert!(!Regex::new("[a-z]{4}").unwrap().is_match(&reply.text));
    assert!(reply.tokens.len() == 12 && reply.draws < 500, "{} draws", reply.draws);
}

#[test]
fn banned_ids_are_masked_from_the_start() {
    let bans = BanSpec { token_ids: vec![GPT2.token(" the")], ..BanSpec::default() };
    let mut guard = GPT2.guard(None, &bans);
    let masks = guard.masks(9).unwrap();
    assert!(!masks.allows(GPT2.token(" the")) && masks.allows(GPT2.token("the")));
}

#[test]
fn a_servers_list_and_a_requests_both_hold() {
    let lists = [banning(&["one"], &[]), BanSpec { case_sensitive: true, ..banning(&["Two"], &[]) }];
    let guard = BYTES.compiler.guard(&lists.map(|spec| Arc::new(BanList::new(&spec).unwrap()))).unwrap();
    assert_eq!(BYTES.run(guard, 9, |draw| draw.following(&["ONE", "Two", "two"])).text, "two");
}

#[test]
fn a_choice_that_holds_a_ban_is_never_begun() {
    let spec = Spec::Choice(owned(&["I love Paris", "No"]));
    let reply =
        GPT2.run(GPT2.guard(Some(&spec), &banning(&["paris"], &[])), 20, |draw| draw.first_of(0..50257));
    assert_eq!(reply.text, "No");
}

#[test]
fn a_token_that_began_a_ban_is_allowed_again_when_nothing_else_is_left() {
    let spec = Spec::Regex("Par(is|ma)".into());
    for seed in 0..30 {
        let mut random = Random::new(seed);
        let reply = GPT2.run(GPT2.guard(Some(&spec), &banning(&["paris"], &[])), 20, |draw| {
            let keeps_to_paris =
                |&token: &u32| b"Paris".starts_with(&[draw.text(), GPT2.bytes(&[token])].concat());
            let eager = (0..20).filter_map(|_| draw.uniform(&mut random)).find(keeps_to_paris);
            eager.or_else(|| draw.uniform(&mut random))
        });
        assert_eq!(reply.text, "Parma");
    }
}

#[test]
fn with_nothing_left_the_reply_is_a_dead_end_and_the_ban_holds() {
    let guard = GPT2.guard(
        Some(&Spec::Regex("It is supercalifragilistic".into())),
        &banning(&["supercalifragilistic"], &[]),
    );
    let mut random = Random::new(0);
    let reply = GPT2.run(guard, 99, |draw| draw.uniform(&mut random));
    assert!(reply.dead_end && "It is ".starts_with(&reply.text), "{:?}", reply.text);
}
