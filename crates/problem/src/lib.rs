//! What every error in pellucid carries: a problem, a remedy, and the options concerned.
//!
//! A library cannot know whether its caller typed `--top-p`, `"top_p"` or `top_p=`. So it writes an option's
//! plain name in backticks and lists it with [`Problem::about`], and each front end spells it its own way.

use std::fmt;

/// What is wrong, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    text: String,
    remedy: Option<String>,
    options: Vec<String>,
}

impl Problem {
    /// `text` names the thing and the limit.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), remedy: None, options: Vec::new() }
    }

    /// Adds the way out.
    #[must_use]
    pub fn remedy(mut self, remedy: impl Into<String>) -> Self {
        self.remedy = Some(remedy.into());
        self
    }

    /// Lists a request field or a load option that the text or the remedy concerns.
    #[must_use]
    pub fn about(mut self, option: impl Into<String>) -> Self {
        let option = option.into();
        if !self.options.contains(&option) {
            self.options.push(option);
        }
        self
    }

    /// Says where the problem arose, such as a file and a line.
    #[must_use]
    pub fn within(mut self, place: impl fmt::Display) -> Self {
        self.text = format!("{place}: {}", self.text);
        self
    }

    /// What is wrong, without the remedy.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The way out, if one is known.
    pub fn way_out(&self) -> Option<&str> {
        self.remedy.as_deref()
    }

    /// The options concerned.
    pub fn options(&self) -> &[String] {
        &self.options
    }

    /// The whole message, with each listed option as `spell` writes it.
    pub fn spelled(&self, spell: impl Fn(&str) -> String) -> String {
        let mut message = self.to_string();
        for option in &self.options {
            message = message.replace(&format!("`{option}`"), &spell(option));
        }
        message
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)?;
        self.remedy.iter().try_for_each(|remedy| write!(formatter, "\n  {remedy}"))
    }
}

impl std::error::Error for Problem {}

impl<T: Into<String>> From<T> for Problem {
    fn from(text: T) -> Self {
        Self::new(text)
    }
}

/// `1 token`, `9,114 tokens`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// A count as a message shows it: `9,114`.
pub fn grouped(count: usize) -> String {
    let digits = count.to_string();
    let mut text = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// The first `limit` characters of a user's text, with a mark if there were more.
pub fn excerpt(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Names as a message lists them, without letting a long list bury it.
pub fn listed(names: impl IntoIterator<Item: AsRef<str>>) -> String {
    const SHOWN: usize = 12;
    let mut names: Vec<_> =
        names.into_iter().take(SHOWN + 1).map(|name| format!("\"{}\"", excerpt(name.as_ref(), 40))).collect();
    if let Some(last) = names.get_mut(SHOWN) {
        *last = "...".to_owned();
    }
    names.join(", ")
}

#[cfg(test)]
mod tests {
    use super::Problem;

    #[test]
    fn only_listed_options_are_respelled() {
        let problem =
            Problem::new("`top_k` is 0 in top_k.json, near `n`").remedy("raise `top_k`").about("top_k");
        let message = problem.spelled(|name| format!("--{}", name.replace('_', "-")));
        assert_eq!(message, "--top-k is 0 in top_k.json, near `n`\n  raise --top-k");
    }
}
