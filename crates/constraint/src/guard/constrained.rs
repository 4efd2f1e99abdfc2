//! Starting and ending a constraint, and asking where the reply stands in it.

use std::sync::{Arc, Mutex, PoisonError};

use pellucid_text::Notation;

use super::Guard;
use crate::compiler::Kind;
use crate::ending::Search;
use crate::parser::Parser;
use crate::schema::Schema;
use crate::{Constraint, Error};

/// The longest run of forced text that is drafted at once.
const MOST_FORCED_BYTES: usize = 128;

/// A constraint in force.
#[derive(Clone)]
pub(super) struct Constrained {
    pub constraint: Arc<Constraint>,
    pub parser: Parser,
    pub first_token: usize,
    /// For JSON.
    pub search: Option<Search>,
    /// What the JSON is written in, if not as it is.
    pub notation: Option<Arc<Notation>>,
    /// For a list of choices under bans: the choices that are clear of them, sorted.
    open_choices: Option<Arc<[String]>>,
}

/// For each large constraint, the parser at its start whose lexer some guards share.
pub(super) type SharedLexers = Mutex<Vec<(Arc<Constraint>, Parser)>>;

impl Guard {
    /// Makes its copies share the lexers of large constraints. If one copy breaks a lexer they all fail, so they
    /// should be the choices of one request.
    #[must_use]
    pub fn sharing_lexers(self) -> Self {
        Self { lexers: Some(Arc::default()), ..self }
    }

    fn parser_for(&self, constraint: &Arc<Constraint>) -> Parser {
        let Some(lexers) = self.lexers.as_ref().filter(|_| constraint.is_large()) else {
            return constraint.parser.clone();
        };
        let lexers = &mut *lexers.lock().unwrap_or_else(PoisonError::into_inner);
        let index =
            lexers.iter().position(|(known, _)| Arc::ptr_eq(known, constraint)).unwrap_or_else(|| {
                lexers.push((Arc::clone(constraint), constraint.parser.clone()));
                lexers.len() - 1
            });
        lexers[index].1.sibling()
    }

    /// Holds the reply to `constraint` from here on. No rewind goes back past this point.
    pub fn constrain(&mut self, constraint: &Arc<Constraint>) -> Result<(), Error> {
        self.unconstrain()?;
        let first_token = self.len();
        self.floor = first_token;
        self.dead_texts.clear();
        self.here_mut().scanner.mark_boundary();

        let mut open_choices = None;
        match &constraint.kind {
            Kind::Json { .. } => self.start_json(constraint)?,
            Kind::Choice(choices) if self.bans.covers_text() => {
                let is_clear = |choice: &&String| self.scan(choice.as_bytes(), 1).is_ok();
                open_choices = Some(choices.iter().filter(is_clear).cloned().collect());
            }
            _ => {}
        }
        self.constrained = Some(Constrained {
            parser: self.parser_for(constraint),
            first_token,
            search: constraint.schema().map(|schema| Search::new(schema, &constraint.vocabulary, &self.bans)),
            notation: None,
            open_choices,
            constraint: Arc::clone(constraint),
        });
        Ok(())
    }

    /// Lets the reply go on freely, as after a tool call. No rewind goes back past this point.
    ///
    /// A JSON value that is not whole and valid is an error.
    pub fn unconstrain(&mut self) -> Result<(), Error> {
        self.validate()?;
        if let Some(constrained) = self.constrained.take() {
            let outer = self.points[constrained.first_token].scanner.clone();
            self.floor = self.len();
            self.json_tokens.end = self.json_tokens.end.min(self.floor);
            self.here_mut().json = None;
            self.here_mut().scanner.resume(&outer);
        }
        Ok(())
    }

    /// Whether the constraint, if there is one, lets the reply end here.
    pub fn may_end(&mut self) -> Result<bool, Error> {
        let written = self.constrained_text().len();
        match &mut self.constrained {
            Some(constrained) if matches!(constrained.constraint.kind, Kind::Quote) => Ok(written > 0),
            Some(constrained) => constrained.parser.is_accepting(),
            None => Ok(true),
        }
    }

    /// Whether a constraint is in force and has been met, with nothing that could follow.
    pub fn is_complete(&mut self) -> Result<bool, Error> {
        if self.here().json.as_ref().is_some_and(|json| json.is_over()) {
            return Ok(true);
        }
        let may_end = self.may_end()?;
        match &mut self.constrained {
            Some(constrained) if may_end => Ok(!constrained.parser.can_go_on()?),
            _ => Ok(false),
        }
    }

    /// Whether `token` would close the JSON value, if the constraint allows it.
    pub fn ends_json(&mut self, token: u32) -> bool {
        let place = self.here().json.as_ref().map(|json| json.place);
        let search = self.constrained.as_mut().and_then(|constrained| constrained.search.as_mut());
        place
            .zip(search)
            .is_some_and(|(place, search)| search.ends_with(place, self.tokenizer.token_bytes(token)))
    }

    /// Up to `most` tokens that are very likely to come next, because their text is forced. They are a draft:
    /// the model may spell the text otherwise. Asking changes nothing.
    pub fn forced_tokens(&mut self, most: usize) -> Vec<u32> {
        let mut tokens = self.closing_tokens().unwrap_or_else(|| {
            let Some(constrained) = self.constrained.as_mut().filter(|it| it.notation.is_none()) else {
                return Vec::new();
            };
            // A parser that has failed says so again at the next step.
            let forced = constrained.parser.forced_bytes(MOST_FORCED_BYTES).unwrap_or_default();
            let mut tokens = self.tokenizer.encode_exact(&forced);
            // The last token is likely to run on into text that is not forced, as `"` does into `":`.
            if tokens.len() > 1 || forced.len() < 2 {
                tokens.pop();
            }
            tokens
        });
        tokens.truncate(most);
        tokens
    }

    /// Whether the text, with `bytes`, still starts a choice that is clear of the bans. Finding out later
    /// would be too late, because the start of the choice would have been released.
    pub(super) fn leads_to_a_choice(&self, bytes: &[u8]) -> bool {
        let Some(Constrained { open_choices: Some(choices), .. }) = &self.constrained else { return true };
        let text = [self.constrained_text(), bytes].concat();
        let first = choices.partition_point(|choice| choice.as_bytes() < text.as_slice());
        choices.get(first).is_some_and(|choice| choice.as_bytes().starts_with(&text))
    }

    pub(super) fn validate(&self) -> Result<(), Error> {
        self.schema().map_or(Ok(()), |schema| schema.validator.validate(self.constrained_text()))
    }

    pub(super) fn schema(&self) -> Option<&Schema> {
        self.constrained.as_ref()?.constraint.schema()
    }

    pub(super) fn constrained_text(&self) -> &[u8] {
        let first_token = self.constrained.as_ref().map_or(self.len(), |constrained| constrained.first_token);
        &self.text[self.points[first_token].length..]
    }
}
