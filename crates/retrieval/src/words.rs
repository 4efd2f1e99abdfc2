//! The words of a text that tell it from others.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// English words that say little of a subject, in order. Other languages' words all count.
const COMMON: [&str; 83] = [
    "a", "about", "after", "all", "also", "an", "and", "any", "are", "as", "at", "be", "been", "being",
    "but", "by", "can", "could", "did", "do", "does", "for", "from", "had", "has", "have", "he", "her",
    "his", "how", "i", "if", "in", "into", "is", "it", "its", "many", "me", "much", "my", "of", "on", "or",
    "our", "s", "she", "should", "so", "some", "such", "t", "than", "that", "the", "their", "them", "then",
    "there", "these", "they", "this", "those", "to", "was", "we", "were", "what", "when", "where", "which",
    "while", "who", "whom", "whose", "why", "will", "with", "within", "would", "you", "your", "yours",
];

/// The runs of letters and digits in a text, in lower case.
pub(crate) fn all(text: &str) -> impl Iterator<Item = String> {
    let runs = text.split(|it: char| !it.is_alphanumeric() && !is_combining_mark(it));
    runs.filter(|run| !run.is_empty()).map(str::to_lowercase)
}

pub(crate) fn is_common(word: &str) -> bool {
    COMMON.binary_search(&word).is_ok()
}

/// The distinct [stems](stems_in_order) of a text, sorted.
pub(crate) fn stems(text: &str) -> Vec<String> {
    let mut stems = stems_in_order(text);
    stems.sort();
    stems.dedup();
    stems
}

/// The words that are not common, each reduced to what its forms share. Scripts without spaces give characters.
pub(crate) fn stems_in_order(text: &str) -> Vec<String> {
    const STEM_LETTERS: usize = 6;
    let mut stems = Vec::new();
    for word in all(text).filter(|word| !is_common(word)) {
        let word: String = word.nfkd().filter(|it| !('\u{300}'..='\u{36f}').contains(it)).nfc().collect();
        if word.contains(is_unspaced) {
            stems.extend(word.chars().map(String::from));
        } else if word.contains(char::is_numeric) {
            stems.push(word);
        } else {
            let shortened = |ending| word.strip_suffix(ending).filter(|rest| rest.len() >= 3);
            let stem = ["ing", "ed", "es", "e", "s"].into_iter().find_map(shortened).unwrap_or(&word);
            stems.push(stem.chars().take(STEM_LETTERS).collect());
        }
    }
    stems
}

/// Thai, Lao, the kana and Chinese characters.
fn is_unspaced(character: char) -> bool {
    matches!(character, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_common_words_are_in_order() {
        assert!(COMMON.is_sorted());
    }

    #[test]
    fn forms_of_a_word_share_a_stem_and_numbers_stay_whole() {
        assert_eq!(stems("The cafés closed"), stems("closing a CAFE"));
        assert_ne!(stems("1234567"), stems("1234568"));
    }
}
