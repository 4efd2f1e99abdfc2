//! Text with styles beside it, and ways to make unseen characters visible.

use std::fmt::Write;

use anstyle::Style;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Runs of text, each with a style.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Styled(Vec<(Style, String)>);

pub fn styled(style: Style, text: impl Into<String>) -> Styled {
    Styled::default().with(style, text)
}

impl Styled {
    #[must_use]
    pub fn with(mut self, style: Style, text: impl Into<String>) -> Self {
        self.push(style, text);
        self
    }

    #[must_use]
    pub fn plain(self, text: impl Into<String>) -> Self {
        self.with(Style::new(), text)
    }

    pub fn push(&mut self, style: Style, text: impl Into<String>) {
        let text = text.into();
        match self.0.last_mut() {
            _ if text.is_empty() => {}
            Some((last, run)) if *last == style => run.push_str(&text),
            _ => self.0.push((style, text)),
        }
    }

    pub fn append(&mut self, other: impl Into<Self>) {
        other.into().0.into_iter().for_each(|(style, text)| self.push(style, text));
    }

    /// The columns that it takes on one line.
    pub fn width(&self) -> usize {
        self.0.iter().map(|(_, text)| text.width()).sum()
    }

    pub fn ends_with(&self, end: char) -> bool {
        self.0.last().is_some_and(|(_, text)| text.ends_with(end))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The same, with nothing in it that moves the cursor.
    pub fn on_one_line(self) -> Self {
        Self(self.0.into_iter().map(|(style, text)| (style, escaped(&text, acts_on_terminal))).collect())
    }

    pub(super) fn render(&self, escape: bool, color: bool) -> String {
        let mut rendered = String::new();
        for (style, text) in &self.0 {
            let text = escaped(text, |c| escape && acts_on_terminal(c) && !matches!(c, '\n' | '\t'));
            // A style that spans a line end would paint the rest of the line.
            for line in text.split_inclusive('\n') {
                let (body, end) = line.split_at(line.trim_end_matches('\n').len());
                let style = if color && !body.is_empty() { *style } else { Style::new() };
                let _ = write!(rendered, "{style}{body}{style:#}{end}");
            }
        }
        rendered
    }
}

impl From<String> for Styled {
    fn from(text: String) -> Self {
        Self::default().plain(text)
    }
}

impl From<&str> for Styled {
    fn from(text: &str) -> Self {
        Self::default().plain(text)
    }
}

/// Control characters, and the marks that reorder the text after them.
fn acts_on_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escaped(text: &str, needs_escape: impl Fn(char) -> bool) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if needs_escape(c) { push_escape(&mut shown, c) } else { shown.push(c) }
    }
    shown
}

/// JSON's escapes, so that JSON is still valid after them.
fn push_escape(shown: &mut String, c: char) {
    match c {
        '\n' => shown.push_str("\\n"),
        '\r' => shown.push_str("\\r"),
        '\t' => shown.push_str("\\t"),
        '"' | '\\' => shown.extend(['\\', c]),
        _ => c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| shown.push_str(&format!("\\u{unit:04x}"))),
    }
}

/// A token as a table shows it: in quotes, so that its spaces can be seen.
pub fn quoted(text: &str) -> String {
    quoted_bytes(text.as_bytes())
}

/// As [`quoted`], with `\xf0` for a byte that is only part of a character.
pub fn quoted_bytes(bytes: &[u8]) -> String {
    let odd_space = |c: char| c.is_whitespace() && c != ' ';
    let mut shown = String::from('"');
    for chunk in bytes.utf8_chunks() {
        // Marks of no width are seen only on a letter.
        let unseen = chunk.valid().chars().all(|c| c == ' ' || c.width() == Some(0));
        let hidden = |c: char| acts_on_terminal(c) || odd_space(c) || (unseen && c != ' ');
        shown.push_str(&escaped(chunk.valid(), |c| hidden(c) || matches!(c, '"' | '\\')));
        chunk.invalid().iter().for_each(|byte| shown.push_str(&format!("\\x{byte:02x}")));
    }
    shown + "\""
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_terminal_gets_escapes() {
        let text = Styled::from("a\x1b[2J\r\u{9b}\u{202e}\tb\n");
        assert_eq!(text.render(true, false), "a\\u001b[2J\\r\\u009b\\u202e\tb\n");
        assert_eq!(text.render(false, false), "a\x1b[2J\r\u{9b}\u{202e}\tb\n");
    }

    #[test]
    fn a_style_ends_with_each_line() {
        let text = styled(Style::new().bold(), "a\n\nb");
        assert_eq!(text.render(true, true), "\x1b[1ma\x1b[0m\n\n\x1b[1mb\x1b[0m");
    }

    #[test]
    fn quoting_shows_what_cannot_be_seen() {
        assert_eq!(quoted(" é\"\n\u{a0}"), r#"" é\"\n\u00a0""#);
        assert_eq!(quoted("\u{200b}"), r#""\u200b""#);
        assert_eq!(quoted_bytes(b" \xf0\x9f"), r#"" \xf0\x9f""#);
    }
}
