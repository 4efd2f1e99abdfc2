//! How a model's token vectors become a text's: what sentence-transformers' files say, or what it assumes without them.

use std::collections::BTreeMap;

use pellucid_checkpoint::Checkpoint;
use pellucid_model::{EncoderOutline, ModelKind, Pooling};
use pellucid_problem::Problem;
use serde_json::{Value, json};

use crate::{Error, ErrorKind, Result};

/// Each way of pooling, with its name as `pooling_mode` and its flag in older files.
const POOLINGS: [(Pooling, &str, &str); 6] = [
    (Pooling::First, "cls", "pooling_mode_cls_token"),
    (Pooling::Last, "lasttoken", "pooling_mode_lasttoken"),
    (Pooling::Mean, "mean", "pooling_mode_mean_tokens"),
    (Pooling::MeanSqrtLength, "mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"),
    (Pooling::WeightedMean, "weightedmean", "pooling_mode_weightedmean_tokens"),
    (Pooling::Max, "max", "pooling_mode_max_tokens"),
];

pub(crate) struct Recipe {
    pub kind: ModelKind,
    pub pooling: Pooling,
    /// Whether a prompt's tokens are pooled with the text's.
    pub pools_prompt: bool,
    pub normalizes: bool,
    pub lowercases: bool,
    /// With the special tokens.
    pub max_tokens: usize,
    pub prompts: BTreeMap<String, String>,
    pub default_prompt: Option<String>,
    /// What was assumed, for want of files.
    pub warning: Option<String>,
}

impl Recipe {
    /// Reads the small files of the model `name`, and refuses one that cannot serve as `kind`.
    pub fn read(name: &str, checkpoint: &Checkpoint, kind: ModelKind) -> Result<Self> {
        let refuse =
            |text: String, remedy: &str| Error::new(ErrorKind::Model, Problem::new(text).remedy(remedy));
        if (kind == ModelKind::Reranker) != (ModelKind::of(checkpoint)? == ModelKind::Reranker) {
            return Err(match kind {
                ModelKind::Reranker => refuse(
                    format!("{name} is not a reranker"),
                    "name a BERT or XLM-RoBERTa cross-encoder, such as cross-encoder/ms-marco-MiniLM-L6-v2",
                ),
                _ => refuse(
                    format!("{name} is a reranker, which gives scores and no vectors"),
                    "name an embedder, such as sentence-transformers/all-MiniLM-L6-v2",
                ),
            });
        }
        let outline = EncoderOutline::read(checkpoint)?;
        let file = |file: &str| checkpoint.json(file).map(Option::unwrap_or_default);
        let (settings, general) =
            (file("sentence_bert_config.json")?, file("config_sentence_transformers.json")?);
        let of_tokenizer = file("tokenizer_config.json")?["model_max_length"].as_u64();
        let stated = settings["max_seq_length"].as_u64().or(of_tokenizer);
        let prompts = general["prompts"].as_object().into_iter().flatten();
        let mut recipe = Self {
            kind,
            pooling: if outline.is_causal { Pooling::Last } else { Pooling::Mean },
            pools_prompt: true,
            normalizes: false,
            lowercases: settings["do_lower_case"] == true,
            max_tokens: outline.sizes.context.min(stated.map_or(usize::MAX, |tokens| tokens as usize)),
            prompts: prompts
                .filter_map(|(name, text)| Some((name.clone(), text.as_str()?.to_owned())))
                .collect(),
            default_prompt: general["default_prompt_name"].as_str().map(str::to_owned),
            warning: None,
        };
        match checkpoint.json("modules.json")? {
            _ if kind == ModelKind::Reranker => {}
            Some(modules) => recipe.follow(name, checkpoint, &modules)?,
            None => {
                let vector = if outline.is_causal { "its last token's" } else { "the mean of its tokens'" };
                recipe.warning = Some(format!(
                    "{name} has no modules.json from sentence-transformers, so a text's vector is {vector}"
                ));
            }
        }
        Ok(recipe)
    }

    fn follow(&mut self, name: &str, checkpoint: &Checkpoint, modules: &Value) -> Result<()> {
        let unsupported = |what: String| {
            let problem = Problem::new(format!("{name} has {what}, which is not supported"));
            Error::new(
                ErrorKind::Model,
                problem.remedy("choose a model that pools in one way, and at most normalizes"),
            )
        };
        for module in modules.as_array().into_iter().flatten() {
            let class = module["type"].as_str().and_then(|path| path.rsplit('.').next()).unwrap_or_default();
            match (class, module["path"].as_str().unwrap_or_default()) {
                ("Transformer", "") => {}
                ("Normalize", _) => self.normalizes = true,
                ("Pooling", "1_Pooling") => {
                    let config = checkpoint.json("1_Pooling/config.json")?.unwrap_or_default();
                    let named = &config["pooling_mode"];
                    let is_on = |&(_, mode, flag): &(Pooling, &str, &str)| match named {
                        Value::Null => config[flag] == true,
                        _ => *named == mode || *named == json!([mode]),
                    };
                    let [(pooling, ..)] = Vec::from_iter(POOLINGS.into_iter().filter(is_on))[..] else {
                        return Err(unsupported(
                            "no single way of pooling in 1_Pooling/config.json".to_owned(),
                        ));
                    };
                    (self.pooling, self.pools_prompt) = (pooling, config["include_prompt"] != false);
                }
                (class, path) => return Err(unsupported(format!("the module {class:?} in {path:?}"))),
            }
        }
        Ok(())
    }

    /// All of it that decides a vector. Indexes keep a hash of this, so it may only gain parts that are switched on.
    pub fn identity(&self) -> String {
        let pooling = POOLINGS.iter().find(|(pooling, ..)| *pooling == self.pooling).map(|(_, mode, _)| mode);
        let Self { pools_prompt, normalizes, lowercases, max_tokens, prompts, default_prompt, .. } = self;
        json!([pooling, pools_prompt, normalizes, lowercases, max_tokens, prompts, default_prompt])
            .to_string()
    }
}
