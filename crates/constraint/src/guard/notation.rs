//! JSON that the model writes in a [`Notation`].
//!
//! The parser, the bans and the search for an ending all see the JSON that each token stands for. What is added
//! here is the mask, and that a known ending must also be one that the notation can write in the tokens left.

use std::sync::Arc;

use llguidance::earley::ParserRecognizer;
use pellucid_text::{Notation, Reading, Symbol, Tokenizer};
use toktrie::{Recognizer, TokTrie, TrieNode};

use super::Guard;
use super::closing::{JsonPoint, Lookahead};
use super::constrained::Constrained;
use crate::token_set::TokenSet;
use crate::{Constraint, Error};

/// Where a value stands in its notation, and the text of its known ending.
#[derive(Clone)]
pub(super) struct Written {
    pub reading: Reading,
    pub ending: Arc<[Symbol]>,
}

/// The parser, fed through a notation.
struct Feed<'a, 'p> {
    notation: &'a Notation,
    recognizer: &'a mut ParserRecognizer<'p>,
    /// What the parser has taken.
    json: Vec<u8>,
}

impl Feed<'_, '_> {
    fn push(&mut self, bytes: &[u8]) -> bool {
        let taken = bytes.iter().take_while(|&&byte| self.recognizer.try_push_byte(byte)).count();
        if taken == bytes.len() {
            self.json.extend(bytes);
        } else {
            self.recognizer.pop_bytes(taken);
        }
        taken == bytes.len()
    }

    fn read(&mut self, mut at: Reading, text: &[Symbol]) -> Option<Reading> {
        let notation = self.notation;
        text.iter().all(|&symbol| notation.read(&mut at, symbol, &mut |json| self.push(json))).then_some(at)
    }

    /// Reads `text`, and then whatever is still held as if nothing went on from it.
    fn settle(&mut self, at: Reading, text: &[Symbol]) -> Option<Reading> {
        let (notation, mut at) = (self.notation, self.read(at, text)?);
        notation.flush(&mut at, &mut |json| self.push(json)).then_some(at)
    }

    /// Does `work`, and takes back what it fed.
    fn trying<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.json.len();
        let found = work(self);
        self.recognizer.pop_bytes(self.json.len() - before);
        self.json.truncate(before);
        found
    }

    /// Whether the text that is held can come to anything.
    fn can_go_on(&mut self, at: Reading) -> bool {
        let mut ways = [&[][..]].into_iter().chain(self.notation.completions(&at));
        !at.holds_text() || ways.any(|text| self.trying(|feed| feed.settle(at, text).is_some()))
    }

    fn allows(&mut self, at: Reading, text: &[Symbol]) -> bool {
        self.trying(|feed| feed.read(at, text).is_some_and(|after| feed.can_go_on(after)))
    }

    fn add_allowed(&mut self, at: Reading, trie: &TokTrie, node: &TrieNode, mask: &mut TokenSet) {
        for child in trie.node_children(node) {
            self.trying(|feed| {
                if let Some(after) =
                    feed.read(at, &[Symbol::Byte(child.byte())]).filter(|&it| feed.can_go_on(it))
                {
                    child.token_id().into_iter().for_each(|token| mask.insert(token));
                    feed.add_allowed(after, trie, child, mask);
                }
            });
        }
    }
}

fn symbols(tokenizer: &Tokenizer, token: u32) -> Vec<Symbol> {
    match tokenizer.is_special(token) {
        true => vec![Symbol::Control(token)],
        false => tokenizer.token_bytes(token).iter().copied().map(Symbol::Byte).collect(),
    }
}

impl Guard {
    /// As [`constrain`](Self::constrain), for a tool call that is written in `notation`.
    pub fn constrain_in(
        &mut self,
        constraint: &Arc<Constraint>,
        notation: &Arc<Notation>,
        is_first: bool,
    ) -> Result<(), Error> {
        self.constrain(constraint)?;
        if let Some(constrained) = &mut self.constrained {
            constrained.notation = Some(Arc::clone(notation));
        }
        let reading = notation.start(is_first);
        let found = self.write_ending(&[], reading, &[])?;
        if let Some(json) = &mut self.here_mut().json {
            let (ending, text) = found.unzip();
            json.ending = ending.map(Arc::from);
            json.written = Some(Written { reading, ending: text.unwrap_or_default().into() });
        }
        Ok(())
    }

