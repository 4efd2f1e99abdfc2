//! Which parts of a prompt caused a reply: remove them, and see how much less likely the reply becomes.

use std::ops::Range;
use std::sync::atomic::Ordering;
use std::time::Duration;

use pellucid_problem::{Problem, grouped};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::parts::{self, Place};
use super::search::{Removal, Search};
use super::target::{Span, Target, Written};
use super::{Report, Trial};
use crate::generate::Recipe;
use crate::request::refusal;
use crate::runtime::observing_bytes;
use crate::tokenizer::check_ids;
use crate::{Choice, Engine, Error, ErrorKind, Event, FinishReason, Input, Prepared, Request, Result};

/// The search computes at most this many times the prompt's tokens, and two more for each doubling past 128 parts.
const BUDGET_IN_PROMPTS: usize = 16;
/// An effect matters from this many nats, or from so many for each token of a long span.
const LEAST_THRESHOLD: f64 = 1.0;
const THRESHOLD_PER_TOKEN: f64 = 0.1;
/// The most parts that are left out of the second reply, each with at least half of the strongest one's effect.
const MOST_LEFT_OUT: usize = 3;
/// Where nothing bounds the second reply, it may have this many tokens more than the first.
const LONGER_REPLY: usize = 256;
/// How long a reply may go on after its caller has left.
const PATIENCE: Duration = Duration::from_millis(2);

/// What to explain. By default, all of the reply that the request gets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(default)]
#[must_use]
pub struct WhyQuery {
    /// The reply to explain, as text or token ids; without it, one is generated.
    #[schema(inline)]
    reply: Option<GivenReply>,
    /// Only this part of the reply: its text, its characters as [start, end], or {"tokens": [from, to]}.
    #[schema(inline)]
    span: Option<Span>,
    /// Only this value of a JSON reply, as a JSON Pointer.
    field: Option<String>,
    /// Measures every part of the prompt, however long that takes.
    exhaustive: bool,
    /// The text of a reply that is given as ids.
    #[serde(skip)]
    answer: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "it must be a text, or a list of token ids")]
enum GivenReply {
    Text(String),
    Tokens(Vec<u32>),
}

impl WhyQuery {
    /// Explains this reply, which the model need not have written.
    pub fn reply(self, text: impl Into<String>) -> Self {
        Self { reply: Some(GivenReply::Text(text.into())), answer: None, ..self }
    }

    /// Explains the very tokens of an earlier reply to the same request.
    pub fn choice(self, choice: &Choice) -> Self {
        let reply = Some(GivenReply::Tokens(choice.token_ids.clone()));
        Self { reply, answer: Some(choice.text.clone()), ..self }
    }

    /// Only the first occurrence of this text in the reply.
    pub fn span(self, text: impl Into<String>) -> Self {
        Self { span: Some(Span::Text(text.into())), ..self }
    }

    /// Only this value of a JSON reply, as in `/amount`.
    pub fn field(self, pointer: impl Into<String>) -> Self {
        Self { field: Some(pointer.into()), ..self }
    }

    /// Measures every part of a long prompt, instead of ruling some out in groups.
    pub fn exhaustive(self, exhaustive: bool) -> Self {
        Self { exhaustive, ..self }
    }
}

/// The effect of each part of a prompt on a reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Why {
    /// The reply's text.
    pub reply: String,
    /// The part of it that is explained.
    pub span: String,
    /// The log-probability of the span's tokens, after the prompt and the reply before them.
    pub logprob: f64,
    /// The prompt's sentences and lines, in order.
    pub parts: Vec<Part>,
    /// What the model says without the strongest parts, if any speaks for the span.
    pub without: Option<Without>,
    /// The size from which an effect is taken to matter.
    pub threshold: f64,
    /// Whether nothing matters but, at most, the prompt's last part, which is usually the question.
    pub from_memory: bool,
    /// The positions that scoring computed. Unlike the rest, this depends on what was cached.
    pub computed_tokens: usize,
}

