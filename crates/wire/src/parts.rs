//! A choice as a list of parts, of which one at a time is open: Responses' items, and Messages' blocks.

use pellucid_engine::{Choice, Delta, ToolCallDelta};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Reasoning,
    Text,
    Call { id: String, name: String },
}

#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub kind: Kind,
    /// Of a call, its arguments.
    pub text: String,
}

/// What a stream has to tell of the part at an index.
pub(crate) enum Change {
    Opened(usize),
    Grew(usize, String),
    Closed(usize),
}

/// The parts so far. The last is open until [`Parts::close`].
#[derive(Debug, Default)]
pub(crate) struct Parts(pub Vec<Part>);

impl Parts {
    pub fn of(choice: &Choice) -> Self {
        let mut parts = Self::default();
        parts.write(Kind::Reasoning, choice.reasoning.as_deref().unwrap_or_default());
        parts.write(Kind::Text, &choice.text);
        for call in &choice.tool_calls {
            let kind = Kind::Call { id: call.id.clone(), name: call.name.clone() };
            parts.0.push(Part { kind, text: call.arguments.clone() });
        }
        parts.close();
        parts
    }

    pub fn push(&mut self, delta: &Delta) -> Vec<Change> {
        // A delta does not say in which order its members were written, but an open call must end first.
        let continuing = delta.tool_calls.iter().take_while(|piece| piece.id.is_none()).count();
        let (continued, started) = delta.tool_calls.split_at(continuing);
        let mut changes: Vec<_> = continued.iter().flat_map(|piece| self.write_call(piece)).collect();
        changes.extend(self.write(Kind::Reasoning, &delta.reasoning));
        changes.extend(self.write(Kind::Text, &delta.text));
        changes.extend(started.iter().flat_map(|piece| self.write_call(piece)));
        changes
    }

    /// Ends the last part. An empty reply gets an empty text, since clients read a first part unchecked.
    pub fn close(&mut self) -> Vec<Change> {
        let mut changes = if self.0.is_empty() { self.open(Kind::Text) } else { Vec::new() };
        changes.push(Change::Closed(self.0.len() - 1));
        changes
    }

    fn write(&mut self, kind: Kind, text: &str) -> Vec<Change> {
        let opens = !text.is_empty() && self.0.last().is_none_or(|last| last.kind != kind);
        let mut changes = if opens { self.open(kind) } else { Vec::new() };
        changes.extend(self.grow(text));
        changes
    }

    fn write_call(&mut self, piece: &ToolCallDelta) -> Vec<Change> {
        let mut changes = match piece.id.clone() {
            Some(id) => self.open(Kind::Call { id, name: piece.name.clone().unwrap_or_default() }),
            None => Vec::new(),
        };
        changes.extend(self.grow(&piece.arguments));
        changes
    }

    fn open(&mut self, kind: Kind) -> Vec<Change> {
        let index = self.0.len();
        self.0.push(Part { kind, text: String::new() });
        index.checked_sub(1).map(Change::Closed).into_iter().chain([Change::Opened(index)]).collect()
    }

    fn grow(&mut self, text: &str) -> Option<Change> {
        self.0.last_mut().filter(|_| !text.is_empty())?.text.push_str(text);
        Some(Change::Grew(self.0.len() - 1, text.to_owned()))
    }
}
