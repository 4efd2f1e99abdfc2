//! The tokens before a position.

/// The tokens before the position that is being sampled.
#[derive(Clone, Copy, Debug)]
pub struct History<'a> {
    tokens: &'a [u32],
    prompt_len: usize,
}

impl<'a> History<'a> {
    /// The first `prompt_len` of `tokens` are the prompt, and any others are output.
    pub fn new(tokens: &'a [u32], prompt_len: usize) -> Self {
        Self { tokens, prompt_len: prompt_len.min(tokens.len()) }
    }

    /// The prompt, then the output.
    pub fn tokens(&self) -> &'a [u32] {
        self.tokens
    }

    /// The tokens that the model was given.
    pub fn prompt(&self) -> &'a [u32] {
        &self.tokens[..self.prompt_len]
    }

    /// The tokens generated so far.
    pub fn output(&self) -> &'a [u32] {
        &self.tokens[self.prompt_len..]
    }
}
