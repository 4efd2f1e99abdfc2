//! Writes a GBNF grammar as Lark, keeping its language exactly.
//!
//! GBNF has no lexer, and Lark's takes the longest match and never gives any back: with the obvious
//! translation `[a-z]+ "s"` would match nothing. So there are only two shapes. A grammar without recursion
//! becomes a single lexeme, and any other has a lexeme for each character.

use std::collections::HashMap;
use std::fmt::Write;

use super::gbnf::{Expression, Rule};
use super::literal;
use crate::parser::Grammar;

pub(super) fn to_lark(rules: &[Rule]) -> Result<Grammar, String> {
    let mut numbers = HashMap::new();
    for (number, rule) in rules.iter().enumerate() {
        if numbers.insert(rule.name, number).is_some() {
            return Err(format!("the rule `{}` is defined twice", rule.name));
        }
    }
    let root = *numbers.get("root").ok_or("it has no rule named `root`, which is where a reply starts")?;

    let mut uses = Vec::new();
    for rule in rules {
        let mut names = Vec::new();
        collect_uses(&rule.body, &mut names);
        let undefined = |name| format!("the rule `{}` uses `{name}`, which is not defined", rule.name);
        let found = names.iter().map(|name| numbers.get(name).copied().ok_or_else(|| undefined(name)));
        uses.push(found.collect::<Result<Vec<_>, _>>()?);
    }
    let mut visits = vec![Visit::NotYet; rules.len()];
    let is_recursive = visit(root, &uses, &mut visits);

    let writer = Writer { numbers, is_recursive };
    let mut lark = format!("start: {}\n", writer.name(root));
    for (number, rule) in rules.iter().enumerate().filter(|&(number, _)| visits[number] == Visit::Done) {
        let _ = writeln!(lark, "{}: {}", writer.name(number), writer.expression(&rule.body));
    }
    Ok(if is_recursive { Grammar::Characters(lark) } else { Grammar::Lark(lark) })
}

fn collect_uses<'a>(expression: &Expression<'a>, names: &mut Vec<&'a str>) {
    match expression {
        Expression::Rule(name) => names.push(name),
        Expression::Repeat { item, .. } => collect_uses(item, names),
        Expression::Sequence(parts) | Expression::Alternatives(parts) => {
            parts.iter().for_each(|part| collect_uses(part, names));
        }
        Expression::Literal(_) | Expression::Class { .. } => {}
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    NotYet,
    Inside,
    Done,
}

/// Marks the rules that `rule` reaches, and says whether they hold a cycle.
fn visit(rule: usize, uses: &[Vec<usize>], visits: &mut [Visit]) -> bool {
    if visits[rule] != Visit::NotYet {
        return visits[rule] == Visit::Inside;
    }
    visits[rule] = Visit::Inside;
    let mut has_cycle = false;
    for &used in &uses[rule] {
        has_cycle |= visit(used, uses, visits);
    }
    visits[rule] = Visit::Done;
    has_cycle
}

struct Writer<'a> {
    numbers: HashMap<&'a str, usize>,
    is_recursive: bool,
}

impl Writer<'_> {
    /// In Lark a name in capitals is part of a lexeme.
    fn name(&self, rule: usize) -> String {
        format!("{}_{rule}", if self.is_recursive { "rule" } else { "RULE" })
    }

    fn expression(&self, expression: &Expression) -> String {
        match expression {
            Expression::Rule(name) => self.name(self.numbers[name]),
            Expression::Literal(text) if self.is_recursive && !text.is_empty() => {
                text.chars().map(|char| literal(&char.to_string())).collect::<Vec<_>>().join(" ")
            }
            Expression::Literal(text) => literal(text),
            Expression::Class { negated, ranges } => class(*negated, ranges),
            Expression::Sequence(items) if items.is_empty() => literal(""),
            Expression::Sequence(items) => self.joined(items, " "),
            Expression::Alternatives(options) => format!("({})", self.joined(options, " | ")),
            Expression::Repeat { max: Some(0), .. } => literal(""),
            Expression::Repeat { item, min, max } => {
                let max = max.map(|max| max.to_string()).unwrap_or_default();
                match **item {
                    Expression::Alternatives(_) => format!("{}{{{min},{max}}}", self.expression(item)),
                    _ => format!("({}){{{min},{max}}}", self.expression(item)),
                }
            }
        }
    }

    fn joined(&self, parts: &[Expression], separator: &str) -> String {
        parts.iter().map(|part| self.expression(part)).collect::<Vec<_>>().join(separator)
    }
}

fn class(negated: bool, ranges: &[(char, char)]) -> String {
    if ranges.is_empty() {
        return class(!negated, &[('\0', char::MAX)]);
    }
    let mut regex = String::from(if negated { "/[^" } else { "/[" });
    for &(first, last) in ranges {
        let _ = write!(regex, r"\x{{{:x}}}-\x{{{:x}}}", u32::from(first), u32::from(last));
    }
    regex + "]/"
}
