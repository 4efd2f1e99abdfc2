//! How a checkpoint names and stores its tensors. A family starts from these two, and says what it does otherwise.

/// Names lack the closing `.weight` or `.bias`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub tokens: &'static str,
    pub positions: &'static str,
    pub final_norm: &'static str,
    /// Followed by a layer's index, and then by the names below.
    pub layers: &'static str,
    /// The norms of a block's input and, in some families, of its output.
    pub mixer_norms: [&'static str; 2],
    pub feed_forward_norms: [&'static str; 2],

    pub qkv: Projections<3>,
    /// Those of the queries and of the keys.
    pub head_norms: [&'static str; 2],
    pub attention_output: &'static str,

    pub mlp: MlpNames,
    pub router: &'static str,
    /// `{}` stands for an expert's index. Without it, a tensor stacks all experts' matrices.
    pub experts: MlpNames,
    /// Stacks that a checkpoint may have instead.
    pub stacked_experts: Option<MlpNames>,
    /// A number that multiplies a layer's output, where it is stored.
    pub output_scale: Option<&'static str>,

    /// A layer's matrices are stored as `[inputs, outputs]`.
    pub transposed: bool,
    /// A norm's weights are stored less one.
    pub norms_less_one: bool,
    /// The two halves of each head of Q and K are interleaved.
    pub interleaved_heads: bool,
}

/// Something of each kind of checkpoint.
#[derive(Debug)]
pub(crate) struct PerFormat<T> {
    pub safetensors: T,
    pub gguf: T,
}

/// Matrices that read the same input.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Projections<const N: usize> {
    Apart([&'static str; N]),
    /// One tensor holds them one after another.
    Fused(&'static str),
    /// Fused if the checkpoint has that tensor, as converters now let their users choose.
    Either([&'static str; N], &'static str),
    /// One tensor holds a row of each of two in turn.
    Alternating(&'static str),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct MlpNames {
    pub gate_up: Projections<2>,
    pub down: &'static str,
    /// As [`Layout::transposed`], for these alone.
    pub transposed: bool,
}

impl MlpNames {
    pub const fn apart(gate: &'static str, up: &'static str, down: &'static str) -> Self {
        Self { gate_up: Projections::Apart([gate, up]), down, transposed: false }
    }

    pub const fn fused(gate_up: &'static str, down: &'static str) -> Self {
        Self { gate_up: Projections::Fused(gate_up), down, transposed: false }
    }
}

/// Llama's, in transformers.
pub(crate) const SAFETENSORS: Layout = Layout {
    tokens: "embed_tokens",
    positions: "embed_positions",
    final_norm: "norm",
    layers: "layers",
    mixer_norms: ["input_layernorm", ""],
    feed_forward_norms: ["post_attention_layernorm", ""],
    qkv: Projections::Apart(["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"]),
    head_norms: ["self_attn.q_norm", "self_attn.k_norm"],
    attention_output: "self_attn.o_proj",
    mlp: MlpNames::apart("mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"),
    router: "mlp.gate",
    experts: MlpNames::apart(
        "mlp.experts.{}.gate_proj",
        "mlp.experts.{}.up_proj",
        "mlp.experts.{}.down_proj",
    ),
    stacked_experts: Some(MlpNames::fused("mlp.experts.gate_up_proj", "mlp.experts.down_proj")),
    output_scale: None,
    transposed: false,
    norms_less_one: false,
    interleaved_heads: false,
};

pub(crate) const GGUF: Layout = Layout {
    tokens: "token_embd",
    positions: "position_embd",
    final_norm: "output_norm",
    layers: "blk",
    mixer_norms: ["attn_norm", "post_attention_norm"],
    feed_forward_norms: ["ffn_norm", "post_ffw_norm"],
    qkv: Projections::Either(["attn_q", "attn_k", "attn_v"], "attn_qkv"),
    head_norms: ["attn_q_norm", "attn_k_norm"],
    attention_output: "attn_output",
    mlp: MlpNames::apart("ffn_gate", "ffn_up", "ffn_down"),
    router: "ffn_gate_inp",
    experts: MlpNames {
        gate_up: Projections::Either(["ffn_gate_exps", "ffn_up_exps"], "ffn_gate_up_exps"),
        down: "ffn_down_exps",
        transposed: false,
    },
    stacked_experts: None,
    ..SAFETENSORS
};
