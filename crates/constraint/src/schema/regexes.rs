//! Builds the lexer's regexes, which have intersection and complement besides the usual operations.

use llguidance::derivre::{ExprRef, JsonQuoteOptions, RegexAst, RegexBuilder};

pub(super) struct Regexes<'a>(pub &'a mut RegexBuilder);

impl Regexes<'_> {
    /// A whole match of a regex that we wrote.
    pub fn regex(&mut self, source: &str) -> ExprRef {
        self.make(RegexAst::Regex(source.to_owned()))
    }

    pub fn anything(&mut self) -> ExprRef {
        self.regex("(?s:.*)")
    }

    /// A byte that is in no UTF-8 text.
    pub fn stray_byte(&mut self) -> ExprRef {
        self.make(RegexAst::Byte(0xfe))
    }

    pub fn literals<T: Into<String>>(&mut self, texts: impl IntoIterator<Item = T>) -> ExprRef {
        self.make(RegexAst::Or(texts.into_iter().map(|text| RegexAst::Literal(text.into())).collect()))
    }

    pub fn concat(&mut self, parts: impl IntoIterator<Item = ExprRef>) -> ExprRef {
        self.make(RegexAst::Concat(parts.into_iter().map(RegexAst::ExprRef).collect()))
    }

    pub fn or(&mut self, parts: impl IntoIterator<Item = ExprRef>) -> ExprRef {
        self.make(RegexAst::Or(parts.into_iter().map(RegexAst::ExprRef).collect()))
    }

    pub fn and(&mut self, parts: impl IntoIterator<Item = ExprRef>) -> ExprRef {
        self.make(RegexAst::And(parts.into_iter().map(RegexAst::ExprRef).collect()))
    }

    /// This holds bytes that are not UTF-8, so it has to be intersected with something that does not.
    pub fn not(&mut self, regex: ExprRef) -> ExprRef {
        self.make(RegexAst::Not(Box::new(RegexAst::ExprRef(regex))))
    }

    /// A `max` of `u32::MAX` is none.
    pub fn repeat(&mut self, regex: ExprRef, min: u32, max: u32) -> ExprRef {
        self.make(RegexAst::Repeat(Box::new(RegexAst::ExprRef(regex)), min, max))
    }

    /// Unsigned numbers that are multiples of `digits / 10^scale`.
    pub fn multiples(&mut self, digits: u32, scale: u32) -> ExprRef {
        self.make(RegexAst::MultipleOf(digits, scale))
    }

    /// The same strings as JSON writes them, with their quotes.
    pub fn quoted(&mut self, regex: ExprRef) -> ExprRef {
        self.make(RegexAst::JsonQuote(Box::new(RegexAst::ExprRef(regex)), JsonQuoteOptions::regular()))
    }

    pub fn is_nullable(&self, regex: ExprRef) -> bool {
        self.0.is_nullable(regex)
    }

    fn make(&mut self, ast: RegexAst) -> ExprRef {
        self.0.mk(&ast).expect("our own regexes are well formed")
    }
}
