//! Generating a stored run again: to confirm it, or to watch a step that nobody traced at the time.
//!
//! It starts from the stored ids and settings, so a changed chat template or default cannot come between.

use pellucid_engine::{Choice, Engine, Event, Prepared, Reply, Request, Result, Step};
use pellucid_problem::Problem;
use serde::Serialize;
use serde_json::Value;

use crate::Run;
use crate::compare::{Change, first_difference};
use crate::error::failed;

/// What generating a run again showed.
#[derive(Clone, Debug, Serialize)]
pub struct Replay {
    /// The run's id.
    pub id: String,
    /// Whether every token and every reported number came out the same, to the bit.
    pub identical: bool,
    /// What differs in the reply.
    pub differences: Vec<Change>,
    /// What differs in the engine.
    pub causes: Vec<Change>,
}

impl Run {
    /// The tokens of context that an engine needs for this run.
    pub fn context(&self) -> Option<usize> {
        self.reply.settings.get("context")?.as_u64()?.try_into().ok()
    }

    /// How many strings the server banned. The store does not have the strings.
    pub fn server_bans(&self) -> usize {
        self.reply.settings.get("server_bans").and_then(Value::as_u64).unwrap_or(0) as usize
    }

    /// One of the reply's choices.
    pub fn choice(&self, index: usize) -> Result<&Choice> {
        let last = self.reply.choices.len().saturating_sub(1);
        let missing = || format!("run {} has no choice {index}: its choices are 0 to {last}", self.id);
        self.reply.choices.get(index).ok_or_else(|| Problem::new(missing()).into())
    }

    fn request_for(&self, engine: &Engine) -> Result<Request> {
        if self.server_bans() > 0 && engine.server_bans() == 0 {
            let text = format!("run {} was made under a server's bans, which a store never holds", self.id);
            return Err(Problem::new(text).remedy("give the server's `ban_file`").about("ban_file").into());
        }
        Request::tokens(self.prompt_ids.clone()).with_stored_settings(self.reply.settings.clone())
    }

    /// The run's request with its prompt as it was given, for an engine that would answer it as it was answered.
    ///
    /// # Errors
    /// If this engine's weights, adapter, vectors or chat template are not the run's.
    pub fn request_in_words(&self, engine: &Engine) -> Result<Request> {
        let mut request = self.request_for(engine)?;
        if let Some(input) = Request::from_json(self.request.clone().into())?.input() {
            request = request.with_input(input.clone());
        }
        let prepared = self.prepare_unchanged(engine, request.clone())?;
        if prepared.prompt().token_ids != self.prompt_ids {
            let problem = Problem::new(format!("run {}'s messages no longer give its prompt", self.id));
            return Err(problem
                .remedy("give the `chat_template` that it was made with")
                .about("chat_template")
                .into());
        }
        Ok(request)
    }

    /// Refuses an engine that has other weights, or other files under the run's names.
    fn prepare_unchanged(&self, engine: &Engine, request: Request) -> Result<Prepared> {
        let id = &self.id;
        if self.reply.fingerprint != engine.fingerprint() {
            let (before, after) = (&self.reply.fingerprint, engine.fingerprint());
            let text = format!("run {id} has the fingerprint {before}, but this model's is {after}");
            return Err(Problem::new(text)
                .remedy("give the one that made it as `model`")
                .about("model")
                .into());
        }
        let prepared = engine.prepare(request)?;
        if self.loaded_digest() != prepared.settings().loaded_digest.as_deref() {
            let problem =
                Problem::new(format!("the adapter or a control vector of run {id} has changed since"));
            return Err(problem
                .remedy("give the old file as `lora` or `vector`")
                .about("lora")
                .about("vector")
                .into());
        }
        Ok(prepared)
    }

    fn loaded_digest(&self) -> Option<&str> {
        self.reply.settings.get("loaded_digest")?.as_str()
    }

    /// A request that gives this run again, and that a person can read: what was sent, with the seed and any
    /// other setting that the engine would now fill in differently. If the template has changed, it has the stored ids.
    ///
    /// For another model it has only what was sent, and the seed.
    ///
    /// # Errors
    /// If the stored fields cannot be read.
    pub fn request_again(&self, engine: &Engine) -> Result<Request> {
        let sent = Request::from_json(self.request.clone().into())?.seed(self.reply.seed);
        if self.reply.fingerprint != engine.fingerprint() {
            return Ok(sent);
        }
        let mut exact =
            Request::tokens(self.prompt_ids.clone()).with_stored_settings(self.reply.settings.clone())?;
        // A smaller context is no obstacle to a run that fits it.
        if self.context() > Some(engine.context()) {
            exact = exact.context(engine.context());
        }
        let Ok(now) = engine.prepare(sent.clone()).map(|now| now.settings().to_json()) else {
            return Ok(exact);
        };
        let mut changed = exact.to_json();
        changed.retain(|name, value| name != "prompt" && now.get(name) != Some(value));
        let again = sent.with_json(changed.into())?;
        let is_same = engine.prepare(again.clone()).is_ok_and(|again| {
            again.prompt().token_ids == self.prompt_ids
                && again.settings().to_json().get("dialect") == self.reply.settings.get("dialect")
        });
        Ok(if is_same { again } else { exact })
    }

