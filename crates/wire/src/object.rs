//! Reading a body member by member, so that an error can name the place.

use pellucid_engine::{Error, Result, Warning, WarningCode};
use pellucid_problem::{Problem, excerpt};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

/// A JSON object, and where it stands in the body. A member is removed as it is read, and null means absent.
pub(crate) struct Object {
    path: String,
    pub members: Map<String, Value>,
}

impl Object {
    pub fn body(mut members: Map<String, Value>) -> Self {
        members.retain(|_, value| !value.is_null());
        Self { path: String::new(), members }
    }

    pub fn at(path: String, value: Value) -> Result<Self> {
        match value {
            Value::Object(members) => Ok(Self { path, ..Self::body(members) }),
            _ => Err(refusal(&path, "must be an object")),
        }
    }

    pub fn path_of(&self, key: &str) -> String {
        if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) }
    }

    pub fn refusal(&self, fault: &str) -> Error {
        refusal(&self.path, fault)
    }

    /// The refusal of an image, a file or a sound.
    pub fn not_text(&self, kind: &str) -> Error {
        self.refusal(&format!("has the type {}, but this model reads only text", quoted(kind)))
    }

    pub fn take<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>> {
        let unreadable =
            |error: serde_json::Error| format!("cannot be read: {}", excerpt(&error.to_string(), 200));
        serde_json::from_value(self.members.shift_remove(key).unwrap_or_default())
            .map_err(|error| refusal(&self.path_of(key), &unreadable(error)))
    }

    pub fn require<T: DeserializeOwned>(&mut self, key: &str) -> Result<T> {
        self.take(key)?.ok_or_else(|| refusal(&self.path_of(key), "is required"))
    }

    pub fn object(&mut self, key: &str) -> Result<Option<Self>> {
        self.members.shift_remove(key).map(|value| Self::at(self.path_of(key), value)).transpose()
    }

    /// A list of objects, which is empty if the member is absent.
    pub fn objects(&mut self, key: &str) -> Result<Vec<Self>> {
        let (items, path) = (self.take::<Vec<Value>>(key)?.unwrap_or_default(), self.path_of(key));
        items
            .into_iter()
            .enumerate()
            .map(|(index, item)| Self::at(format!("{path}[{index}]"), item))
            .collect()
    }

    /// A list of content parts. A string stands for one part of text.
    pub fn parts(&mut self, key: &str) -> Result<Vec<Self>> {
        if let Some(text) = self.members.get_mut(key).filter(|value| value.is_string()) {
            *text = json!([{"type": "text", "text": text.take()}]);
        }
        self.objects(key)
    }

    /// Sets the request field `field` to what the API's own member `source` asks for.
    pub fn set(&mut self, field: &str, source: &str, value: Value) -> Result<()> {
        if self.members.get(field).is_some_and(|given| *given != value) {
            let problem = Problem::new(format!("`{source}` and \"{field}\" mean the same, but differ"));
            return Err(Error::invalid(source, problem.remedy("give one of them")));
        }
        self.members.insert(field.to_owned(), value);
        Ok(())
    }

    /// Moves a member to the request field that means the same.
    pub fn rename(&mut self, source: &str, field: &str) -> Result<()> {
        self.members.shift_remove(source).map_or(Ok(()), |value| self.set(field, source, value))
    }
}

/// One warning for the members of a body that nothing read, but for `model` and `user`, which any client may send.
pub fn unknown_fields(left: &Map<String, Value>) -> Vec<Warning> {
    const SHOWN: usize = 8;
    let unknown = left.iter().filter(|(name, value)| !value.is_null() && *name != "model" && *name != "user");
    let names = Vec::from_iter(unknown.take(SHOWN).map(|(name, _)| quoted(name)));
    let warning =
        || Warning::new(WarningCode::UnknownField, format!("ignored as unknown: {}", names.join(", ")));
    Vec::from_iter((!names.is_empty()).then(warning))
}

/// An error whose message starts with the place.
pub(crate) fn refusal(path: &str, fault: &str) -> Error {
    Error::invalid(path, format!("`{path}` {fault}"))
}

/// A caller's word, as a message shows it.
pub(crate) fn quoted(word: &str) -> String {
    format!("{:?}", excerpt(word, 60))
}
