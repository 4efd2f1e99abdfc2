//! Bare JSON, which any model can be held to: `{"name": "weather", "arguments": {"city": "Oslo"}}`.

use super::{CallSyntax, Dialect, ThinkingSyntax};

pub(super) const DIALECT: Dialect =
    Dialect { name: "generic", thinking: ThinkingSyntax::THINK, calls: CallSyntax::BARE, in_probe: &[] };
