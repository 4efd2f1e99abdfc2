//! The strings in which a pattern finds a match, as a regex with intersection and complement.
//!
//! The pattern is translated from its end. At each point we hold the language of the rest of the string, and
//! an assertion intersects that: `(?!x)` with the strings that do not start with `x`.

use llguidance::derivre::ExprRef;

use super::{Node, Pattern, Reading, spell_class};
use crate::schema::regexes::Regexes;

/// The characters that both languages count as part of a word, those that neither does, and the others.
const KINDS: [&str; 3] = [
    "[0-9A-Za-z_]",
    r"[\x00-\xa9\u2010-\u203e\u3000-\u3003--0-9A-Za-z_]",
    r"[^\x00-\xa9\u2010-\u203e\u3000-\u3003]",
];

/// What the rest of the string may be: at its start, and after a character of each of the [`KINDS`].
type Rest = [ExprRef; 4];

impl Pattern {
    pub fn language(&self, regexes: &mut Regexes, reading: Reading) -> ExprRef {
        let anything = regexes.anything();
        let from_match = self.tree.before([anything; 4], regexes, reading);
        prepend(anything, from_match, regexes)[0]
    }
}

impl Node {
    fn before(&self, rest: Rest, regexes: &mut Regexes, reading: Reading) -> Rest {
        let asserted = match self {
            Self::Start => return [rest[0], ExprRef::NO_MATCH, ExprRef::NO_MATCH, ExprRef::NO_MATCH],
            Self::End if reading == Reading::Narrow => [ExprRef::EMPTY_STRING; 4],
            Self::End => [regexes.regex(r"\n?"); 4],
            Self::WordBoundary { negated } if reading == Reading::Narrow => sure_boundary(*negated, regexes),
            Self::WordBoundary { negated } => {
                sure_boundary(!negated, regexes).map(|other| regexes.not(other))
            }
            Self::Lookaround { negated: false, item, .. } => {
                item.before([regexes.anything(); 4], regexes, reading)
            }
            Self::Lookaround { item, .. } => {
                item.before([regexes.anything(); 4], regexes, reading.other()).map(|found| regexes.not(found))
            }
            Self::Sequence(items) if self.has_assertion() => {
                return items.iter().rev().fold(rest, |rest, item| item.before(rest, regexes, reading));
            }
            Self::Alternatives(options) if self.has_assertion() => {
                let each: Vec<Rest> =
                    options.iter().map(|option| option.before(rest, regexes, reading)).collect();
                return std::array::from_fn(|after| regexes.or(each.iter().map(|option| option[after])));
            }
            Self::Repeat { item, min, max: Some(max) } if self.has_assertion() => {
                let mut copies = rest;
                for copy in (0..*max).rev() {
                    copies = item.before(copies, regexes, reading);
                    if copy >= *min {
                        copies = std::array::from_fn(|after| regexes.or([copies[after], rest[after]]));
                    }
                }
                return copies;
            }
            _ => return prepend(self.plain(regexes, reading), rest, regexes),
        };
        std::array::from_fn(|after| regexes.and([rest[after], asserted[after]]))
    }

    /// For a node with no assertion in it.
    fn plain(&self, regexes: &mut Regexes, reading: Reading) -> ExprRef {
        let mut each =
            |parts: &[Self]| parts.iter().map(|part| part.plain(regexes, reading)).collect::<Vec<_>>();
        match self {
            Self::Class(class) => regexes.regex(&spell_class(class.read(reading))),
            Self::Sequence(items) => {
                let items = each(items);
                regexes.concat(items)
            }
            Self::Alternatives(options) => {
                let options = each(options);
                regexes.or(options)
            }
            Self::Repeat { item, min, max } => {
                let item = item.plain(regexes, reading);
                regexes.repeat(item, *min, max.unwrap_or(u32::MAX))
            }
            _ => unreachable!("`before` translates assertions"),
        }
    }
}

fn prepend(text: ExprRef, rest: Rest, regexes: &mut Regexes) -> Rest {
    let [at_start, word, other, unsure] = rest;
    let can_be_empty = regexes.is_nullable(text);
    let after_any_character = word == other && other == unsure;
    if after_any_character && (at_start == word || !can_be_empty) {
        return [regexes.concat([text, word]); 4];
    }
    let last_characters = if after_any_character { &["(?s:.)"][..] } else { &KINDS };
    let mut ways = Vec::new();
    for (last, &rest) in last_characters.iter().zip(&rest[1..]) {
        let ends_so = regexes.regex(&format!("(?s:.*){last}"));
        let text = regexes.and([text, ends_so]);
        ways.push(regexes.concat([text, rest]));
    }
    rest.map(|unmoved| regexes.or(ways.iter().copied().chain(can_be_empty.then_some(unmoved))))
}

/// The rests before which both languages find a word boundary, or if `negated` find none.
fn sure_boundary(negated: bool, regexes: &mut Regexes) -> Rest {
    let word = regexes.regex(&format!("{}(?s:.*)", KINDS[0]));
    let other = regexes.regex(&format!("({}(?s:.*))?", KINDS[1]));
    let (after_word, after_other) = if negated { (word, other) } else { (other, word) };
    [after_other, after_word, after_other, ExprRef::NO_MATCH]
}
