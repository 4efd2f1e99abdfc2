use std::ops::Range;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Part, Utf8Decoder};

pub(super) const HERMES_OPEN: &str = "<tool_call>";
pub(super) const HERMES_CLOSE: &str = "</tool_call>";
pub(super) const PYTHON_TAG: &str = "<|python_tag|>";

/// How a model writes a tool call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ToolFormat {
    /// `<tool_call>{"name": …, "arguments": {…}}</tool_call>`, anywhere in the reply. Qwen's too.
    Hermes,
    /// `{"name": …, "parameters": {…}}` at the start of the reply, perhaps after `<|python_tag|>`.
    Llama3,
}

impl ToolFormat {
    /// What the model writes before the arguments of a call to `name`, and after them.
    pub fn around_arguments(self, name: &str) -> (String, &'static str) {
        let name = serde_json::Value::from(name);
        match self {
            Self::Hermes => {
                (format!("{HERMES_OPEN}\n{{\"name\": {name}, \"arguments\": "), "}\n</tool_call>")
            }
            Self::Llama3 => (format!("{{\"name\": {name}, \"parameters\": "), "}"),
        }
    }

    fn opening(self) -> &'static [u8] {
        match self {
            Self::Hermes => HERMES_OPEN.as_bytes(),
            Self::Llama3 => PYTHON_TAG.as_bytes(),
        }
    }
}

/// Picks the tool calls out of a reply's content.
///
/// What has been reported cannot be taken back, so a call is held until its JSON has closed. If it is
/// malformed, cut off, or names no tool on offer, all of it is content. See [`Self::stream_arguments`].
#[derive(Clone, Debug)]
pub struct ToolCalls {
    format: ToolFormat,
    names: Vec<String>,
    streams: bool,
    reply: Vec<u8>,
    state: State,
    /// The state before each push.
    earlier: Vec<State>,
}

#[derive(Clone, Copy, Debug, Default)]
struct State {
    /// Bytes before this have been read.
    read: usize,
    /// Bytes before this have been reported, or were part of a call's frame.
    reported: usize,
    /// Bytes from this on may belong to a call.
    held: usize,
    calls: usize,
    place: Place,
    utf8: Utf8Decoder,
}

#[derive(Clone, Copy, Debug)]
enum Place {
    /// In content, with so many bytes of the opening tag seen.
    Text(usize),
    /// Between the opening tag and the JSON.
    Opened,
    Json(Json),
    /// After the JSON, with so many bytes of the closing tag seen.
    Closing(usize),
    /// In content that no call can follow.
    OnlyText,
}

impl Default for Place {
    fn default() -> Self {
        Self::Text(0)
    }
}

/// Enough of a JSON parser to find where a call and its arguments end.
#[derive(Clone, Copy, Debug, Default)]
struct Json {
    start: usize,
    depth: usize,
    in_string: bool,
    escaped: bool,
    arguments: Arguments,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Arguments {
    #[default]
    Ahead,
    Held,
    Streaming,
    Streamed,
}

#[derive(Deserialize)]
struct Call<'a> {
    name: String,
    #[serde(borrow, alias = "parameters")]
    arguments: Option<&'a RawValue>,
}

impl ToolCalls {
    /// Reads calls in `format` to the tools called `names`.
    pub fn new(format: ToolFormat, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let names = names.into_iter().map(Into::into).collect();
        Self {
            format,
            names,
            streams: false,
            reply: Vec::new(),
            state: State::default(),
            earlier: Vec::new(),
        }
    }

    /// Reports a call as soon as its arguments open, and then the arguments as they are written.
    /// This is for a reply whose constraint guarantees that they will be valid.
    pub fn stream_arguments(self) -> Self {
        Self { streams: true, ..self }
    }

