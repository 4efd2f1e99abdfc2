//! How sure the model was of a finished choice.
//!
//! The least likely token of a JSON reply is nearly always a key or punctuation, which says nothing about
//! whether the values are right. So only tokens that carry content count.

use std::collections::BTreeMap;

use super::outline::Section;
use super::writer::Writer;
use crate::{Confidence, FieldConfidence};

/// `None` if it was not asked for, or there are no tokens.
pub(super) fn of(writer: &Writer) -> Option<Confidence> {
    let Writer { recipe, transcript, guard, .. } = writer;
    let entries = &transcript.entries;
    let figures: Vec<_> = entries.iter().map(|entry| entry.sample.confidence).collect::<Option<_>>()?;
    let lowest = |counts: &dyn Fn(usize) -> bool| {
        let counted = figures.iter().enumerate().filter(|&(index, _)| counts(index));
        counted.map(|(_, figures)| figures.probability).reduce(f64::min)
    };

    let pointers = guard.value_pointers();
    let mut fields = BTreeMap::<String, FieldConfidence>::new();
    for (figures, pointers) in figures.iter().zip(&pointers) {
        for pointer in pointers {
            if fields.get(pointer).is_none_or(|field| figures.probability < field.value) {
                let runner_up = figures.runner_up.filter(|_| recipe.settings.server_bans == 0);
                let runner_up = runner_up.map(|id| recipe.tokenizer.token(id).text);
                fields.insert(pointer.clone(), FieldConfidence { value: figures.probability, runner_up });
            }
        }
    }
    let is_words = |index: usize| {
        matches!(entries[index].section, Section::Text | Section::Form)
            && !transcript.bytes_of(index).trim_ascii().is_empty()
    };
    let value = lowest(&|index| !pointers[index].is_empty()).or_else(|| lowest(&is_words));
    Some(Confidence {
        value: value.or_else(|| lowest(&|_| true))?,
        mean_logprob: figures.iter().map(|figures| figures.logprob).sum::<f64>() / figures.len() as f64,
        fields,
    })
}