/// A sentence or a line of one message.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Part {
    /// The message, from 0. A prompt of text is one message.
    pub message: usize,
    /// Its first character in the message.
    pub start: usize,
    /// The character after its last.
    pub end: usize,
    /// Those characters, which include the spaces before it.
    pub text: String,
    /// The span's log-probability, minus what it is without this text. `None` if the part was ruled out with its
    /// neighbours.
    pub effect: Option<f64>,
}

/// The reply under the same seed and settings, once some parts are gone.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Without {
    /// The parts that were left out, by index.
    pub parts: Vec<usize>,
    /// The reply's text.
    pub reply: String,
    /// Whether the budget ended it. Without `max_tokens`, that is 256 tokens more than the explained reply has.
    pub truncated: bool,
}

impl Engine {
    /// Finds the parts of a request's prompt that caused its reply.
    ///
    /// ```no_run
    /// # use pellucid::{Engine, Request, WhyQuery};
    /// # let engine = Engine::builder("HuggingFaceTB/SmolLM2-135M-Instruct").load()?;
    /// let request = Request::chat("It rains. The code is 4417. What is the code?").temperature(0.0);
    /// for part in engine.why(request, &WhyQuery::default().span("4417"))?.parts {
    ///     println!("{:?} {}", part.effect, part.text);
    /// }
    /// # Ok::<(), pellucid::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the request is refused, the span is not in the reply, or prompt and reply do not fit the context together.
    pub fn why(&self, request: Request, query: &WhyQuery) -> Result<Why> {
        self.why_with_progress(request, query, |_, _| {})
    }

    /// As [`why`](Self::why), and tells `report` how many tokens are computed, of about how many.
    ///
    /// # Errors
    /// As for `why`.
    pub fn why_with_progress(
        &self,
        request: Request,
        query: &WhyQuery,
        mut report: impl FnMut(usize, usize),
    ) -> Result<Why> {
        Experiment::new(self, request)?.explain(query, &mut report)
    }

    /// A request's first choice, unless the caller leaves first.
    fn first_choice(&self, prepared: &Prepared) -> Result<Choice> {
        let mut stream = prepared.stream()?;
        while !self.cancelled.load(Ordering::Relaxed) {
            if stream.wait(PATIENCE)
                && let Event::Done(mut reply) =
                    stream.next().unwrap_or_else(|| Err(crate::runtime::stopped()))?
            {
                return Ok(reply.choices.swap_remove(0));
            }
        }
        Err(Error::failed("the request was cancelled"))
    }
}

/// A request, and the parts that can be taken out of its prompt.
struct Experiment<'a> {
    engine: &'a Engine,
    request: Request,
    prepared: Prepared,
    input: Input,
    places: Vec<Place>,
}

impl<'a> Experiment<'a> {
    fn new(engine: &'a Engine, request: Request) -> Result<Self> {
        let request = request.n(1).echo(false).trace(0).top_logprobs(0);
        let (prepared, tokenizer) = (engine.prepare(request.clone())?, engine.tokenizer());
        let ids = &prepared.prompt().token_ids;
        let input = match tokenizer.resolve(request.clone(), &engine.shared.defaults)?.input {
            Input::Tokens(ids) => {
                let text =
                    tokenizer.detokenize(ids.strip_prefix(&tokenizer.tokenize("")[..]).unwrap_or(&ids))?;
                let unspaced = text.strip_prefix(' ').filter(|_| tokenizer.text().adds_space_prefix());
                Input::Text(unspaced.unwrap_or(&text).to_owned())
            }
            input => input,
        };
        if tokenizer.render(&input, prepared.settings())?.token_ids != *ids {
            let fault = match request.input() {
                Some(Input::Tokens(_)) => {
                    "has ids that no text gives, so it has no sentences to remove\n  give it as text"
                }
                _ => "was cut to fit the context, so removing a part would let another in\n  shorten it",
            };
            return Err(refusal("prompt", fault));
        }
        Ok(Self { engine, request, places: parts::places(&input), input, prepared })
    }

    fn recipe(&self) -> &Recipe {
        &self.prepared.recipe
    }

    /// Roughly what it holds: the prompt as asked, as resolved, with a part removed and in parts, and those parts.
    fn bytes(&self) -> usize {
        let text: usize = parts::texts(&self.input).iter().map(|text| text.len()).sum();
        let part = size_of::<Place>() + size_of::<Part>() + 2 * size_of::<Removal>();
        4 * text + self.places.len() * part + self.recipe().settings_bytes
    }