    /// Reads more of the content, and returns what that settles.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<Part> {
        self.earlier.push(self.state);
        self.reply.extend_from_slice(bytes);
        let mut parts = Vec::new();
        while let Some(&byte) = self.reply.get(self.state.read) {
            self.state.read += 1;
            self.state.place = self.step(byte, &mut parts);
        }
        self.report(self.state.held, &mut parts);
        parts
    }

    /// Ends the reply, and returns what was held back.
    pub fn finish(&mut self) -> Vec<Part> {
        let mut parts = Vec::new();
        let after_call = self.state.calls > 0 && self.reply[self.state.reported..].trim_ascii().is_empty();
        if !after_call && !matches!(self.state.place, Place::Closing(_)) {
            self.report(self.reply.len(), &mut parts);
        }
        let cut = self.state.utf8.finish();
        parts.extend(self.part(cut));
        parts
    }

    /// Forgets all but the first `len` bytes. What they settle counts as reported.
    pub fn truncate(&mut self, len: usize) {
        while self.state.read > len
            && let Some(state) = self.earlier.pop()
        {
            self.state = state;
        }
        self.reply.truncate(len);
        self.push(&[]);
    }

    fn step(&mut self, byte: u8, parts: &mut Vec<Part>) -> Place {
        let (opening, closing) = (self.format.opening(), HERMES_CLOSE.as_bytes());
        let llama = self.format == ToolFormat::Llama3;
        let (read, space) = (self.state.read, byte.is_ascii_whitespace());
        match self.state.place {
            place @ (Place::Text(0) | Place::Opened | Place::Closing(0)) if space => place,
            Place::Text(0) if llama && byte == b';' && self.state.calls > 0 => Place::Text(0),
            Place::Text(0) if llama && byte == b'{' => self.open_json(),
            Place::Opened if byte == b'{' => self.open_json(),
            Place::Text(seen) if byte == opening[seen] => {
                if seen + 1 == opening.len() {
                    Place::Opened
                } else {
                    Place::Text(seen + 1)
                }
            }
            Place::Closing(seen) if byte == closing[seen] && seen + 1 == closing.len() => {
                self.skip_to(read);
                Place::Text(0)
            }
            Place::Closing(seen) if byte == closing[seen] => Place::Closing(seen + 1),
            // The closing tag is missing, and this may be the next call's opening one.
            Place::Closing(seen @ (0 | 1)) => {
                self.state.read -= 1;
                Place::Text(seen)
            }
            Place::Json(json) => self.step_json(json, byte, parts),
            Place::Text(0) | Place::OnlyText => self.release(read),
            Place::Text(_) | Place::Opened | Place::Closing(_) => self.release_and_reread(),
        }
    }

    fn open_json(&self) -> Place {
        Place::Json(Json { start: self.state.read - 1, depth: 1, ..Json::default() })
    }

    fn step_json(&mut self, mut json: Json, byte: u8, parts: &mut Vec<Part>) -> Place {
        let read = self.state.read;
        let announced = matches!(json.arguments, Arguments::Streaming | Arguments::Streamed);
        match byte {
            // No valid JSON goes on like this, so the next call need not wait for it to close.
            b'\n' if json.in_string && !announced => return self.release_and_reread(),
            b'<' if !json.in_string && !announced => return self.release_and_reread(),
            _ if json.escaped => json.escaped = false,
            b'\\' if json.in_string => json.escaped = true,
            b'"' => json.in_string = !json.in_string,
            b'{' | b'[' if !json.in_string => {
                json.depth += 1;
                if json.arguments == Arguments::Ahead {
                    json.arguments = self.start_arguments(json.start..read, parts);
                }
            }
            b'}' | b']' if !json.in_string => json.depth -= 1,
            _ => {}
        }
        match json.arguments {
            Arguments::Streaming => {
                self.state.held = read;
                if json.depth == 1 {
                    self.report(read, parts);
                    json.arguments = Arguments::Streamed;
                }
            }
            Arguments::Streamed => self.skip_to(read),
            Arguments::Ahead | Arguments::Held if json.depth == 0 => {
                let Some((name, delta)) = self.parse(&self.reply[json.start..read]) else {
                    return self.release(read);
                };
                let index = self.announce(name, read, parts);
                parts.push(Part::Arguments { index, delta });
            }
            Arguments::Ahead | Arguments::Held => {}
        }
        match self.format {
            _ if json.depth > 0 => Place::Json(json),
            ToolFormat::Hermes => Place::Closing(0),
            ToolFormat::Llama3 => Place::Text(0),
        }
    }

    /// Announces the call if its `head`, up to the first inner brace, is a name and the arguments' key.
    fn start_arguments(&mut self, head: Range<usize>, parts: &mut Vec<Part>) -> Arguments {
        if self.streams
            && let whole = [&self.reply[head.clone()], b"}}"].concat()
            && serde_json::from_slice::<Call>(&whole).is_ok_and(|call| call.arguments.is_some())
            && let Some((name, arguments)) = self.parse(&whole)
            && arguments == "{}"
        {
            self.announce(name, head.end - 1, parts);
            return Arguments::Streaming;
        }
        Arguments::Held
    }

    /// The name and arguments of a well-formed call to a tool on offer.
    fn parse(&self, json: &[u8]) -> Option<(String, String)> {
        let call: Call = serde_json::from_slice(json).ok()?;
        let arguments = match call.arguments.map(RawValue::get) {
            // With no tag around it, an object with a name and nothing else may well be an answer.
            None => (self.format == ToolFormat::Hermes).then(|| "{}".to_owned())?,
            // Some models write the object inside a string, as OpenAI's API does.
            Some(raw) => serde_json::from_str(raw).unwrap_or_else(|_| raw.to_owned()),
        };
        let is_object = serde_json::from_str::<&RawValue>(&arguments).ok()?.get().starts_with('{');
        (is_object && self.names.contains(&call.name)).then_some((call.name, arguments))
    }

    /// Reports the content before a call, then the call, whose frame reaches to `end`.
    fn announce(&mut self, name: String, end: usize, parts: &mut Vec<Part>) -> usize {
        self.report(self.state.held, parts);
        let cut = self.state.utf8.finish();
        parts.extend(self.part(cut));
        self.skip_to(end);
        let index = self.state.calls;
        self.state.calls += 1;
        parts.push(Part::Call { index, name });
        index
    }

    /// Settles that everything before `end` is content.
    fn release(&mut self, end: usize) -> Place {
        self.state.held = end;
        if self.format == ToolFormat::Llama3 { Place::OnlyText } else { Place::Text(0) }
    }

    /// Gives up on a call at the last byte, which may yet begin another.
    fn release_and_reread(&mut self) -> Place {
        self.state.read -= 1;
        self.release(self.state.read)
    }

    fn skip_to(&mut self, end: usize) {
        (self.state.reported, self.state.held) = (end, end);
    }

    fn report(&mut self, end: usize, parts: &mut Vec<Part>) {
        let text = self.state.utf8.push(&self.reply[self.state.reported..end]);
        self.skip_to(end);
        parts.extend(self.part(text));
    }

    fn part(&self, text: String) -> Option<Part> {
        match self.state.place {
            _ if text.is_empty() => None,
            Place::Json(Json { arguments: Arguments::Streaming, .. }) => {
                Some(Part::Arguments { index: self.state.calls - 1, delta: text })
            }
            _ => Some(Part::Content(text)),
        }
    }
}