    /// As [`tokens_needed`](Self::tokens_needed), for any call of a reply in `notation`.
    pub fn tokens_needed_in(
        &self,
        constraint: &Arc<Constraint>,
        notation: &Arc<Notation>,
    ) -> Result<Option<usize>, Error> {
        let needed = |is_first| {
            let mut guard = self.clone();
            guard.constrain_in(constraint, notation, is_first)?;
            Ok(guard.ending_tokens().map(|tokens| tokens.len()))
        };
        Ok(needed(true)?.max(if notation.has_lists() { needed(false)? } else { None }))
    }

    /// What the last token added to the text: under a notation, the JSON that it stands for.
    pub fn last_text(&self) -> &[u8] {
        &self.text[self.points[self.len().saturating_sub(1)].length..]
    }

    /// Whether the call that is complete has closed its list, so that no other can follow.
    pub fn list_has_ended(&self) -> bool {
        let notation = self.constrained.as_ref().and_then(|constrained| constrained.notation.as_ref());
        notation.is_some_and(|it| it.has_lists())
            && self.written().is_some_and(|it| !it.reading.list_goes_on())
    }

    pub(super) fn written(&self) -> Option<&Written> {
        self.constrained.as_ref().and(self.here().json.as_ref()?.written.as_ref())
    }

    /// The JSON that a token stands for here, and the place after it.
    pub(super) fn transcribe(
        &mut self,
        at: Reading,
        token: u32,
    ) -> Result<Option<(Vec<u8>, Reading)>, Error> {
        let text = symbols(&self.tokenizer, token);
        self.feed(|feed| feed.read(at, &text).map(|after| (feed.json.clone(), after)))
    }

    /// The tokens that the notation and the parser allow.
    pub(super) fn notation_mask(&mut self, at: Reading) -> Result<TokenSet, Error> {
        let tokenizer = Arc::clone(&self.tokenizer);
        let mut mask = TokenSet::empty(tokenizer.vocab_size());
        let Some(Constrained { constraint, parser, notation: Some(notation), .. }) = &mut self.constrained
        else {
            return Ok(mask);
        };
        let (vocabulary, notation) = (Arc::clone(&constraint.vocabulary), Arc::clone(notation));
        let mut doubtful: Vec<u32> = notation.controls().collect();
        // In a string nearly every token stands for itself, and the parser's own mask is much quicker.
        let active = notation.active_bytes(&at);
        if let Some(active) = active {
            mask = parser.mask()?;
            let is_active =
                |&id: &u32| tokenizer.token_bytes(id).iter().any(|&byte| active[usize::from(byte)]);
            let ids = (0..tokenizer.vocab_size() as u32).filter(|&id| vocabulary.text_tokens.contains(id));
            doubtful.extend(ids.filter(is_active));
        }
        self.feed(|feed| {
            if active.is_none() {
                feed.add_allowed(at, vocabulary.trie(), vocabulary.trie().root(), &mut mask);
            }
            for token in doubtful {
                if feed.allows(at, &symbols(&tokenizer, token)) {
                    mask.insert(token)
                } else {
                    mask.remove(token)
                }
            }
            Some(())
        })?;
        Ok(mask)
    }

    /// Looks for an ending after `token`, which stands for `bytes` and leads to `at`.
    pub(super) fn find_written_ending(
        &mut self,
        token: u32,
        bytes: &[u8],
        at: Reading,
        budget: usize,
    ) -> Result<Lookahead, Error> {
        let Some(JsonPoint { ending: Some(known), written: Some(written), .. }) = self.here().json.clone()
        else {
            return Ok(Lookahead::NoEnding);
        };
        let rest =
            written.ending.strip_prefix(&symbols(&self.tokenizer, token)[..]).zip(known.strip_prefix(bytes));
        let mut endings: Vec<_> =
            rest.map(|(text, json)| (json.to_vec(), text.to_vec())).into_iter().collect();
        let length = |guard: &Self, text: &[Symbol]| guard.spell(text).map(|tokens| tokens.len());
        let ways =
            self.feed(|feed| Some(Vec::from_iter(feed.notation.completions(&at).map(<[_]>::to_vec))))?;
        for way in [Vec::new()].into_iter().chain(ways.into_iter().flatten()) {
            if endings
                .last()
                .is_some_and(|(_, text)| length(self, text).is_some_and(|length| length <= budget))
            {
                break;
            }
            endings.extend(self.write_ending(bytes, at, &way)?);
        }
        let Some((json, text)) = endings.pop() else { return Ok(Lookahead::NoEnding) };
        if length(self, &text).is_none_or(|length| length > budget) {
            return Ok(Lookahead::TooLong);
        }
        // With this as the known ending, the search has only to step along it.
        self.set_ending([bytes, &json].concat().into());
        let found = self.find_ending_after(bytes, usize::MAX);
        self.set_ending(known);
        Ok(match found? {
            Lookahead::Fits { place, ending, .. } => {
                Lookahead::Fits { place, ending, written: Some(Written { reading: at, ending: text.into() }) }
            }
            other => other,
        })
    }

