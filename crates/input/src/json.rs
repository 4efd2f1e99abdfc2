//! What `serde_json` cannot do: find the parts of text that is not valid JSON.

/// Follows brackets and strings.
#[derive(Debug, Default)]
pub struct Nesting {
    pub(crate) depth: usize,
    pub(crate) in_string: bool,
    escaped: bool,
}

impl Nesting {
    /// Whether every bracket and string so far is closed.
    pub fn is_outside(&self) -> bool {
        self.depth == 0 && !self.in_string
    }

    /// Takes the next byte.
    pub fn push(&mut self, byte: u8) {
        match (self.in_string, byte) {
            (true, _) if self.escaped => self.escaped = false,
            (true, b'\\') => self.escaped = true,
            (_, b'"') => self.in_string = !self.in_string,
            (false, b'{' | b'[') => self.depth += 1,
            (false, b'}' | b']') => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
    }
}

/// Replaces the `NaN` and `Infinity` that Python writes, which JSON lacks, by what `replace` gives for each.
pub fn replace_non_finite(mut rest: &str, replace: impl Fn(&str) -> String) -> String {
    let (mut replaced, mut nesting) = (String::with_capacity(rest.len()), Nesting::default());
    while let Some(next) = rest.chars().next() {
        let word = ["-Infinity", "Infinity", "NaN"].into_iter().find(|word| rest.starts_with(word));
        if let Some(word) = word.filter(|_| !nesting.in_string) {
            replaced += &replace(word);
            rest = &rest[word.len()..];
        } else {
            nesting.push(rest.as_bytes()[0]);
            replaced.push(next);
            rest = &rest[next.len_utf8()..];
        }
    }
    replaced
}
