//! Llama 3, whose call is a whole reply: `{"name": "weather", "parameters": {"city": "Oslo"}}`.

use super::{Body, CallSyntax, Dialect, ThinkingSyntax};

pub(super) const DIALECT: Dialect = Dialect {
    name: "llama3",
    thinking: ThinkingSyntax::THINK,
    calls: CallSyntax { body: Body::Json { arguments_key: "parameters" }, ..CallSyntax::BARE },
    in_probe: &["<|end_header_id|>\n\n{\"name\": \"probe\", \"parameters\""],
};
