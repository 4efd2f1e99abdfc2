//! Token healing: a prompt that ends in mid-word has its last token chosen again.

use pellucid_constraint::Masks;

use crate::{Settings, Tokenizer};

/// The tokens that start with the bytes of the prompt's last one. Those bytes are not part of the reply.
#[derive(Clone)]
pub(crate) struct Healing {
    pub prefix_len: usize,
    /// Each with the token that spells the rest of it, if there is one.
    candidates: Vec<(u32, Option<u32>)>,
    original: u32,
}

impl Healing {
    /// `None` if it is off, or if there is nothing to heal: a control token, or a prompt's only token.
    pub fn new(tokenizer: &Tokenizer, settings: &Settings, prompt: &[u32]) -> Option<Self> {
        let &[.., _, original] = prompt else { return None };
        let is_text = |id: &u32| !tokenizer.is_special(*id) && !tokenizer.end_ids().contains(id);
        if !settings.token_healing || !is_text(&original) {
            return None;
        }
        let text = tokenizer.text();
        let prefix = text.token_bytes(original);
        let candidates = (0..text.vocab_size() as u32).filter_map(|id| {
            let rest = text.token_bytes(id).strip_prefix(prefix)?;
            let rest = str::from_utf8(rest).ok().and_then(|rest| text.token_id(rest)).filter(is_text);
            (is_text(&id) && !settings.ban_token_ids.contains(&id)).then_some((id, rest))
        });
        Some(Self { prefix_len: prefix.len(), candidates: candidates.collect(), original })
    }

    /// The candidates. A constraint judges whole tokens, so under one a candidate stands or falls with the
    /// token that spells its rest.
    pub fn allowed(&self, masks: &Masks) -> Vec<u32> {
        let is_allowed = |&&(id, rest): &&(u32, Option<u32>)| match masks.constraint {
            Some(_) => id == self.original || rest.is_some_and(|rest| masks.allows(rest)),
            None => masks.allows(id),
        };
        self.candidates.iter().filter(is_allowed).map(|&(id, _)| id).collect()
    }

    /// The token that spells what `token` adds to the prompt.
    pub fn rest_of(&self, token: u32) -> Option<u32> {
        self.candidates.iter().find(|&&(id, _)| id == token)?.1
    }
}
