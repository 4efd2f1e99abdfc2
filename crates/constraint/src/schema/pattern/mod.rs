//! `pattern`, as JavaScript and Python read it.
//!
//! The two disagree about `\d`, `\w`, `\s`, `\b`, `.` and `$`, and a reply has to pass under both. So a pattern
//! has a narrow reading, for where it must match, and a wide one, for where it must not.

mod language;
mod parse;

use regex_syntax::hir::{self, ClassUnicode, Hir};

pub(super) use parse::{shorthands, too_many_shorthands};

/// How often a group that holds an assertion may be written out. A longer loop is left to the validator.
const MOST_COPIES: u32 = 16;

pub(super) struct Pattern {
    tree: Node,
    /// If not, `tree` matches more than the pattern does.
    pub is_exact: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Reading {
    /// What both languages match.
    Narrow,
    /// What either of them matches.
    Wide,
}

impl Reading {
    pub fn other(self) -> Self {
        if self == Self::Narrow { Self::Wide } else { Self::Narrow }
    }
}

enum Node {
    Class(Class),
    Sequence(Vec<Self>),
    Alternatives(Vec<Self>),
    Repeat { item: Box<Self>, min: u32, max: Option<u32> },
    Start,
    End,
    WordBoundary { negated: bool },
    Lookaround { behind: bool, negated: bool, item: Box<Self> },
}

#[derive(Clone)]
struct Class {
    javascript: ClassUnicode,
    python: ClassUnicode,
}

impl Pattern {
    /// The error says what is wrong with `source`, as the rest of a sentence.
    pub fn new(source: &str) -> Result<Self, String> {
        let mut tree = parse::parse(source)?;
        let is_exact = tree.relax(1);
        Ok(Self { tree, is_exact })
    }
}

/// The pattern as JavaScript reads it, in the syntax of the validator's regex engine.
pub(super) fn respell(source: &str) -> Option<String> {
    parse::parse(source).ok().map(|tree| tree.spelled())
}

impl Node {
    /// Removes the assertions that no intersection can express, and says whether there were none.
    fn relax(&mut self, copies: u32) -> bool {
        let is_expressible = match self {
            Self::Class(_) => return true,
            Self::Sequence(parts) | Self::Alternatives(parts) => {
                return parts.iter_mut().map(|part| part.relax(copies)).filter(|is_exact| !is_exact).count()
                    == 0;
            }
            Self::Repeat { item, max, .. } => {
                return item.relax(copies.saturating_mul(max.unwrap_or(u32::MAX)));
            }
            _ if copies > MOST_COPIES => false,
            Self::Lookaround { behind: false, negated: false, item } => return item.relax(copies),
            Self::Lookaround { behind, item, .. } => !*behind && item.relax(copies),
            Self::Start | Self::End | Self::WordBoundary { .. } => true,
        };
        if !is_expressible {
            *self = Self::Sequence(Vec::new());
        }
        is_expressible
    }

    fn has_assertion(&self) -> bool {
        match self {
            Self::Class(_) => false,
            Self::Sequence(parts) | Self::Alternatives(parts) => parts.iter().any(Self::has_assertion),
            Self::Repeat { item, .. } => item.has_assertion(),
            _ => true,
        }
    }

    fn spelled(&self) -> String {
        let joined =
            |parts: &[Self], separator| parts.iter().map(Self::spelled).collect::<Vec<_>>().join(separator);
        match self {
            Self::Class(class) => spell_class(class.javascript.clone()),
            Self::Sequence(parts) => joined(parts, ""),
            Self::Alternatives(options) => format!("(?:{})", joined(options, "|")),
            Self::Repeat { item, min, max } => {
                format!(
                    "(?:{}){{{min},{}}}",
                    item.spelled(),
                    max.map(|max| max.to_string()).unwrap_or_default()
                )
            }
            Self::Start => "^".into(),
            Self::End => "$".into(),
            Self::WordBoundary { negated } => (if *negated { r"\B" } else { r"\b" }).into(),
            Self::Lookaround { behind, negated, item } => {
                format!(
                    "(?{}{}{})",
                    if *behind { "<" } else { "" },
                    if *negated { '!' } else { '=' },
                    item.spelled()
                )
            }
        }
    }
}

impl Class {
    fn same(class: ClassUnicode) -> Self {
        Self { javascript: class.clone(), python: class }
    }

    fn each(mut self, change: impl Fn(&mut ClassUnicode)) -> Self {
        change(&mut self.javascript);
        change(&mut self.python);
        self
    }

    fn read(&self, reading: Reading) -> ClassUnicode {
        let mut class = self.javascript.clone();
        match reading {
            Reading::Narrow => class.intersect(&self.python),
            Reading::Wide => class.union(&self.python),
        }
        class
    }
}

fn spell_class(class: ClassUnicode) -> String {
    Hir::class(hir::Class::Unicode(class)).to_string()
}
