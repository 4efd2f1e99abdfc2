//! The constraint and the bans of one reply.

mod closing;
mod constrained;
mod masks;
mod notation;
mod repeats;
mod rewind;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use pellucid_text::{Reading, Tokenizer};

pub use masks::Masks;

use crate::Error;
use crate::ban::{Bans, Found, Scanner};
use crate::json::{self, hash_bytes};
use closing::JsonPoint;
use constrained::{Constrained, SharedLexers};
use rewind::Refusals;

/// What the engine does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Verdict {
    /// The token is part of the reply; from [`Guard::finish`], the reply is over.
    Accepted,
    /// Cut the reply back, as the guard has done, and draw again. The offered token was not taken.
    Rewind {
        /// The tokens that stay. If that is all of them, the same logits serve again.
        keep: usize,
    },
    /// The bans leave nothing to say. Cut the reply back and end it.
    DeadEnd {
        /// The tokens that stay, which include all that were released.
        keep: usize,
    },
}

/// Decides which tokens one reply may take. The crate's documentation shows the loop that drives it.
#[derive(Clone)]
pub struct Guard {
    tokenizer: Arc<Tokenizer>,
    eos: Arc<[u32]>,
    bans: Arc<Bans>,
    constrained: Option<Constrained>,
    lexers: Option<Arc<SharedLexers>>,
    /// The reply's bytes, without its markup.
    text: Vec<u8>,
    /// One before each token, and one after the last.
    points: Vec<Point>,
    /// The tokens of the latest JSON value; the end is `usize::MAX` while it is under way.
    json_tokens: Range<usize>,
    /// The offsets in that value at which `null` was allowed and not chosen.
    null_refused: Vec<usize>,

    /// Tokens that have been released, and tokens that no rewind may touch, which include those.
    released: usize,
    floor: usize,
    /// For each index in the reply, how many draws there have been thrown away.
    attempts: Vec<u32>,
    rewinds: usize,
    back_offs: usize,
    /// The hashes of texts from which no token led on, so that no other spelling of them is tried.
    dead_texts: HashSet<u64>,
}

/// All that is known between two tokens.
#[derive(Clone, Default)]
struct Point {
    /// The token that led here.
    token: u32,
    /// The length and hash of the text so far.
    length: usize,
    hash: u64,
    scanner: Scanner,
    json: Option<JsonPoint>,
    closed_early: bool,
    refusals: Refusals,
}

impl Guard {
    pub(crate) fn new(tokenizer: Arc<Tokenizer>, eos: Arc<[u32]>, bans: Bans) -> Self {
        Self {
            tokenizer,
            eos,
            bans: Arc::new(bans),
            constrained: None,
            lexers: None,
            text: Vec::new(),
            points: vec![Point::default()],
            json_tokens: 0..0,
            null_refused: Vec::new(),
            released: 0,
            floor: 0,
            attempts: Vec::new(),
            rewinds: 0,
            back_offs: 0,
            dead_texts: HashSet::new(),
        }
    }

    /// How many tokens the reply has.
    pub fn len(&self) -> usize {
        self.points.len() - 1
    }

    /// Whether the reply has no tokens yet.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The attempt to key the next draw with. It is 0 until a draw at this index is thrown away: using the
    /// same random number again would bias the second choice.
    pub fn attempt(&self) -> u32 {
        self.attempts.get(self.len()).copied().unwrap_or(0)
    }

    /// Offers a token that the masks allowed, when the reply may take `left` more, this one included.
    pub fn offer(&mut self, token: u32, left: usize) -> Result<Verdict, Error> {
        self.offer_part(token, 0, left)
    }

    /// As [`offer`](Self::offer), for a token whose first `skip` bytes are not part of the reply, as when it
    /// heals the prompt's last token. A constraint has to allow the rest.
    pub fn offer_part(&mut self, token: u32, skip: usize, left: usize) -> Result<Verdict, Error> {
        let tokenizer = Arc::clone(&self.tokenizer);
        if let Some(at) = self.written().map(|written| written.reading) {
            let Some((json, after)) = self.transcribe(at, token)? else { return Ok(self.refuse(token)) };
            return self.offer_text(token, &json, Some(after), left);
        }
        let bytes = tokenizer.reply_bytes(token).get(skip..).unwrap_or_default();
        if bytes.is_empty() || (self.constrained.is_some() && self.eos.contains(&token)) {
            return self.offer_markup(token);
        }
        self.offer_text(token, bytes, None, left)
    }

    /// Offers a token that adds `bytes` to the text. Under a notation it leads to `reading`, and may add none.
    fn offer_text(
        &mut self,
        token: u32,
        bytes: &[u8],
        reading: Option<Reading>,
        left: usize,
    ) -> Result<Verdict, Error> {
        let scanner = match self.scan(bytes, left) {
            Ok(scanner) => scanner,
            Err(found) => return self.reject_banned(found, token),
        };
        let here = self.here();
        let mut next = Point {
            token,
            length: here.length + bytes.len(),
            hash: hash_bytes(
                here.hash,
                if reading.is_some() { self.tokenizer.token_bytes(token) } else { bytes },
            ),
            scanner,
            closed_early: here.closed_early,
            ..Point::default()
        };
        if self.dead_texts.contains(&next.hash) || !self.leads_to_a_choice(bytes) {
            return Ok(self.refuse(token));
        }
        if here.json.is_some() {
            next.json = self.json_after(token, bytes, reading, left)?;
            if next.json.is_none() {
                return self.reject_dead(bytes);
            }
        }
        if let Some(constrained) = self.constrained.as_mut().filter(|_| !bytes.is_empty()) {
            constrained.parser.push(token, bytes)?;
        }
        self.text.extend(bytes);
        self.points.push(next);
        Ok(Verdict::Accepted)
    }

