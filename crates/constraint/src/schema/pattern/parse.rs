//! Reads a regex as leniently as a browser does, with Python's named groups and inline flags.

use std::sync::LazyLock;

use pellucid_problem::excerpt;
use regex_syntax::hir::{self, ClassUnicode, ClassUnicodeRange, HirKind};

use super::{Class, Node};
use crate::limits;

static DIGIT: LazyLock<Class> = LazyLock::new(|| known_class("[0-9]", r"\d"));
static WORD: LazyLock<Class> = LazyLock::new(|| known_class("[0-9A-Za-z_]", r"[\p{L}\p{N}_]"));
static SPACE: LazyLock<Class> = LazyLock::new(|| known_class(r"[\s\ufeff--\x85]", r"[\s\x1c-\x1f]"));
static DOT: LazyLock<Class> = LazyLock::new(|| known_class(r"[^\n\r\u2028\u2029]", r"[^\n]"));

/// On failure, what the pattern has that it should not.
type Read<T> = Result<T, String>;

pub(super) fn parse(source: &str) -> Read<Node> {
    if shorthands(source) > limits::PATTERN_SHORTHANDS {
        return Err(too_many_shorthands());
    }
    let mut reader = Reader { rest: source, flags: Flags::default() };
    let tree = reader.alternatives(0);
    let tree =
        tree.and_then(|tree| if reader.rest.is_empty() { Ok(tree) } else { Err("a stray `)`".into()) });
    tree.map_err(|fault| {
        format!("has {fault}, after `{}`", excerpt(&source[..source.len() - reader.rest.len()], 60))
    })
}

pub(crate) fn shorthands(source: &str) -> usize {
    source.split('\\').skip(1).filter(|escaped| escaped.starts_with(['w', 'W', 'd', 'D'])).count()
}

pub(crate) fn too_many_shorthands() -> String {
    format!("takes the schema past its limit of {} escapes such as `\\w`", limits::PATTERN_SHORTHANDS)
}

struct Reader<'a> {
    rest: &'a str,
    flags: Flags,
}

#[derive(Clone, Copy, Default)]
struct Flags {
    ignore_case: bool,
    dot_matches_all: bool,
}

/// What an escape, or one place in a class, stands for. A character may be half of a surrogate pair.
enum Atom {
    Char(u32),
    Class(Class),
}

