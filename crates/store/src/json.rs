//! A run as the commands and the routes give it.

use jiff::Timestamp;
use pellucid_problem::excerpt;
use serde_json::{Value, json};

use crate::Run;

impl Run {
    /// A line of a list.
    pub fn summary(&self) -> Value {
        json!({
            "id": self.id, "created": self.created, "source": self.source, "label": self.label, "rows": self.rows,
            "model": self.model.name, "fingerprint": self.reply.fingerprint, "seed": self.reply.seed,
            "prompt": excerpt(&self.prompt(), 200), "text": excerpt(self.reply.text(), 200),
            "calls": self.reply.choices.iter().take(1).flat_map(|it| &it.tool_calls).map(|call| &*call.name).collect::<Value>(),
            "traced": self.reply.prompt_token_ids.is_some(),
        })
    }

    /// The run in full, around `response`, which spells its reply. That gets an `id` and a time of the run's own,
    /// so that two exports are equal.
    pub fn to_json(&self, mut response: Value) -> Value {
        response["id"] = self.id.as_str().into();
        response["created"] = self.created.parse().map_or(0, Timestamp::as_second).into();
        json!({
            "id": self.id,
            "created": self.created,
            "source": self.source,
            "label": self.label,
            "rows": self.rows,
            "version": self.version,
            "model": self.model,
            "fingerprint": self.reply.fingerprint,
            "seed": self.reply.seed,
            "request": self.request,
            "prompt_token_ids": self.prompt_ids,
            "token_ids": self.reply.choices.iter().map(|choice| &choice.token_ids).collect::<Vec<_>>(),
            "response": response,
        })
    }
}