    /// Offers a token that is not shown as text: the end of thinking, a tool call's tag, a stop token.
    /// It is turned down only if the text before it must not end there.
    pub fn offer_markup(&mut self, token: u32) -> Result<Verdict, Error> {
        if let Err(found) = self.here().scanner.check_end(&self.bans) {
            return self.reject_banned(found, token);
        }
        let mut next = Point { token, refusals: Refusals::default(), ..self.here().clone() };
        next.scanner.mark_boundary();
        self.points.push(next);
        Ok(Verdict::Accepted)
    }

    /// Ends the reply, less its last `cut` bytes if a stop string took them. Call it before releasing the
    /// last token: an ending can complete a banned regex, and the reply then has to go on differently.
    ///
    /// A JSON value that the bans rule out is a dead end. Any other that is not whole and valid is an error.
    pub fn finish(&mut self, cut: usize) -> Result<Verdict, Error> {
        if self.here().json.as_ref().is_some_and(JsonPoint::is_impossible) {
            return Ok(self.dead_end());
        }
        let length = self.text.len().saturating_sub(cut);
        let before = &self.points[self.token_at(length)];
        let mut scanner = before.scanner.clone();
        let scanned = scanner.push(&self.bans, &self.text[before.length..length]);
        if let Err(found) = scanned.and_then(|()| scanner.check_end(&self.bans)) {
            return self.undo_ending(found);
        }
        self.validate()?;
        (self.released, self.floor) = (self.len(), self.len());
        Ok(Verdict::Accepted)
    }

    /// How many of the reply's first tokens are final. The rest may yet become part of a banned text, or of a
    /// repeat under `uniqueItems`.
    pub fn release(&mut self) -> usize {
        let held_from = self.here().scanner.held_from().min(self.repeat_start(&[]).unwrap_or(usize::MAX));
        let unheld = self.token_at(held_from).max(self.floor);
        self.released = self.last_clean_point(unheld);
        self.floor = self.floor.max(self.released);
        self.released
    }

    /// Lets no rewind go back past this point.
    pub fn pin(&mut self) {
        self.floor = self.len();
    }

    /// Cuts the reply back to `keep` tokens, as if the rest had never been offered. It cannot go back past
    /// the point at which a constraint started or ended.
    pub fn truncate(&mut self, keep: usize) -> Result<(), Error> {
        if keep >= self.len() {
            return Ok(());
        }
        let earliest = match &self.constrained {
            Some(constrained) => constrained.first_token,
            None => self.json_tokens.end,
        };
        if keep < earliest {
            return Err(Error::Failed(format!("the reply cannot be cut back past token {earliest}")));
        }
        let length = self.points[keep].length;
        if let Some(constrained) = &mut self.constrained {
            constrained.parser.pop(self.text.len() - length)?;
            let value_length = length - self.points[constrained.first_token].length;
            self.null_refused.retain(|&offset| offset < value_length);
        }
        self.points.truncate(keep + 1);
        self.text.truncate(length);
        (self.released, self.floor) = (self.released.min(keep), self.floor.min(keep));
        Ok(())
    }

    /// For each token of the reply, the JSON Pointers of the values that it carries content for, in the
    /// latest JSON value. Keys, punctuation and whitespace carry none, but a quote or bracket that was chosen
    /// over `null` counts.
    pub fn value_pointers(&self) -> Vec<Vec<String>> {
        let tokens = &self.points[self.json_tokens.start..=self.json_tokens.end.min(self.len())];
        let bytes = tokens.windows(2).map(|pair| &self.text[pair[0].length..pair[1].length]);
        let mut pointers = vec![Vec::new(); self.json_tokens.start];
        pointers.extend(json::value_pointers(bytes, &self.null_refused));
        pointers.resize(self.len(), Vec::new());
        pointers
    }

    fn here(&self) -> &Point {
        &self.points[self.len()]
    }

    fn here_mut(&mut self) -> &mut Point {
        let last = self.len();
        &mut self.points[last]
    }

    /// The index of the token that holds the byte at `offset`, or the reply's length if that is its end.
    fn token_at(&self, offset: usize) -> usize {
        self.points.partition_point(|point| point.length <= offset) - 1
    }

    /// The scanner after a token's bytes. The reply's last token also has to be one that it can end on.
    fn scan(&self, bytes: &[u8], left: usize) -> Result<Scanner, Found> {
        let mut scanner = self.here().scanner.clone();
        scanner.push(&self.bans, bytes)?;
        if left <= 1 {
            scanner.check_end(&self.bans)?;
        }
        Ok(scanner)
    }

    /// The last point, up to `latest`, at which the reply could end without a banned text. Only those are
    /// released, so that there is always one to fall back on.
    fn last_clean_point(&self, latest: usize) -> usize {
        let is_clean = |&index: &usize| self.points[index].scanner.check_end(&self.bans).is_ok();
        (self.released..=latest).rev().find(is_clean).unwrap_or(self.released)
    }
}
