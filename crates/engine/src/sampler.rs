//! The engine's sampler, for logits that the caller holds.

use pellucid_sampler::{DrawKey, History, Position, Scratch, TokenLogprob, Wanted};

use crate::request::{Field, FieldGroup, Resolved};
use crate::{
    Candidate, Error, ErrorKind, FinalSpread, Input, ModelSpread, Request, Result, Step, Token, Tokenizer,
    TopLogprob, Warning,
};

/// The candidates in a step when the request does not say.
const DEFAULT_CANDIDATES: usize = 10;

/// Turns logits into a [`Step`], with the stages and the draws that the engine itself uses.
///
/// It needs no model:
///
/// ```
/// use pellucid::{Request, Sampler, Tokenizer};
///
/// let tokens = Tokenizer::from_tokens(["Paris", "Lyon", "cheese"]);
/// let sampler = Sampler::new(&tokens, Request::default().top_p(0.9))?;
/// let step = sampler.sample(&[8.0, 4.5, -2.0], &[])?;
/// assert_eq!(step.token.text, "Paris");
/// assert_eq!(step.candidates[1].removed_by.as_deref(), Some("top_p"));
/// # Ok::<(), pellucid::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Sampler {
    stages: pellucid_sampler::Sampler,
    tokenizer: Tokenizer,
    seed: u64,
    candidates: usize,
    prompt_len: usize,
    warnings: Vec<Warning>,
}

impl Sampler {
    /// Takes the sampler's fields, the custom stages, `seed` and `trace` from a request.
    ///
    /// The request needs no prompt. If it has one, that many tokens count as prompt rather than output, and
    /// a loop over a [`Session`](crate::Session) gives the very tokens that the request would.
    ///
    /// # Errors
    /// If a setting is invalid, or is a constraint or a ban: those hold only in a whole request.
    pub fn new(tokenizer: &Tokenizer, settings: Request) -> Result<Self> {
        let guarantees = [FieldGroup::Constraints, FieldGroup::Bans, FieldGroup::Tools];
        let mut guarantees = Field::all().iter().filter(|field| guarantees.contains(&field.group));
        if let Some(Field { name, .. }) = guarantees.find(|field| settings.field(field.name).is_some()) {
            let message = format!("`{name}` needs a model's whole reply, and a sampler sees only one step");
            return Err(Error::invalid(*name, message));
        }
        let has_prompt = settings.input().is_some();
        let request = if has_prompt { settings } else { settings.with_input(Input::Text(String::new())) };
        let Resolved { input, settings, stages, warnings } =
            tokenizer.resolve(traced(request), &tokenizer.defaults())?;
        Ok(Self {
            stages: pellucid_sampler::Sampler::new(&settings.sampler, tokenizer.vocabulary(), &stages)?,
            tokenizer: tokenizer.clone(),
            seed: settings.seed,
            candidates: settings.trace,
            prompt_len: if has_prompt { tokenizer.render(&input, &settings)?.token_ids.len() } else { 0 },
            warnings,
        })
    }

    /// The seed that was given or drawn.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// Remarks on the settings.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// Chooses the token after `tokens`. The draw depends only on the seed and on how many they are.
    ///
    /// # Errors
    /// If a logit is NaN or plus infinity, if there are more logits than tokens, or if a custom stage fails
    /// or removes every candidate.
    pub fn sample(&self, logits: &[f32], tokens: &[u32]) -> Result<Step> {
        let vocab = self.tokenizer.vocab_size();
        if logits.len() > vocab {
            let message = format!("there are {} logits, but only {vocab} tokens", logits.len());
            return Err(Error::invalid("logits", message));
        }
        let history = History::new(tokens, self.prompt_len);
        let key = DrawKey { seed: self.seed, index: history.output().len() as u64, ..DrawKey::default() };
        let wanted = Wanted { trace: Some(self.candidates), ..Wanted::default() };
        let position = Position { logits, history, masks: &[], key };
        let sample = self.stages.sample(&position, wanted, &mut Scratch::default())?;
        let step = sample.and_then(|sample| sample.step).ok_or_else(nothing_to_choose)?;
        Ok(self.tokenizer.step(self.tokenizer.token(step.token), step))
    }
}

/// The same request, with `trace` on.
pub(crate) fn traced(request: Request) -> Request {
    if request.field("trace").is_some_and(|trace| trace != 0) {
        request
    } else {
        request.trace(DEFAULT_CANDIDATES)
    }
}

pub(crate) fn nothing_to_choose() -> Error {
    Error::new(ErrorKind::Invalid, "the bans or stages leave no token to choose")
}

/// The sampler knows only ids; these add the text.
impl Tokenizer {
    pub(crate) fn step(&self, token: Token, step: pellucid_sampler::Step) -> Step {
        let named = |candidate: pellucid_sampler::CandidateRecord| Candidate {
            id: candidate.id,
            text: self.text().token_text(candidate.id).into_owned(),
            logit: candidate.logit.into(),
            model_probability: candidate.model_probability,
            final_probability: candidate.final_probability,
            removed_by: candidate.removed_by,
        };
        let (model, last) = (step.model_entropy_bits, step.final_entropy_bits);
        Step {
            token,
            logprob: step.logprob,
            margin: step.margin,
            model: ModelSpread { entropy_bits: model, effective_choices: libm::exp2(model) },
            r#final: FinalSpread { entropy_bits: last, effective_choices: libm::exp2(last), kept: step.kept },
            stages: step.stages,
            candidates: step.candidates.into_iter().map(named).collect(),
            survivors: step.survivors.into_iter().map(named).collect(),
            draw: step.draw,
        }
    }

    pub(crate) fn top_logprobs(&self, top: &[TokenLogprob]) -> Vec<TopLogprob> {
        top.iter().map(|entry| TopLogprob { token: self.token(entry.id), logprob: entry.logprob }).collect()
    }
}
