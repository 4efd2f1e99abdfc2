//! What a checkpoint's configuration says of an encoder.

use pellucid_checkpoint::Checkpoint;
use pellucid_kernels::Activation;
use serde_json::Value;

use crate::config::{Config, Keys};
use crate::error::{ModelError, Result};
use crate::outline::Outline;

/// The families that share BERT's layers, by their `model_type`. All but the first are RoBERTa's kin.
const FAMILIES: [&str; 3] = ["bert", "xlm-roberta", "roberta"];

/// What a model was made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModelKind {
    /// It writes text.
    Generator,
    /// It makes a vector of a text.
    Embedder,
    /// It scores how well a text answers a query.
    Reranker,
}

impl ModelKind {
    /// Reads a model's kind from its headers. Whatever is not known to be an encoder is a generator.
    pub fn of(checkpoint: &Checkpoint) -> Result<Self> {
        let json = checkpoint.json("config.json")?.unwrap_or_default();
        let is_bert = FAMILIES.iter().any(|&family| json["model_type"] == family);
        let modules = checkpoint.text("modules.json")?.unwrap_or_default();
        Ok(match is_bert {
            true if is_classifier(&json) => Self::Reranker,
            _ if is_bert || modules.contains("Pooling") => Self::Embedder,
            _ => Self::Generator,
        })
    }
}

fn is_classifier(config: &Value) -> bool {
    config["architectures"][0].as_str().is_some_and(|class| class.ends_with("ForSequenceClassification"))
}

/// An encoder's family and main sizes. Its `context` is the most tokens that it has positions for.
#[derive(Clone, Copy, Debug)]
pub struct EncoderOutline {
    /// The family and the sizes.
    pub sizes: Outline,
    /// Whether it is a decoder, whose tokens see only those before them.
    pub is_causal: bool,
}

impl EncoderOutline {
    /// Reads and checks the configuration of a model that is to embed or rerank.
    pub fn read(checkpoint: &Checkpoint) -> Result<Self> {
        if checkpoint.gguf().is_some() {
            return Err(ModelError::unsupported(
                "an encoder in GGUF",
                "name the model's safetensors instead",
            ));
        }
        let Some(config) = BertConfig::read(checkpoint)? else {
            let json = checkpoint.json("config.json")?.unwrap_or_default();
            if json["use_bidirectional_attention"] == true || json["is_causal"] == false {
                return Err(ModelError::unsupported("a decoder that attends in both directions", REMEDY));
            }
            let family = json["model_type"].as_str().filter(|family| !crate::families::is_known(family));
            return match family {
                Some(family) => Err(ModelError::unsupported(format!("the encoder {family:?}"), REMEDY)),
                None => Ok(Self { sizes: Outline::read(checkpoint)?, is_causal: true }),
            };
        };
        let BertConfig { family, layers, hidden, vocab, positions, first_position, .. } = config;
        let sizes = Outline { family, layers, hidden, vocab, context: positions - first_position };
        Ok(Self { sizes, is_causal: false })
    }
}

const REMEDY: &str = "these are: bert, xlm-roberta, roberta, and causal decoders such as qwen3";

#[derive(Clone, Copy, Debug)]
pub(crate) struct BertConfig {
    pub family: &'static str,
    pub layers: usize,
    pub hidden: usize,
    pub head_dim: usize,
    pub intermediate: usize,
    pub vocab: usize,
    pub token_types: usize,
    pub positions: usize,
    /// RoBERTa numbers its positions from just past the padding token's id.
    pub first_position: usize,
    pub norm_epsilon: f32,
    pub activation: Activation,
    pub is_reranker: bool,
}

impl BertConfig {
    /// `None` for a model of another family.
    pub fn read(checkpoint: &Checkpoint) -> Result<Option<Self>> {
        let json = checkpoint.json("config.json")?.unwrap_or_default();
        let family = FAMILIES.into_iter().find(|&family| json["model_type"] == family);
        let (Some(family), Some(keys)) = (family, json.as_object().map(Keys)) else { return Ok(None) };
        keys.refuse("is_decoder")?;
        keys.refuse("quantization_config")?;
        if let Some(kind) = keys.text("position_embedding_type")?.filter(|&kind| kind != "absolute") {
            let what = format!("the position embedding {kind:?}");
            return Err(ModelError::unsupported(what, "choose a model whose positions are absolute"));
        }
        let labels =
            keys.object("id2label")?.map(|labels| labels.0.len()).or(keys.size("num_labels")?).unwrap_or(2);
        if is_classifier(&json) && labels != 1 {
            let what = format!("a classifier with {labels} labels");
            return Err(ModelError::unsupported(
                what,
                "a reranker has one, as cross-encoder/ms-marco-MiniLM-L6-v2 does",
            ));
        }

        let (hidden, heads) =
            (keys.required_size("hidden_size")?, keys.required_size("num_attention_heads")?);
        if !hidden.is_multiple_of(heads) {
            return Err(ModelError::config(format!("{heads} heads do not divide a hidden size of {hidden}")));
        }
        let positions = keys.size("max_position_embeddings")?.unwrap_or(512);
        let first_position =
            if family == "bert" { 0 } else { keys.index("pad_token_id")?.unwrap_or(1).saturating_add(1) };
        if first_position >= positions {
            return Err(ModelError::config("`pad_token_id` leaves no positions"));
        }
        Ok(Some(Self {
            family,
            layers: Config::layer_count(keys, "num_hidden_layers")?,
            hidden,
            head_dim: Config::head_dim(None, hidden, heads)?,
            intermediate: keys.required_size("intermediate_size")?,
            vocab: keys.required_size("vocab_size")?,
            token_types: keys.size("type_vocab_size")?.unwrap_or(2),
            positions,
            first_position,
            norm_epsilon: keys.positive("layer_norm_eps")?.unwrap_or(1e-12) as f32,
            activation: match keys.text("hidden_act")?.unwrap_or("gelu") {
                "gelu" => Activation::Gelu,
                other => crate::families::activation(other)?,
            },
            is_reranker: is_classifier(&json),
        }))
    }

    /// What decides a vector and is not seen in the weights' shapes. Indexes depend on these bytes.
    pub fn identity(&self) -> Vec<u8> {
        let activation = match self.activation {
            Activation::Gelu => 0,
            Activation::GeluTanh => 1,
            _ => 2,
        };
        let parts =
            [self.head_dim as u32, self.first_position as u32, self.norm_epsilon.to_bits(), activation];
        parts.iter().flat_map(|part| part.to_le_bytes()).collect()
    }
}
