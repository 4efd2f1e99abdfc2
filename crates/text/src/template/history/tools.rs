//! Tools and calls in words, for a template that has no place for them.

use serde_json::{Value, json};

use super::turn::{Content, Turn, arguments, arguments_text};
use crate::Tokenizer;
use crate::dialect::{Body, Dialect, Markup, Notation, Symbol};

/// Calls as a model of this dialect writes them.
pub(super) fn write_calls(calls: &[Value], dialect: &Dialect, tokenizer: &Tokenizer) -> Content {
    let syntax = &dialect.calls;
    let mut content = Content::default();
    let add_markup = |content: &mut Content, markup: Markup| content.push_markup(&markup.concat());
    for (index, call) in calls.iter().enumerate() {
        add_markup(&mut content, if index == 0 { syntax.open } else { syntax.next.unwrap_or(&["\n"]) });
        let name = &call["function"]["name"];
        let (key, symbols) = match syntax.body {
            Body::Json { arguments_key } => (arguments_key, None),
            Body::Notation { rules, .. } => {
                let notation = Notation::new(rules(), tokenizer);
                let json = arguments(call).map(|it| json!({"name": name, "arguments": it}).to_string());
                let mut symbols =
                    json.and_then(|it| notation.write(notation.start(index == 0), it.as_bytes()));
                if let Some(symbols) = symbols.as_mut().filter(|_| index + 1 < calls.len()) {
                    notation.continue_list(symbols);
                }
                ("arguments", symbols)
            }
        };
        match symbols {
            Some(symbols) => add_symbols(&mut content, &symbols, tokenizer),
            None => content.text += &format!(r#"{{"name": {name}, "{key}": {}}}"#, arguments_text(call)),
        }
        add_markup(&mut content, syntax.close);
    }
    if !calls.is_empty() {
        add_markup(&mut content, syntax.ends);
    }
    content
}

fn add_symbols(content: &mut Content, symbols: &[Symbol], tokenizer: &Tokenizer) {
    let mut bytes = Vec::new();
    for &symbol in symbols {
        match symbol {
            Symbol::Byte(byte) => bytes.push(byte),
            Symbol::Control(id) => {
                content.text += &String::from_utf8_lossy(&std::mem::take(&mut bytes));
                content.push_markup(&tokenizer.token_text(id));
            }
        }
    }
    content.text += &String::from_utf8_lossy(&bytes);
}

fn listed(tools: &[Value]) -> String {
    tools.iter().map(|tool| format!("{}\n", tool["function"])).collect()
}

/// Tells the model that it may call. That goes in the system message, which stays the same from turn to turn.
/// `tools` are those that the template does not list itself.
pub(super) fn offer(turns: &mut Vec<Turn>, tools: &[Value], dialect: &Dialect, tokenizer: &Tokenizer) {
    let list = if tools.is_empty() { String::new() } else { format!("Functions:\n{}\n", listed(tools)) };
    let example =
        json!({"function": {"name": "function_name", "arguments": r#"{"argument_name": "value"}"#}});
    let offer =
        Content::from(format!("{list}If a function helps, reply with nothing but a call in this form:"))
            .join("\n", write_calls(&[example], dialect, tokenizer))
            .join("\n", "Otherwise, and once you have its result, answer in words.".into());
    match turns.first_mut().filter(|first| first.is("system")) {
        Some(system) => system.append(offer),
        None => turns.insert(0, Turn::new("system", offer)),
    }
}

/// Tells the model that it must call. The question goes last, where a small model heeds it most.
pub(super) fn demand(turns: &mut [Turn], tools: &[Value]) {
    if let Some(last) = turns.iter_mut().rfind(|turn| turn.is("user")) {
        last.content.text = format!(
            "Functions:\n{}Answer with a call to one of them, as JSON with its \"name\" and \"arguments\".\n\n{}",
            listed(tools),
            last.content.text
        );
    }
}
