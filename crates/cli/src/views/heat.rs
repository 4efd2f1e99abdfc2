//! Colours a reply's text by how unsure the model was of each token.

use pellucid_engine::Step;

use crate::terminal::style::{DIM, HEAT};
use crate::terminal::{Styled, styled};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum ColorBy {
    Probability,
    Entropy,
}

impl ColorBy {
    /// The index into `HEAT`.
    fn level(self, step: &Step) -> usize {
        match self {
            Self::Probability => [0.8, 0.5, 0.2, 0.05].iter().filter(|&&p| step.logprob.exp() < p).count(),
            Self::Entropy => {
                [1.0, 2.0, 4.0, 6.0].iter().filter(|&&bits| step.model.entropy_bits >= bits).count()
            }
        }
    }

    pub fn legend(self) -> Styled {
        let (title, labels) = match self {
            Self::Probability => {
                ("probability", ["80% or more", "under 80%", "under 50%", "under 20%", "under 5%"])
            }
            Self::Entropy => ("entropy in bits", ["under 1", "1 to 2", "2 to 4", "4 to 6", "6 or more"]),
        };
        let entries = HEAT.into_iter().zip(labels);
        entries.fold(styled(DIM, format!("{title}:")), |line, (style, label)| {
            line.with(style, format!(" {label} "))
        })
    }
}

/// Matches text to the tokens that brought it. The two can be out of step: a character may take several
/// tokens, and tags such as `</think>` are in no text.
pub struct Heat {
    by: ColorBy,
    /// The bytes of tokens whose text has not been seen yet, and a level for each.
    bytes: Vec<u8>,
    levels: Vec<usize>,
}

impl Heat {
    pub fn new(by: ColorBy) -> Self {
        Self { by, bytes: Vec::new(), levels: Vec::new() }
    }

    pub fn expect(&mut self, steps: &[Step]) {
        for step in steps {
            self.bytes.extend(&step.token.bytes);
            self.levels.resize(self.bytes.len(), self.by.level(step));
        }
    }

    pub fn paint(&mut self, text: &str) -> Styled {
        let worst = |levels: &[usize]| HEAT[levels.iter().copied().max().unwrap_or(0)];
        let mut starts = 0..=self.bytes.len();
        let Some(start) = starts.find(|&start| self.bytes[start..].starts_with(text.as_bytes())) else {
            // The text has U+FFFD for bytes that are not UTF-8.
            self.bytes.clear();
            return styled(worst(&std::mem::take(&mut self.levels)), text);
        };
        let mut painted = Styled::default();
        for (at, c) in text.char_indices() {
            painted.push(worst(&self.levels[start + at..][..c.len_utf8()]), c);
        }
        self.bytes.drain(..start + text.len());
        self.levels.drain(..start + text.len());
        painted
    }
}

#[cfg(test)]
mod tests {
    use pellucid_engine::Token;

    use super::*;

    fn step(bytes: &[u8], probability: f64) -> Step {
        let mut step = Step::default();
        (step.token, step.logprob) = (Token::new(0, bytes), probability.ln());
        step
    }

    #[test]
    fn a_split_character_takes_its_least_likely_token_and_tags_take_nothing() {
        let mut heat = Heat::new(ColorBy::Probability);
        heat.expect(&[step(b"</think>", 0.3), step(b"caf", 0.9), step(b"\xc3", 0.01)]);
        assert_eq!(heat.paint("caf"), styled(HEAT[0], "caf"));
        heat.expect(&[step(b"\xa9!", 0.6)]);
        assert_eq!(heat.paint("é!"), styled(HEAT[4], "é").with(HEAT[1], "!"));
    }
}
