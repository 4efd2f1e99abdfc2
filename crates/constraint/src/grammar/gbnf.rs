//! Reads GBNF, llama.cpp's notation for grammars.

use pellucid_problem::excerpt;

use crate::limits;

/// What may stand in a class, as in a regex.
const SHORTHANDS: [(&str, &[(char, char)]); 3] = [
    (r"\d", &[('0', '9')]),
    (r"\w", &[('0', '9'), ('A', 'Z'), ('a', 'z'), ('_', '_')]),
    (r"\s", &[('\t', '\r'), (' ', ' ')]),
];

pub(super) struct Rule<'a> {
    pub name: &'a str,
    pub body: Expression<'a>,
}

pub(super) enum Expression<'a> {
    Literal(String),
    Class { negated: bool, ranges: Vec<(char, char)> },
    Rule(&'a str),
    Sequence(Vec<Self>),
    Alternatives(Vec<Self>),
    Repeat { item: Box<Self>, min: u32, max: Option<u32> },
}

pub(super) fn is_name_char(char: char) -> bool {
    char.is_ascii_alphanumeric() || char == '-' || char == '_'
}

pub(super) fn parse(source: &str) -> Result<Vec<Rule<'_>>, String> {
    let mut reader = Reader { rest: source };
    reader.rules().map_err(|expected| {
        let line = source[..source.len() - reader.rest.len()].matches('\n').count() + 1;
        match reader.rest.lines().next().filter(|found| !found.is_empty()) {
            Some(found) => format!("line {line}: expected {expected}, at `{}`", excerpt(found, 40)),
            None => format!("line {line}: expected {expected}, at the end of the line"),
        }
    })
}

/// On failure, what was expected.
type Read<T> = Result<T, String>;

struct Reader<'a> {
    rest: &'a str,
}

