//! Llama 3, whose call is a whole reply: `{"name": "weather", "parameters": {"city": "Oslo"}}`.

use super::{CallSyntax, Dialect, ThinkingSyntax};

pub(super) const DIALECT: Dialect = Dialect {
    name: "llama3",
    thinking: ThinkingSyntax::THINK,
    calls: CallSyntax { open: &[], arguments_key: "parameters", close: &[], next: None },
    recognizes: |source| source.contains("<|start_header_id|>") && source.contains(r#""parameters": "#),
};
