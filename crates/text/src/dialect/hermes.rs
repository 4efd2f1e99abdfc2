//! Hermes, which Qwen 2.5 and 3, Granite and SmolLM3 speak.
//!
//! ```text
//! <tool_call>
//! {"name": "weather", "arguments": {"city": "Oslo"}}
//! </tool_call>
//! ```

use super::{CallSyntax, Dialect, ThinkingSyntax};

pub(super) const DIALECT: Dialect = Dialect {
    name: "hermes",
    thinking: ThinkingSyntax::THINK,
    calls: CallSyntax {
        open: &["<tool_call>", "\n"],
        close: &["\n", "</tool_call>"],
        next: Some(&["\n", "<tool_call>", "\n"]),
        ..CallSyntax::BARE
    },
    in_probe: &["<tool_call>\n{\"name\": \"probe\"", "<tool_call>{\"name\": \"probe\""],
};