impl Reader<'_> {
    fn alternatives(&mut self, depth: usize) -> Read<Node> {
        if depth > limits::SCHEMA_DEPTH {
            return Err(format!("groups nested more than {} deep", limits::SCHEMA_DEPTH));
        }
        let mut options = vec![self.sequence(depth)?];
        while self.eat("|") {
            options.push(self.sequence(depth)?);
        }
        Ok(if options.len() == 1 { options.remove(0) } else { Node::Alternatives(options) })
    }

    fn sequence(&mut self, depth: usize) -> Read<Node> {
        let mut items = Vec::new();
        while !self.rest.is_empty() && !self.rest.starts_with(['|', ')']) {
            let item = self.item(depth)?;
            items.push(match self.repetition() {
                Some((min, Some(max))) if max < min => return Err("counts that are out of order".into()),
                Some((min, max)) => {
                    // A lazy repetition matches the same strings.
                    self.eat("?");
                    Node::Repeat { item: Box::new(item), min, max }
                }
                None => item,
            });
        }
        Ok(Node::Sequence(items))
    }

    fn item(&mut self, depth: usize) -> Read<Node> {
        if self.repetition().is_some() {
            return Err("a repetition of nothing".into());
        }
        Ok(if self.eat("(") {
            self.group(depth + 1)?
        } else if self.eat("[") {
            Node::Class(self.class()?)
        } else if self.eat("^") || self.eat(r"\A") {
            Node::Start
        } else if self.eat("$") || self.eat(r"\Z") || self.eat(r"\z") {
            Node::End
        } else if self.eat(r"\b") {
            Node::WordBoundary { negated: false }
        } else if self.eat(r"\B") {
            Node::WordBoundary { negated: true }
        } else if self.eat(".") {
            Node::Class(if self.flags.dot_matches_all { range(0, char::MAX.into()) } else { DOT.clone() })
        } else {
            let class = self.atom()?.into_class();
            Node::Class(self.fold_case(class))
        })
    }

    fn group(&mut self, depth: usize) -> Read<Node> {
        let outer = self.flags;
        let lookaround = ["?=", "?!", "?<=", "?<!"].into_iter().find(|opening| self.eat(opening));
        if lookaround.is_none() && (self.eat("?<") || self.eat("?P<")) {
            self.rest = self.rest.split_once('>').ok_or("a group's name that is not closed")?.1;
        } else if lookaround.is_none() && self.eat("?") {
            while !self.eat(":") {
                match self.next()? {
                    'i' => self.flags.ignore_case = true,
                    's' => self.flags.dot_matches_all = true,
                    'u' => {}
                    // Flags alone hold to the end of the group around them.
                    ')' => return Ok(Node::Sequence(Vec::new())),
                    _ => return Err("a flag or a kind of group that is not supported".into()),
                }
            }
        }
        let item = self.alternatives(depth)?;
        self.flags = outer;
        if !self.eat(")") {
            return Err("a group that is not closed".into());
        }
        let Some(opening) = lookaround else { return Ok(item) };
        Ok(Node::Lookaround {
            behind: opening.contains('<'),
            negated: opening.contains('!'),
            item: Box::new(item),
        })
    }

    fn class(&mut self) -> Read<Class> {
        let negated = self.eat("^");
        let mut class = Class::same(ClassUnicode::empty());
        // In `[]a]` the first bracket is a member, as Python has it. JavaScript's `[^]` is any character.
        let closes_later = |rest: &str| rest.split('[').next().is_some_and(|members| members.contains(']'));
        let mut takes_bracket =
            self.rest.strip_prefix(']').is_some_and(|rest| !negated || closes_later(rest));
        while std::mem::take(&mut takes_bracket) || !self.eat("]") {
            let first = self.atom()?;
            let is_range = !self.rest.starts_with("-]") && self.eat("-");
            let parts = match (first, is_range.then(|| self.atom()).transpose()?) {
                (Atom::Char(first), Some(Atom::Char(last))) if last < first => {
                    return Err("a range that is out of order".into());
                }
                (Atom::Char(first), Some(Atom::Char(last))) => vec![Atom::Class(range(first, last))],
                // In `[\w-.]` the hyphen is a member.
                (first, Some(last)) => vec![first, Atom::Char('-'.into()), last],
                (only, None) => vec![only],
            };
            for part in parts.into_iter().map(Atom::into_class) {
                class.javascript.union(&part.javascript);
                class.python.union(&part.python);
            }
        }
        Ok(negated_if(negated, self.fold_case(class)))
    }

    fn atom(&mut self) -> Read<Atom> {
        if !self.eat("\\") {
            return Ok(Atom::Char(self.next()?.into()));
        }
        let letter = self.next()?;
        let class = |class: &Class| Ok(Atom::Class(negated_if(letter.is_ascii_uppercase(), class.clone())));
        Ok(Atom::Char(match letter {
            'd' | 'D' => return class(&DIGIT),
            'w' | 'W' => return class(&WORD),
            's' | 'S' => return class(&SPACE),
            'p' | 'P' => return class(&self.unicode_property()?),
            '1'..='9' | 'k' => return Err("a backreference, which cannot be enforced".into()),
            '0' => self.digits(8, 2).unwrap_or(0),
            'b' => 0x8,
            't' => 0x9,
            'n' => 0xa,
            'v' => 0xb,
            'f' => 0xc,
            'r' => 0xd,
            'c' => u32::from(self.next()?) % 32,
            'x' | 'u' => self.code_point(if letter == 'x' { 2 } else { 4 })?,
            other => other.into(),
        }))
    }

    fn code_point(&mut self, digits: usize) -> Read<u32> {
        let is_braced = self.eat("{");
        let code =
            self.digits(16, if is_braced { 6 } else { digits }).filter(|_| !is_braced || self.eat("}"));
        let code = code.ok_or("an escape without its hexadecimal digits")?;
        if (0xd800..0xdc00).contains(&code) && self.eat(r"\u") {
            let low = self.digits(16, 4).ok_or("half of a surrogate pair")?;
            return Ok(0x10000 + ((code & 0x3ff) << 10) + (low & 0x3ff));
        }
        Ok(code)
    }

    fn unicode_property(&mut self) -> Read<Class> {
        let mut name = String::from(self.next()?);
        while name.starts_with('{') && !name.ends_with('}') {
            name.push(self.next()?);
        }
        Ok(Class::same(class_of(&format!(r"\p{name}")).ok_or("an unknown Unicode property")?))
    }

    /// A brace that starts no count is an ordinary character.
    fn repetition(&mut self) -> Option<(u32, Option<u32>)> {
        for (sign, bounds) in [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))] {
            if self.eat(sign) {
                return Some(bounds);
            }
        }
        let mut ahead = Reader { rest: self.rest.strip_prefix('{')?, flags: self.flags };
        let min = ahead.digits(10, 10)?;
        let max = if ahead.eat(",") { ahead.digits(10, 10) } else { Some(min) };
        self.rest = ahead.rest.strip_prefix('}')?;
        Some((min, max))
    }

    fn digits(&mut self, radix: u32, most: usize) -> Option<u32> {
        let count = self.rest.chars().take(most).take_while(|char| char.is_digit(radix)).count();
        let number = u32::from_str_radix(&self.rest[..count], radix).ok()?;
        self.rest = &self.rest[count..];
        Some(number)
    }

    fn fold_case(&self, class: Class) -> Class {
        if self.flags.ignore_case { class.each(ClassUnicode::case_fold_simple) } else { class }
    }

    fn next(&mut self) -> Read<char> {
        let char = self.rest.chars().next().ok_or("a class, a group or an escape that is not finished")?;
        self.rest = &self.rest[char.len_utf8()..];
        Ok(char)
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }
}

impl Atom {
    fn into_class(self) -> Class {
        match self {
            Self::Char(code) => range(code, code),
            Self::Class(class) => class,
        }
    }
}

/// The characters from one code point to another. Surrogates are none.
fn range(first: u32, last: u32) -> Class {
    let mut chars = (first..=last.min(char::MAX.into())).filter_map(char::from_u32);
    let ends = chars.next().map(|first| ClassUnicodeRange::new(first, chars.next_back().unwrap_or(first)));
    Class::same(ClassUnicode::new(ends))
}

fn negated_if(negated: bool, class: Class) -> Class {
    if negated { class.each(ClassUnicode::negate) } else { class }
}

fn known_class(javascript: &str, python: &str) -> Class {
    let [javascript, python] = [javascript, python].map(|regex| class_of(regex).expect("it is a class"));
    Class { javascript, python }
}

fn class_of(regex: &str) -> Option<ClassUnicode> {
    match regex_syntax::parse(regex).ok()?.into_kind() {
        HirKind::Class(hir::Class::Unicode(class)) => Some(class),
        _ => None,
    }
}
