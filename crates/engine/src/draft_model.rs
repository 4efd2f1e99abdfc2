//! Loading the model that drafts for another.

use pellucid_model::{Decoder, Forward, KvType, LoadOptions, Quantize};
use pellucid_problem::{Problem, grouped};

use crate::models::Fetcher;
use crate::runtime::DraftModel;
use crate::{Error, Result, Tokenizer};

/// Relatives often differ in a few control tokens, which costs no more than a wrong guess.
const MOST_DIFFERING: f64 = 0.01;

/// `options` are those of `target`, which has this `tokenizer`.
pub(crate) fn load(
    name: &str,
    fetcher: &mut Fetcher,
    options: &LoadOptions,
    target: &Decoder,
    tokenizer: &Tokenizer,
) -> Result<DraftModel> {
    let of_draft = |error: Error| Error::new(error.kind(), format!("the draft model {name}: {error}"));
    let checkpoint = fetcher.open(name).map_err(of_draft)?;
    let own = Tokenizer::load(name, &checkpoint, None).map_err(of_draft)?;
    let differs = |&id: &usize| {
        id >= own.vocab_size() || own.text().token_bytes(id as u32) != tokenizer.text().token_bytes(id as u32)
    };
    let differing = (0..tokenizer.vocab_size()).filter(differs).count();
    if differing as f64 > MOST_DIFFERING * tokenizer.vocab_size() as f64 {
        let (differing, all) = (grouped(differing), grouped(tokenizer.vocab_size()));
        let text = format!(
            "the draft model {name} has another tokenizer: {differing} of the model's {all} tokens differ"
        );
        let problem = Problem::new(text).remedy("choose a smaller model of the same family as `draft`");
        return Err(Error::invalid("draft", problem));
    }
    // Its precision changes no reply, and 8 bits guess as well in half the time. Those that cannot be quantized,
    // or already are, say so before any weight is read.
    let options = |quantize| LoadOptions { quantize, kv: KvType::F16, context: None, ..options.clone() };
    let model = Decoder::load(&checkpoint, &options(Some(Quantize::Q8_0)))
        .or_else(|_| Decoder::load(&checkpoint, &options(None)))
        .map_err(|error| of_draft(error.into()))?;
    let size_ratio = model.summary().active_bytes as f64 / target.summary().active_bytes as f64;
    Ok(DraftModel { model: Box::new(model) as Box<dyn Forward>, size_ratio })
}