    /// Generates the run again, and compares.
    pub fn replay(&self, engine: &Engine) -> Result<Replay> {
        let again = engine.prepare(self.request_for(engine)?)?.with_confidence().generate()?;
        let differences = differences(&self.reply, &again, engine);
        let causes = [
            Change::of("fingerprint", &self.reply.fingerprint, engine.fingerprint()),
            Change::of("adapter and vectors", self.loaded_digest(), again.settings.get("loaded_digest")),
            Change::of("version", &self.version, env!("CARGO_PKG_VERSION")),
            Change::of("server bans", self.server_bans(), engine.server_bans()),
        ];
        let causes = causes.into_iter().flatten().collect();
        Ok(Replay { id: self.id.clone(), identical: differences.is_empty(), differences, causes })
    }

    /// Traces a choice up to its token at `index`, and gives the steps with `top` candidates each.
    ///
    /// # Errors
    /// If there is no such token, or this engine does not give the stored tokens up to it: what is shown must
    /// be what ran.
    pub fn steps(&self, engine: &Engine, choice: usize, index: usize, top: usize) -> Result<Vec<Step>> {
        let (id, stored) = (&self.id, &self.choice(choice)?.token_ids);
        let refuse = |why: &str| Err(Problem::new(format!("run {id} {why}")).into());
        if index >= stored.len() {
            return refuse(&format!("has {} tokens, so there is no step {}", stored.len(), index + 1));
        }
        if self.server_bans() > 0 {
            return refuse("was made under a server's bans, and a trace could show them");
        }
        let traced = self.prepare_unchanged(engine, self.request_for(engine)?.trace(top))?;
        let differs =
            |how, at: usize| failed(format!("run {id} does not come out the same: it {how} step {}", at + 1));
        let (mut tokens, mut steps) = (stored.iter().enumerate(), Vec::new());
        for event in traced.stream()? {
            let Event::Delta(delta) = event? else { continue };
            for (step, (at, &token)) in
                delta.steps.into_iter().filter(|_| delta.choice == choice).zip(&mut tokens)
            {
                if step.token.id != token {
                    return Err(differs("parts at", at));
                }
                steps.push(step);
                if at == index {
                    return Ok(steps);
                }
            }
        }
        Err(differs("ends before", index))
    }
}

/// The first difference in each choice; whatever follows it is only its consequence.
fn differences(before: &Reply, after: &Reply, engine: &Engine) -> Vec<Change> {
    let of_choice = |(before, after): (&Choice, &Choice)| {
        let name = |what: &str| format!("choice {}, {what}", before.index);
        let token = |choice: &Choice, at: usize| {
            choice.token_ids.get(at).map(|&id| engine.tokenizer().token(id).text)
        };
        let tokens = first_difference(&before.token_ids, &after.token_ids).map(|at| Change {
            what: name(&format!("token {}", at + 1)),
            before: token(before, at).into(),
            after: token(after, at).into(),
        });
        let (ours, theirs) =
            (before.logprobs.as_deref().unwrap_or_default(), after.logprobs.as_deref().unwrap_or_default());
        let logprob =
            |at: usize| Change::of(name(&format!("logprob {}", at + 1)), ours.get(at), theirs.get(at));
        let confidence =
            |choice: &Choice| choice.confidence.as_ref().map(|sure| (sure.value, sure.mean_logprob));
        tokens
            .or_else(|| Change::of(name("text"), &before.text, &after.text))
            .or_else(|| logprob(first_difference(ours, theirs)?))
            .or_else(|| {
                Change::of(name("confidence and mean logprob"), confidence(before)?, confidence(after))
            })
            .or_else(|| Change::of(name("labels"), &before.labels, &after.labels))
            .or_else(|| Change::of(name("stop cause"), before.stop_cause, after.stop_cause))
    };
    let echo = |reply: &Reply| reply.echo.as_ref().and_then(|echo| echo.logprobs.clone()).unwrap_or_default();
    let (ours, theirs) = (echo(before), echo(after));
    let echo = first_difference(&ours, &theirs)
        .and_then(|at| Change::of(format!("prompt, logprob {}", at + 1), ours.get(at), theirs.get(at)));
    echo.into_iter().chain(before.choices.iter().zip(&after.choices).filter_map(of_choice)).collect()
}
