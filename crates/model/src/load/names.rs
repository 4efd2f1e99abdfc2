//! What each kind of checkpoint calls its tensors, without the closing `.weight` or `.bias`.

use pellucid_checkpoint::Checkpoint;

use crate::config::Parts;

#[derive(Clone, Copy)]
pub(super) struct Names {
    pub tokens: &'static str,
    pub positions: &'static str,
    pub final_norm: &'static str,
    /// Followed by a layer's index, and then by the names below.
    pub layers: &'static str,
    pub attention_norm: &'static str,
    pub qkv: [&'static str; 3],
    pub fused_qkv: &'static str,
    pub query_norm: &'static str,
    pub key_norm: &'static str,
    pub attention_output: &'static str,
    pub attention_output_norm: &'static str,
    pub feed_forward_norm: &'static str,
    pub gate_up_down: [&'static str; 3],
    pub fused_gate_up: &'static str,
    pub router: &'static str,
    pub feed_forward_output_norm: &'static str,
}

const TRANSFORMERS: Names = Names {
    tokens: "embed_tokens",
    positions: "embed_positions",
    final_norm: "norm",
    layers: "layers",
    attention_norm: "input_layernorm",
    qkv: ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    fused_qkv: "self_attn.qkv_proj",
    query_norm: "self_attn.q_norm",
    key_norm: "self_attn.k_norm",
    attention_output: "self_attn.o_proj",
    attention_output_norm: "post_attention_layernorm",
    // Where attention's output has no norm, that name goes to the one before the feed-forward block.
    feed_forward_norm: "post_attention_layernorm",
    gate_up_down: ["mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"],
    fused_gate_up: "mlp.gate_up_proj",
    router: "mlp.gate",
    feed_forward_output_norm: "post_feedforward_layernorm",
};

const WITH_OUTPUT_NORMS: Names = Names { feed_forward_norm: "pre_feedforward_layernorm", ..TRANSFORMERS };

const GPT2: Names = Names {
    tokens: "wte",
    positions: "wpe",
    final_norm: "ln_f",
    layers: "h",
    attention_norm: "ln_1",
    fused_qkv: "attn.c_attn",
    attention_output: "attn.c_proj",
    feed_forward_norm: "ln_2",
    gate_up_down: ["", "mlp.c_fc", "mlp.c_proj"],
    ..TRANSFORMERS
};

const GGUF: Names = Names {
    tokens: "token_embd",
    positions: "position_embd",
    final_norm: "output_norm",
    layers: "blk",
    attention_norm: "attn_norm",
    qkv: ["attn_q", "attn_k", "attn_v"],
    fused_qkv: "attn_qkv",
    query_norm: "attn_q_norm",
    key_norm: "attn_k_norm",
    attention_output: "attn_output",
    attention_output_norm: "post_attention_norm",
    feed_forward_norm: "ffn_norm",
    gate_up_down: ["ffn_gate", "ffn_up", "ffn_down"],
    fused_gate_up: "ffn_up",
    router: "ffn_gate_inp",
    feed_forward_output_norm: "post_ffw_norm",
};

/// What may stand before every name but the head's, depending on the class that saved the model.
const ROOTS: [&str; 5] = ["model.", "transformer.", "language_model.model.", "model.language_model.", ""];
const HEADS: [&str; 3] = ["lm_head", "language_model.lm_head", "output"];

impl Names {
    pub fn of(checkpoint: &Checkpoint, parts: Parts) -> Self {
        match parts {
            _ if checkpoint.gguf().is_some() => GGUF,
            Parts { gpt2: true, .. } => GPT2,
            Parts { output_norms: true, .. } => WITH_OUTPUT_NORMS,
            _ => TRANSFORMERS,
        }
    }

    pub fn root(&self, checkpoint: &Checkpoint) -> &'static str {
        let has_final_norm =
            |root: &&str| checkpoint.tensor(&format!("{root}{}.weight", self.final_norm)).is_some();
        ROOTS.into_iter().find(has_final_norm).unwrap_or(if checkpoint.gguf().is_some() {
            ""
        } else {
            ROOTS[0]
        })
    }
}

pub(super) fn head(checkpoint: &Checkpoint) -> &'static str {
    HEADS.into_iter().find(|head| checkpoint.tensor(&format!("{head}.weight")).is_some()).unwrap_or(HEADS[0])
}

/// GGUF's record of Llama 3's RoPE scaling: a divisor for each frequency.
pub(super) const ROPE_FACTORS: &str = "rope_freqs.weight";

/// Whether a tensor is none of the text model's weights: a buffer that follows from the configuration, or
/// part of a multimodal model's image encoder.
pub(super) fn is_spare(name: &str) -> bool {
    let name = name.strip_prefix("model.").unwrap_or(name);
    [".attn.bias", ".attn.masked_bias", "rotary_emb.inv_freq", ROPE_FACTORS]
        .iter()
        .any(|end| name.ends_with(end))
        || ["vision_tower.", "multi_modal_projector."].iter().any(|start| name.starts_with(start))
}
