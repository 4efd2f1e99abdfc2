//! Shrinks Unicode to the few kinds of character that a set of regexes tells apart.
//!
//! `\w` alone takes hundreds of states in a DFA over UTF-8, and `\w{1,20}@\w{1,20}` megabytes. With one
//! stand-in for each kind of character outside ASCII, it takes one.

use std::collections::{BTreeSet, HashMap};

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind};

const FIRST_OUTSIDE_ASCII: u32 = 0x80;
/// Bounds the work of sorting characters into kinds: classes times runs.
const MOST_COMPARISONS: usize = 4_000_000;

/// Inclusive ranges of code points.
type Ranges = Vec<(u32, u32)>;

pub(super) struct Symbols {
    /// The first code point of each run of characters that no class divides, in order, and its stand-in.
    runs: Vec<(u32, char)>,
}

impl Symbols {
    /// `None` if there are too many different classes.
    pub fn new<'a>(regexes: impl Iterator<Item = &'a Hir>) -> Option<Self> {
        let mut classes = BTreeSet::new();
        regexes.for_each(|regex| collect_classes(regex, &mut classes));
        let edges = classes.iter().flatten().flat_map(|&(first, last)| [first, last + 1]);
        let starts: BTreeSet<u32> = edges.chain([FIRST_OUTSIDE_ASCII]).collect();
        if classes.len() * starts.len() > MOST_COMPARISONS {
            return None;
        }
        // Two runs are of one kind if they are in the same classes.
        let mut kinds = HashMap::<Vec<bool>, u32>::new();
        let runs = starts.into_iter().map(|start| {
            let unused = FIRST_OUTSIDE_ASCII + kinds.len() as u32;
            let kind = classes.iter().map(|class| contains(class, start)).collect();
            Some((start, char::from_u32(*kinds.entry(kind).or_insert(unused))?))
        });
        Some(Self { runs: runs.collect::<Option<_>>()? })
    }

    pub fn stand_in(&self, char: char) -> char {
        if char.is_ascii() { char } else { self.runs[self.run_of(char.into())].1 }
    }

    /// The class that holds the stand-ins of this one's characters.
    pub fn class(&self, class: &ClassUnicode) -> ClassUnicode {
        let runs =
            outside_ascii(class).into_iter().flat_map(|(first, last)| self.run_of(first)..=self.run_of(last));
        let stand_ins =
            ClassUnicode::new(runs.map(|run| ClassUnicodeRange::new(self.runs[run].1, self.runs[run].1)));
        let mut mapped = ClassUnicode::new([ClassUnicodeRange::new('\0', '\x7f')]);
        mapped.intersect(class);
        mapped.union(&stand_ins);
        mapped
    }

    fn run_of(&self, code: u32) -> usize {
        self.runs.partition_point(|&(start, _)| start <= code) - 1
    }
}

fn collect_classes(regex: &Hir, classes: &mut BTreeSet<Ranges>) {
    match regex.kind() {
        HirKind::Class(Class::Unicode(class)) => {
            classes.insert(outside_ascii(class));
        }
        HirKind::Literal(literal) => {
            let text = String::from_utf8_lossy(&literal.0);
            classes.extend(
                text.chars().filter(|char| !char.is_ascii()).map(|char| vec![(char.into(), char.into())]),
            );
        }
        other => other.subs().iter().for_each(|part| collect_classes(part, classes)),
    }
}

fn outside_ascii(class: &ClassUnicode) -> Ranges {
    let ranges = class.iter().filter(|range| !range.end().is_ascii());
    ranges.map(|range| (FIRST_OUTSIDE_ASCII.max(range.start().into()), range.end().into())).collect()
}

fn contains(class: &Ranges, code: u32) -> bool {
    class.get(class.partition_point(|&(_, last)| last < code)).is_some_and(|&(first, _)| first <= code)
}
