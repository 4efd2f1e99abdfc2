//! Where the sentences of a line of prose are: by Unicode's rules, less their commonest mistakes.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

/// Words after whose full stop a capital or a number does not start a sentence.
const ABBREVIATIONS: [&str; 21] = [
    "al", "approx", "c", "ca", "cf", "Dr", "e.g", "Fig", "Gen", "i.e", "Jr", "Mr", "Mrs", "Ms", "Mt", "Prof",
    "Rev", "Sr", "St", "v", "vs",
];

/// The bytes of each sentence of a line, without the white space around it.
pub fn sentences(line: &str) -> Vec<Range<usize>> {
    let (mut all, mut previous) = (Vec::<Range<usize>>::new(), "");
    for (at, piece) in line.split_sentence_bound_indices().filter(|(_, piece)| !piece.trim().is_empty()) {
        let end = at + piece.trim_end().len();
        let piece = piece.trim();
        match all.last_mut() {
            Some(last) if runs_on(previous, piece) => last.end = end,
            _ => all.push(end - piece.len()..end),
        }
        previous = piece;
    }
    all
}

/// Whether the full stop between two pieces is that of an abbreviation, an initial, or a list's number.
fn runs_on(first: &str, second: &str) -> bool {
    let Some(body) = first.strip_suffix('.') else { return false };
    let word = body.rsplit(|c: char| c.is_whitespace() || c == '(').next().unwrap_or_default();
    let is_letter = |part: &str| part.chars().count() == 1 && part.starts_with(char::is_uppercase);
    match word {
        // These two end a sentence more often than not.
        "I" => false,
        "No" => second.starts_with(|c: char| c.is_ascii_digit()),
        _ => {
            ABBREVIATIONS.contains(&word)
                || word.split('.').all(is_letter)
                || (!body.is_empty() && body.bytes().all(|byte| byte.is_ascii_digit()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_full_stop_of_a_sentence_ends_one() {
        for expected in [
            &["Dr. J. R. Smith paid 3.50 euros.", "Why?"][..],
            &["The U.S. Army (cf. Fig. 2) left.", "Take a pet, e.g. Rex."],
            &["Is it No. 10?", "No.", "It is older than World War I.", "So am I."],
            &["100. Open it.", "101. Close it."],
        ] {
            let line = format!(" {}  ", expected.join("  "));
            assert_eq!(Vec::from_iter(sentences(&line).into_iter().map(|bytes| &line[bytes])), expected);
        }
        assert!(sentences(" \t").is_empty());
    }
}