    /// The fewest usable tokens for a text.
    pub(super) fn spell(&self, text: &[Symbol]) -> Option<Vec<u32>> {
        let (vocabulary, usable) = (&self.constrained.as_ref()?.constraint.vocabulary, &self.bans.usable);
        let (mut tokens, mut bytes) = (Vec::new(), Vec::new());
        for &symbol in text {
            match symbol {
                Symbol::Byte(byte) => bytes.push(byte),
                Symbol::Control(id) => {
                    tokens.extend(vocabulary.split(&std::mem::take(&mut bytes), usable)?);
                    tokens.push(Some(id).filter(|&id| usable.contains(id))?);
                }
            }
        }
        tokens.extend(vocabulary.split(&bytes, usable)?);
        Some(tokens)
    }

    /// An ending from `at`, which comes after the JSON `bytes`, whose text starts with `way`: its JSON and its text.
    fn write_ending(&mut self, bytes: &[u8], at: Reading, way: &[Symbol]) -> Result<Option<Ending>, Error> {
        // A notation may have ended a number that the JSON has not, and then the ending must not add digits.
        for first in [&b""[..], b"}", b",", b"]"] {
            if let Some(ending) = self.write_ending_with(first, bytes, at, way)? {
                return Ok(Some(ending));
            }
        }
        Ok(None)
    }

    /// The same, where the JSON goes on with `first` after what `way` stands for.
    fn write_ending_with(
        &mut self,
        first: &[u8],
        bytes: &[u8],
        at: Reading,
        way: &[Symbol],
    ) -> Result<Option<Ending>, Error> {
        let settle = |feed: &mut Feed, text: &[Symbol]| {
            feed.push(bytes).then_some(())?;
            feed.settle(at, text).map(|after| (feed.json.clone(), after))
        };
        let Some((start, after)) = self.feed(|feed| settle(feed, way))? else { return Ok(None) };
        let Some(rest) = self.ending_after(&[&start, first].concat())? else { return Ok(None) };
        let rest = [first, &rest].concat();
        let read_back = self.feed(|feed| {
            let text = if after.is_over() {
                way.to_vec()
            } else {
                [way, &feed.notation.write(after, &rest)?].concat()
            };
            settle(feed, &text).filter(|(_, end)| end.is_over()).map(|(json, _)| (json, text))
        })?;
        let Some((json, text)) = read_back.filter(|(_, text)| self.spell(text).is_some()) else {
            return Ok(None);
        };
        // A number that is written where a string may stand, for one, comes back as a string.
        let is_valid = json == [&start[..], &rest].concat() || self.ending_after(&json)?.is_some();
        Ok(is_valid.then(|| (json[bytes.len()..].to_vec(), text)))
    }

    fn ending_after(&mut self, bytes: &[u8]) -> Result<Option<Arc<[u8]>>, Error> {
        let noted = self.null_refused.len();
        let found = self.find_ending_after(bytes, usize::MAX)?;
        self.null_refused.truncate(noted);
        Ok(if let Lookahead::Fits { ending, .. } = found { Some(ending) } else { None })
    }

    fn set_ending(&mut self, ending: Arc<[u8]>) {
        if let Some(json) = &mut self.here_mut().json {
            json.ending = Some(ending);
        }
    }

    fn feed<T>(&mut self, work: impl FnOnce(&mut Feed) -> Option<T>) -> Result<Option<T>, Error> {
        let Some(Constrained { parser, notation: Some(notation), .. }) = &mut self.constrained else {
            return Ok(None);
        };
        parser.look_ahead(|recognizer| Feed { notation, recognizer, json: Vec::new() }.trying(work))
    }
}

/// The JSON that finishes a value, and the text for it.
type Ending = (Vec<u8>, Vec<Symbol>);
