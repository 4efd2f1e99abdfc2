//! Long lists of log-probabilities and steps, held as ids and numbers and spelt out one at a time.

use std::borrow::Cow;
use std::fmt::Debug;
use std::sync::Arc;

use pellucid_engine::{Candidate, Logprob, Step, Tokenizer, TopLogprob};
use serde::{Serialize, Serializer};

/// What a list may hold.
pub(crate) trait Item: Clone + Debug {
    type Packed: Clone + Debug;

    fn pack(self) -> Self::Packed;
    fn unpack(packed: &Self::Packed, tokenizer: &Tokenizer) -> Self;
}

/// A list that is cheap to clone.
#[derive(Clone, Debug)]
pub(crate) enum List<T: Item> {
    Whole(Arc<[T]>),
    Packed(Arc<[T::Packed]>, Tokenizer),
}

impl<T: Item> List<T> {
    pub fn whole(items: impl Into<Arc<[T]>>) -> Self {
        Self::Whole(items.into())
    }

    pub fn iter(&self) -> Box<dyn Iterator<Item = Cow<'_, T>> + '_> {
        match self {
            Self::Whole(items) => Box::new(items.iter().map(Cow::Borrowed)),
            Self::Packed(items, tokenizer) => {
                Box::new(items.iter().map(|it| Cow::Owned(T::unpack(it, tokenizer))))
            }
        }
    }
}

impl<T: Item + Serialize> Serialize for List<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl Item for Logprob {
    type Packed = (Logprob, Box<[(u32, f64)]>);

    fn pack(mut self) -> Self::Packed {
        let top = std::mem::take(&mut self.top).iter().map(|top| (top.token.id, top.logprob)).collect();
        (self, top)
    }

    fn unpack((rest, top): &Self::Packed, tokenizer: &Tokenizer) -> Self {
        let mut entry = rest.clone();
        entry.top.extend(top.iter().map(|&(id, logprob)| {
            let mut top = TopLogprob::default();
            (top.token, top.logprob) = (tokenizer.token(id), logprob);
            top
        }));
        entry
    }
}

#[derive(Clone, Debug)]
pub(crate) struct PackedStep {
    rest: Step,
    candidates: Box<[PackedCandidate]>,
    survivors: Box<[PackedCandidate]>,
    /// The names of the stages that removed any.
    removers: Vec<String>,
}

#[derive(Clone, Debug)]
struct PackedCandidate {
    id: u32,
    /// The model's logits have no more precision than this.
    logit: f32,
    model_probability: f64,
    final_probability: f64,
    removed_by: Option<u32>,
}

impl Item for Step {
    type Packed = PackedStep;

    fn pack(mut self) -> PackedStep {
        let mut removers: Vec<String> = Vec::new();
        let mut index_of = |name: &String| {
            let index = removers.iter().position(|known| known == name).unwrap_or(removers.len());
            removers.extend((index == removers.len()).then(|| name.clone()));
            index as u32
        };
        let [candidates, survivors] = [&mut self.candidates, &mut self.survivors].map(|list| {
            let pack = |it: &Candidate| PackedCandidate {
                id: it.id,
                logit: it.logit as f32,
                model_probability: it.model_probability,
                final_probability: it.final_probability,
                removed_by: it.removed_by.as_ref().map(&mut index_of),
            };
            std::mem::take(list).iter().map(pack).collect()
        });
        PackedStep { rest: self, candidates, survivors, removers }
    }

    fn unpack(packed: &PackedStep, tokenizer: &Tokenizer) -> Self {
        let unpack = |it: &PackedCandidate| {
            let mut candidate = Candidate::default();
            (candidate.id, candidate.text, candidate.logit) =
                (it.id, tokenizer.token(it.id).text, it.logit.into());
            (candidate.model_probability, candidate.final_probability) =
                (it.model_probability, it.final_probability);
            candidate.removed_by = it.removed_by.map(|index| packed.removers[index as usize].clone());
            candidate
        };
        let mut step = packed.rest.clone();
        step.candidates.extend(packed.candidates.iter().map(unpack));
        step.survivors.extend(packed.survivors.iter().map(unpack));
        step
    }
}
