//! Activation patching: where in the model does the difference between two texts matter?

use pellucid_problem::{Problem, counted, grouped};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Report, Trial};
use crate::request::refusal;
use crate::runtime::{common_prefix, observing_bytes};
use crate::{ActivationQuery, Edit, Engine, Error, Request, Result, Site, Token};

/// A layer and position: its row of activations without the numbers, its place in the list of runs, and its result.
const PLACE_BYTES: usize = 64;

/// Two texts of as many tokens, and an answer that follows only the first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(default)]
#[must_use]
pub struct PatchQuery {
    /// The text that leads to the answer.
    clean: String,
    /// A text of as many tokens that does not.
    corrupt: String,
    /// What should follow, with any leading space.
    answer: String,
    /// Where in a layer: residual, attention, feed_forward or head.
    #[schema(inline)]
    site: Site,
    /// Only this head, from 0; without it, the site `head` is all of them together.
    head: Option<usize>,
}

impl PatchQuery {
    /// Patches the residual stream. `answer` is taken as it is, so a word needs its leading space.
    pub fn new(clean: impl Into<String>, corrupt: impl Into<String>, answer: impl Into<String>) -> Self {
        Self { clean: clean.into(), corrupt: corrupt.into(), answer: answer.into(), ..Self::default() }
    }

    /// Where in a layer to patch.
    pub fn site(self, site: Site) -> Self {
        Self { site, ..self }
    }

    /// Only this head, at [`Site::Head`].
    pub fn head(self, head: usize) -> Self {
        Self { head: Some(head), ..self }
    }
}

/// The answer's log-probability in each run.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Patch {
    /// The clean text's tokens.
    pub tokens: Vec<Token>,
    /// The corrupt text's.
    pub corrupt_tokens: Vec<Token>,
    /// The layers in `restored`: all that have the site.
    pub layers: Vec<usize>,
    /// After the clean text.
    pub clean: f64,
    /// After the corrupt text.
    pub corrupt: f64,
    /// By layer and position: after the corrupt text, with the clean run's activations put in at that one place.
    pub restored: Vec<Vec<f64>>,
}

impl Engine {
    /// Runs the corrupt text once for each layer and position, with the clean text's activations put in there.
    ///
    /// # Errors
    /// If a text is empty or cannot be run, the two differ in length or not at all, or the head does not exist.
    pub fn patch(&self, query: &PatchQuery) -> Result<Patch> {
        self.patch_with_progress(query, |_, _| {})
    }

    /// As [`patch`](Self::patch), and tells `report` how many runs are done, of how many.
    ///
    /// # Errors
    /// As for `patch`.
    pub fn patch_with_progress(
        &self,
        query: &PatchQuery,
        mut report: impl FnMut(usize, usize),
    ) -> Result<Patch> {
        self.run_patches(query, &mut report)
    }

    fn run_patches(&self, query: &PatchQuery, report: Report<'_>) -> Result<Patch> {
        let [clean, corrupt, answer] = self.patch_tokens(query)?;
        let mut reading = ActivationQuery::default().site(query.site);
        if let Some(head) = query.head {
            reading = reading.head(head);
        }
        let trial = |text: &[u32], intervention| Trial {
            tokens: [text, &answer].concat(),
            scored: answer.len(),
            intervention,
        };
        let unpatched = [&clean, &corrupt].map(|text| Ok(trial(text, self.intervention())));
        let activations = self.activations(&clean, &reading)?;
        let rows = || activations.values.iter().flatten().map(|row| size_of_val(&row[..]));
        // A trial has the edits in force, and one more that holds a row.
        let each = self.editing.bytes() + rows().max().unwrap_or(0);
        let held = rows().map(|bytes| bytes + PLACE_BYTES).sum();
        let account = self.reserve(held, observing_bytes(clean.len() + answer.len(), each))?;
        let ends = self.score_trials(&account, unpatched, |_| {})?;

        // Before the texts part, their activations are the same, and a patch changes nothing.
        let (first, layers) = (common_prefix(&clean, &corrupt), activations.layers);
        let places: Vec<_> =
            (first..clean.len()).flat_map(|at| (0..layers.len()).map(move |row| (row, at))).collect();
        let patched = places.iter().map(|&(row, position)| {
            let edit = Edit::new(query.site, layers[row]).positions(position..=position).scale(0.0);
            let edit = Edit { head: query.head, ..edit.add(activations.values[row][position].clone()) };
            Ok(trial(&corrupt, self.editing.followed_by(&edit, &self.shared.shape)?))
        });
        let mut done = 0;
        let logprobs = self.score_trials(&account, patched, |_| {
            done += 1;
            report(done, places.len());
        })?;
        let mut restored = vec![vec![ends[1]; clean.len()]; layers.len()];
        for (&(row, position), logprob) in places.iter().zip(logprobs) {
            restored[row][position] = logprob;
        }
        let corrupt_tokens = corrupt.iter().map(|&id| self.tokenizer().token(id)).collect();
        Ok(Patch {
            tokens: activations.tokens,
            corrupt_tokens,
            layers,
            clean: ends[0],
            corrupt: ends[1],
            restored,
        })
    }

    /// The clean text, the corrupt one and the answer.
    fn patch_tokens(&self, PatchQuery { clean, corrupt, answer, .. }: &PatchQuery) -> Result<[Vec<u32>; 3]> {
        for (name, text) in [("clean", clean), ("corrupt", corrupt), ("answer", answer)] {
            if text.is_empty() {
                return Err(refusal(name, "is required, and must not be empty"));
            }
            self.tokenizer().text().refuse_far_past(text, self.context())?;
        }
        let (clean, corrupt) =
            (self.prompt(&Request::raw(clean))?.token_ids, self.prompt(&Request::raw(corrupt))?.token_ids);
        if clean == corrupt {
            return Err(refusal(
                "corrupt",
                "is the same as the clean text\n  change a word that the answer depends on",
            ));
        }
        if clean.len() != corrupt.len() {
            let (ours, theirs) = (counted(corrupt.len(), "token"), grouped(clean.len()));
            let problem =
                Problem::new(format!("`corrupt` has {ours}, but `clean` has {theirs}")).about("clean");
            let remedy = "positions must line up, so swap a word for one of as many tokens; `pellucid tokens` shows them";
            return Err(Error::invalid("corrupt", problem.remedy(remedy)));
        }
        Ok([clean, corrupt, self.tokenizer().text().encode_exact(answer.as_bytes())])
    }
}
