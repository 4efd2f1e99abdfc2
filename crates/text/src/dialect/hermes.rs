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
        arguments_key: "arguments",
        close: &["\n", "</tool_call>"],
        next: Some(&["\n", "<tool_call>", "\n"]),
    },
    recognizes: |source| {
        // Other dialects put XML inside the same tags.
        let has_xml = source.contains("<function=") || source.contains("<arg_key>");
        source.contains("<tool_call>") && source.contains(r#""arguments""#) && !has_xml
    },
};