    fn explain(&self, query: &WhyQuery, report: Report<'_>) -> Result<Why> {
        let written = self.written(query)?;
        let target = written.target(query.span.as_ref(), query.field.as_deref())?;
        let (prompt, count) = (&self.prepared.prompt().token_ids, self.places.len());
        let length = prompt.len() + target.tokens.len();
        if length > self.engine.context() {
            let (length, context) = (grouped(length), grouped(self.engine.context()));
            let problem = Problem::new(format!(
                "prompt and reply have {length} tokens, but the context holds {context}"
            ));
            let problem = problem.remedy("shorten the prompt, or explain an earlier span");
            return Err(Error::new(ErrorKind::ContextLength, problem).with_param("prompt"));
        }

        let doublings = (count / 128).checked_ilog2().map_or(0, |log| log as usize + 1);
        let search = Search {
            costs: self.costs(target.tokens.len()),
            budget: if query.exhaustive { usize::MAX } else { (BUDGET_IN_PROMPTS + 2 * doublings) * length },
            threshold: LEAST_THRESHOLD.max(THRESHOLD_PER_TOKEN * target.scored as f64),
        };
        let (planned, mut computed_tokens) = (length + search.planned(), 0);
        report(0, planned);
        let account = self.engine.reserve(self.bytes(), observing_bytes(length, 0))?;
        let mut score = |groups: &[Range<usize>]| {
            self.engine.score_trials(
                &account,
                groups.iter().map(|group| self.trial(group.clone(), &target)),
                |outcome| {
                    computed_tokens += outcome.computed;
                    report(computed_tokens, planned.max(computed_tokens));
                },
            )
        };
        // Alone and first, so that the others find their prefixes.
        let logprob = score(std::slice::from_ref(&(0..0)))?[0];
        let mut measure =
            |groups: &[Range<usize>]| Ok(score(groups)?.iter().map(|rest| logprob - rest).collect());
        let mut removals = search.run(&mut measure)?;

        let matters = |removal: &Removal| removal.parts.end < count && removal.effect >= search.threshold;
        if count > 2 && !removals.iter().any(matters) {
            // Parts that say the same cover for each other.
            let parts = 0..count - 1;
            removals.push(Removal { effect: measure(std::slice::from_ref(&parts))?[0], parts });
        }
        // The second reply is admitted on its own, and must not wait for this.
        drop(account);
        let left_out = strongest(&removals, count, search.threshold);
        Ok(Why {
            parts: self.parts(&removals),
            without: (!left_out.is_empty()).then(|| self.without(left_out, written.len())).transpose()?,
            reply: written.text,
            span: target.text,
            logprob,
            threshold: search.threshold,
            from_memory: !removals.iter().any(matters),
            computed_tokens,
        })
    }

    fn written(&self, query: &WhyQuery) -> Result<Written> {
        let tokenizer = self.engine.tokenizer();
        let spelled = |text: &str| {
            tokenizer.text().refuse_far_past(text, self.engine.context())?;
            let (lead_in, (_, own)) = (self.recipe().lead_in(), self.recipe().spell_answer(text));
            Ok(Written::new(tokenizer, [lead_in, &own].concat(), lead_in.len(), Some(text)))
        };
        let (tokens, answer) = match &query.reply {
            Some(GivenReply::Text(text)) => return spelled(text),
            Some(GivenReply::Tokens(tokens)) => (tokens.clone(), query.answer.clone()),
            None => self
                .engine
                .first_choice(&self.prepared)
                .map(|choice| (choice.token_ids, Some(choice.text)))?,
        };
        check_ids("reply", &tokens, self.engine.shared.defaults.vocab)?;
        match answer {
            // Those tokens do not follow the prompt as it stands.
            Some(text) if self.recipe().healing.is_some() || self.recipe().labels.is_some() => spelled(&text),
            answer => Ok(Written::new(tokenizer, tokens, 0, answer.as_deref())),
        }
    }

