//! A schema as a graph of small rules, with its draft, its references and its shorthands resolved.

mod keywords;
mod read;

use std::ops::Range;
use std::rc::Rc;

use serde_json::{Number, Value};

use super::pattern::Pattern;

/// An index into [`Rules::rules`].
pub(super) type RuleId = usize;
/// An index into [`Rules::patterns`].
pub(super) type PatternId = usize;

pub(super) const ALWAYS: RuleId = 0;
pub(super) const NEVER: RuleId = 1;

pub(super) struct Rules<'a> {
    pub rules: Vec<Rule<'a>>,
    pub patterns: Vec<Pattern>,
    pub root: RuleId,
    /// Each subschema that was read, with its rule.
    pub sources: Vec<(&'a Value, RuleId)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Null,
    True,
    False,
    Number,
    String,
    Array,
    Object,
}

impl Kind {
    pub const ALL: [Self; 7] =
        [Self::Null, Self::True, Self::False, Self::Number, Self::String, Self::Array, Self::Object];
}

/// As in JSON Schema, a rule about one kind of value holds for every value of another kind.
pub(super) enum Rule<'a> {
    All(Vec<RuleId>),
    Any(Vec<RuleId>),
    One(Vec<RuleId>),
    Not(RuleId),
    If {
        condition: RuleId,
        then: RuleId,
        otherwise: RuleId,
    },
    /// What the author meant but a validator may ignore, such as a `format`. It is enforced, but no value can
    /// be relied on to fail it.
    Advisory(RuleId),
    /// What only the validator understands.
    Opaque,
    /// `schema`, and then a rule for the keys or items that it has not looked at.
    Unevaluated {
        schema: RuleId,
        keys: Option<RuleId>,
        items: Option<RuleId>,
    },
    Type(Vec<Kind>),
    /// The characters of a string, the items of an array or the keys of an object.
    Size(Kind, Limit),
    String(StringRule<'a>),
    Number(NumberRule<'a>),
    Array(ArrayRule),
    Object(ObjectRule<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Limit {
    AtLeast(usize),
    AtMost(usize),
}

impl Limit {
    /// The limit that holds exactly when this one does not, if there is one.
    pub fn opposite(self) -> Option<Self> {
        match self {
            Self::AtLeast(count) => count.checked_sub(1).map(Self::AtMost),
            Self::AtMost(count) => count.checked_add(1).map(Self::AtLeast),
        }
    }
}

pub(super) enum StringRule<'a> {
    /// Sorted.
    Among(Vec<&'a str>),
    Pattern(PatternId),
}

pub(super) enum NumberRule<'a> {
    Among(Vec<&'a Number>),
    Integer,
    /// Both are inclusive.
    Minimum(f64),
    Maximum(f64),
    MultipleOf(f64),
}

pub(super) enum ArrayRule {
    /// The items at these indices, as far as the array goes.
    Items(Range<usize>, RuleId),
    Contains(RuleId, Limit),
    Unique,
}

pub(super) enum ObjectRule<'a> {
    /// The schema has `properties`. That asserts nothing, but may close the object to other keys.
    ListsProperties,
    /// `is_listed` if the key is in `properties`, and not only in `required`.
    Member {
        name: &'a str,
        value: RuleId,
        is_required: bool,
        is_listed: bool,
    },
    Values(Keys<'a>, RuleId),
    Names(RuleId),
    /// If the first key is there, so is the second.
    Requires(&'a str, &'a str),
}

#[derive(Clone, PartialEq)]
pub(super) enum Keys<'a> {
    Matching(PatternId),
    /// Those that are not among the sorted names, and match none of the patterns.
    Other {
        names: Rc<[&'a str]>,
        patterns: Rc<[PatternId]>,
    },
}

impl Rule<'_> {
    /// The rules that this one applies to the same value.
    pub fn parts(&self) -> Vec<RuleId> {
        match *self {
            Self::All(ref parts) | Self::Any(ref parts) | Self::One(ref parts) => parts.clone(),
            Self::Not(part) | Self::Advisory(part) | Self::Unevaluated { schema: part, .. } => vec![part],
            Self::If { condition, then, otherwise } => vec![condition, then, otherwise],
            _ => Vec::new(),
        }
    }
}

impl Rules<'_> {
    /// The longest chain of rules that apply to one value, or a rule from which the chain has no end.
    pub fn longest_chain(&self) -> Result<usize, RuleId> {
        fn from(rule: RuleId, rules: &[Rule], known: &mut [Option<Option<usize>>]) -> Option<usize> {
            if let Some(length) = known[rule] {
                return length;
            }
            known[rule] = Some(None);
            let mut longest = 0;
            for part in rules[rule].parts() {
                longest = longest.max(from(part, rules, known)?);
            }
            known[rule] = Some(Some(longest + 1));
            Some(longest + 1)
        }
        let mut known = vec![None; self.rules.len()];
        self.sources.iter().try_fold(0, |longest, &(_, rule)| {
            Ok(longest.max(from(rule, &self.rules, &mut known).ok_or(rule)?))
        })
    }
}

impl<'a> Keys<'a> {
    pub fn other(mut names: Vec<&'a str>, patterns: Vec<PatternId>) -> Self {
        names.sort_unstable();
        Self::Other { names: names.into(), patterns: patterns.into() }
    }
}