impl<'a> Reader<'a> {
    fn rules(&mut self) -> Read<Vec<Rule<'a>>> {
        let mut rules = Vec::new();
        self.skip_space();
        while !self.rest.is_empty() {
            let name = self.take_while(is_name_char);
            if name.is_empty() {
                return Err("a rule's name".into());
            }
            self.skip_space();
            self.expect("::=")?;
            rules.push(Rule { name, body: self.alternatives(0)? });
        }
        Ok(rules)
    }

    fn alternatives(&mut self, depth: usize) -> Read<Expression<'a>> {
        let mut options = vec![self.sequence(depth)?];
        while self.eat("|") {
            options.push(self.sequence(depth)?);
        }
        Ok(Expression::Alternatives(options))
    }

    fn sequence(&mut self, depth: usize) -> Read<Expression<'a>> {
        let mut items = Vec::new();
        self.skip_space();
        while let Some(mut item) = self.item(depth)? {
            self.skip_space();
            let mut depth = depth;
            while let Some((min, max)) = self.repetition()? {
                depth = deeper(depth)?;
                item = Expression::Repeat { item: Box::new(item), min, max };
                self.skip_space();
            }
            items.push(item);
        }
        Ok(Expression::Sequence(items))
    }

    fn item(&mut self, depth: usize) -> Read<Option<Expression<'a>>> {
        Ok(Some(if let Some(quote) = ["\"", "'"].into_iter().find(|quote| self.eat(quote)) {
            let mut text = String::new();
            while !self.eat(quote) {
                text.push(self.char("a closing quote")?);
            }
            Expression::Literal(text)
        } else if self.eat("[") {
            self.class()?
        } else if self.eat(".") {
            Expression::Class { negated: true, ranges: Vec::new() }
        } else if self.eat("(") {
            let group = self.alternatives(deeper(depth)?)?;
            self.expect(")")?;
            group
        } else if self.rest.starts_with(['<', '!']) {
            return Err("text, because a grammar cannot name a token".into());
        } else if self.rest.starts_with(is_name_char) && !self.at_next_rule() {
            Expression::Rule(self.take_while(is_name_char))
        } else {
            return Ok(None);
        }))
    }

    fn at_next_rule(&self) -> bool {
        self.rest.trim_start_matches(is_name_char).trim_start().starts_with("::=")
    }

    fn class(&mut self) -> Read<Expression<'a>> {
        let negated = self.eat("^");
        let mut ranges = Vec::new();
        while !self.eat("]") {
            if let Some((_, members)) = SHORTHANDS.iter().find(|(escape, _)| self.eat(escape)) {
                ranges.extend(*members);
                continue;
            }
            let first = self.char("a closing `]`")?;
            let is_range = !self.rest.starts_with("-]") && self.eat("-");
            let last = if is_range { self.char("a closing `]`")? } else { first };
            if last < first {
                return Err(format!("a range in ascending order, not {first:?} to {last:?}"));
            }
            ranges.push((first, last));
        }
        Ok(Expression::Class { negated, ranges })
    }

    fn repetition(&mut self) -> Read<Option<(u32, Option<u32>)>> {
        for (sign, bounds) in [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))] {
            if self.eat(sign) {
                return Ok(Some(bounds));
            }
        }
        if !self.eat("{") {
            return Ok(None);
        }
        let min = self.count()?;
        let max = if self.eat(",") { self.count()? } else { Some(min.ok_or("a number")?) };
        let min = min.unwrap_or(0);
        if max.is_some_and(|max| max < min) {
            return Err(format!("an upper count of at least {min}"));
        }
        self.expect("}")?;
        Ok(Some((min, max)))
    }

    fn count(&mut self) -> Read<Option<u32>> {
        self.skip_space();
        let digits = self.take_while(|char| char.is_ascii_digit());
        self.skip_space();
        match digits.parse() {
            Ok(count) if count <= limits::GRAMMAR_REPEATS => Ok(Some(count)),
            _ if digits.is_empty() => Ok(None),
            _ => Err(format!("a count of at most {}", limits::GRAMMAR_REPEATS)),
        }
    }

    /// One character of a string or a class, which may be an escape.
    fn char(&mut self, otherwise: &str) -> Read<char> {
        let mut chars = self.rest.chars();
        let (char, length) = match (chars.next().ok_or(otherwise)?, chars.next()) {
            ('\\', Some('n')) => ('\n', 2),
            ('\\', Some('r')) => ('\r', 2),
            ('\\', Some('t')) => ('\t', 2),
            ('\\', Some('x')) => (self.hexadecimal(2)?, 4),
            ('\\', Some('u')) => (self.hexadecimal(4)?, 6),
            ('\\', Some('U')) => (self.hexadecimal(8)?, 10),
            ('\\', Some(char @ ('\\' | '"' | '\'' | '[' | ']' | '-'))) => (char, 2),
            ('\\', _) => return Err(r#"one of the escapes \n \r \t \x \u \U \\ \" \[ \] \-"#.into()),
            (char, _) => (char, char.len_utf8()),
        };
        self.rest = &self.rest[length..];
        Ok(char)
    }

    fn hexadecimal(&self, digits: usize) -> Read<char> {
        let code = self.rest.get(2..2 + digits).filter(|code| code.bytes().all(|b| b.is_ascii_hexdigit()));
        code.and_then(|code| char::from_u32(u32::from_str_radix(code, 16).ok()?))
            .ok_or_else(|| format!("a character's code in {digits} hexadecimal digits"))
    }

    fn skip_space(&mut self) {
        self.rest = self.rest.trim_start();
        while self.eat("#") {
            self.take_while(|char| char != '\n');
            self.rest = self.rest.trim_start();
        }
    }

    fn take_while(&mut self, keep: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|char| !keep(char)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, text: &str) -> Read<()> {
        if self.eat(text) { Ok(()) } else { Err(format!("`{text}`")) }
    }
}

fn deeper(depth: usize) -> Read<usize> {
    if depth < limits::GRAMMAR_DEPTH {
        Ok(depth + 1)
    } else {
        Err(format!(
            "at most {} levels of nesting (move a part into a rule of its own)",
            limits::GRAMMAR_DEPTH
        ))
    }
}
