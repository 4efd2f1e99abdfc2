//! Half an emoji. A client that cuts a string in UTF-16 can leave one half of a surrogate pair, which JSON can
//! write, as `\ud83d`, but no text can hold.

use std::ops::RangeInclusive;

const HIGH: RangeInclusive<u16> = 0xd800..=0xdbff;
const LOW: RangeInclusive<u16> = 0xdc00..=0xdfff;
const REPLACEMENT: &[u8] = br"\ufffd";

/// Turns each escape of a surrogate that lacks its other half into one of U+FFFD.
pub(crate) fn replace_lone(json: &mut [u8]) {
    let (mut at, length) = (0, REPLACEMENT.len());
    while let Some(offset) = json.get(at..).and_then(|rest| rest.iter().position(|&byte| byte == b'\\')) {
        at += offset;
        let is_in =
            |half: RangeInclusive<u16>, at| code_unit(json, at).is_some_and(|unit| half.contains(&unit));
        if is_in(HIGH, at) && is_in(LOW, at + length) {
            at += length;
        } else if is_in(HIGH, at) || is_in(LOW, at) {
            json[at..at + length].copy_from_slice(REPLACEMENT);
        }
        // What follows a backslash never starts an escape, even if it is a backslash.
        at += 2;
    }
}

fn code_unit(json: &[u8], at: usize) -> Option<u16> {
    let digits = json.get(at..at + REPLACEMENT.len())?.strip_prefix(br"\u")?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_lone_halves_are_replaced() {
        for (json, text) in [
            (r#""a\ud83d""#, "a\u{fffd}"),
            (r#""\uDE00\uD83D\uDE00""#, "\u{fffd}😀"),
            (r#""\ud83d\ud83d\ude00\ud83d\n""#, "\u{fffd}😀\u{fffd}\n"),
            (r#""\\ud83d \u00e9\\""#, r"\ud83d é\"),
        ] {
            let mut json = json.as_bytes().to_vec();
            super::replace_lone(&mut json);
            assert_eq!(serde_json::from_slice::<String>(&json).unwrap(), text);
        }
    }
}