    /// The tokens after each part, taken to be spread evenly over the prompt's text.
    fn costs(&self, reply_tokens: usize) -> Vec<usize> {
        let total: usize = self.places.iter().map(|place| place.bytes.len()).sum();
        let (tokens, mut left) = (self.prepared.prompt().token_ids.len(), total);
        let cost = |place: &Place| {
            left -= place.bytes.len();
            (tokens * left).div_ceil(total) + reply_tokens
        };
        self.places.iter().map(cost).collect()
    }

    /// The prompt's ids without some runs of parts. With nothing left, they are the start of a document.
    fn ids_without(&self, runs: &[Range<usize>]) -> Result<Vec<u32>> {
        let tokenizer = self.engine.tokenizer();
        let input = parts::without(&self.input, runs.iter().map(|run| &self.places[run.clone()]));
        let mut ids = tokenizer.render(&input, self.prepared.settings())?.token_ids;
        if ids.is_empty() {
            ids.extend(tokenizer.end_ids().first());
        }
        if ids.is_empty() {
            Err(refusal("prompt", "has only one part, and this model cannot start without any"))
        } else {
            Ok(ids)
        }
    }

    fn trial(&self, removed: Range<usize>, target: &Target) -> Result<Trial> {
        let tokens = [&self.ids_without(&[removed])?[..], &target.tokens].concat();
        Ok(Trial { tokens, scored: target.scored, intervention: self.recipe().intervention.clone() })
    }

    fn parts(&self, removals: &[Removal]) -> Vec<Part> {
        let (texts, mut parts) = (parts::texts(&self.input), Vec::new());
        for places in self.places.chunk_by(|a, b| a.message == b.message) {
            let (mut byte, mut end) = (0, 0);
            for &Place { message, ref bytes } in places {
                let start = end + texts[message][byte..bytes.start].chars().count();
                let text = texts[message][bytes.clone()].to_owned();
                (byte, end) = (bytes.end, start + text.chars().count());
                parts.push(Part { message, start, end, text, effect: None });
            }
        }
        for removal in removals.iter().filter(|removal| removal.parts.len() == 1) {
            parts[removal.parts.start].effect = Some(removal.effect);
        }
        parts
    }

    fn without(&self, runs: Vec<Range<usize>>, reply_tokens: usize) -> Result<Without> {
        let settings = self.prepared.settings();
        let request = self.request.clone().with_input(Input::Tokens(self.ids_without(&runs)?));
        let request = request.with_json(settings.to_json().into())?;
        let request = request
            .max_tokens(settings.max_tokens.unwrap_or(reply_tokens + LONGER_REPLY).max(settings.min_tokens));
        let choice = self.engine.first_choice(&self.engine.prepare(request)?)?;
        let truncated = choice.finish_reason == FinishReason::Length;
        let reply = match choice.tool_calls.is_empty() {
            true => choice.text,
            false => Written::new(self.engine.tokenizer(), choice.token_ids, 0, Some(&choice.text)).text,
        };
        Ok(Without { parts: runs.into_iter().flatten().collect(), reply, truncated })
    }
}

/// The runs of parts to leave out of the second reply, in order. The last part stays if anything else matters,
/// since a reply to no question shows nothing.
fn strongest(removals: &[Removal], count: usize, threshold: f64) -> Vec<Range<usize>> {
    let mut ranked: Vec<_> = removals.iter().filter(|removal| removal.effect > 0.0).collect();
    ranked.sort_by(|a, b| b.effect.total_cmp(&a.effect));
    let mattering =
        || ranked.iter().filter(|removal| removal.parts.end < count && removal.effect >= threshold);
    let mut runs: Vec<_> = match mattering().min_by_key(|removal| removal.parts.len()) {
        Some(best) if best.parts.len() == 1 => {
            let rivals =
                mattering().filter(|removal| removal.parts.len() == 1 && 2.0 * removal.effect >= best.effect);
            rivals.take(MOST_LEFT_OUT).map(|removal| removal.parts.clone()).collect()
        }
        Some(group) => vec![group.parts.clone()],
        None => {
            Vec::from_iter(ranked.iter().find(|removal| removal.parts.len() == 1).map(|it| it.parts.clone()))
        }
    };
    runs.sort_by_key(|run| run.start);
    runs
}
