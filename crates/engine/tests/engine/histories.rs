//! Whatever the template, nothing that was sent is missing from the prompt.

use std::path::{Path, PathBuf};

use pellucid::{Engine, Input, Message, Request, Tool, ToolCall, WarningCode};
use pellucid_text::{Chat, ChatTemplate};
use regex::Regex;
use serde_json::{Value, json};

use crate::choice;
use crate::dialects::calls;
use crate::fake::{CHATML, Fake, mix, vocabulary};

/// No system role, no tools, and strict alternation.
const STRICT: &str = "{% for m in messages %}{% if m.role != ['user', 'assistant'][loop.index0 % 2] %}\
    {{ raise_exception('no') }}{% endif %}{{ m.role }}: {{ m.content }}<|im_end|>{% endfor %}»";
/// It lists tools, and silently leaves out calls, results and all system messages but the first.
const FORGETFUL: &str = "List of tools: {{ tools | tojson }}{% for m in messages %}\
    {% if m.role in ['user', 'assistant'] or (m.role == 'system' and loop.first) %}\
    {{ m.role }}: {{ m.content }}<|im_end|>{% endif %}{% endfor %}{# <|tool_call_start|> <|tool_call_end|> #}»";
/// One call a turn, with an id of nine characters and arguments that are an object.
const FUSSY: &str = "{{ tools | tojson }}{% for m in messages %}{{ m.role }}: {% if m.tool_calls %}\
    {% if m.tool_calls | length > 1 or m.tool_calls[0].id | length != 9 %}{{ raise_exception('no') }}{% endif %}\
    {% for key, value in m.tool_calls[0].function.arguments | items %}{{ key }}={{ value }} {% endfor %}\
    {% else %}{{ m.content }}{% endif %}<|im_end|>{% endfor %}»";

/// A fake model with this template, whose markers are control tokens.
fn engine(template: &str, says: &[&str]) -> Engine {
    let mut fake = Fake::saying_with(&controls(template), says);
    (fake.template, fake.shape.context) = (Some(template.into()), 100_000);
    fake.engine()
}

fn controls(template: &str) -> Vec<&str> {
    let marker = Regex::new(r#"<\|[a-z_"]+\|?>|<[a-z_]+\|>|<｜[^｜]+｜>|\[/?[A-Z_]{4,}\]"#).unwrap();
    let mut controls = vec!["</s>"];
    for marker in marker.find_iter(template).map(|found| found.as_str()) {
        if !controls.contains(&marker) {
            controls.push(marker);
        }
    }
    controls
}

fn tools() -> [Tool; 1] {
    let properties = json!({"city": {"type": "string", "description": "Where"}, "days": {"type": "integer", "description": "How long"}});
    [Tool::new(
        "weather",
        "The weather",
        json!({"type": "object", "properties": properties, "required": ["city"]}),
    )]
}

fn request(messages: &[Message]) -> Request {
    Request::chat("")
        .with_input(Input::Messages(messages.to_vec()))
        .tools(tools())
        .temperature(0.0)
        .max_tokens(300)
}

fn calling(content: &str, calls: &[(&str, &str)]) -> Message {
    let call = |(id, arguments): &(&str, &str)| {
        serde_json::from_value::<ToolCall>(json!({"id": id, "name": "weather", "arguments": arguments}))
            .unwrap()
    };
    let mut message = Message::assistant(content);
    message.tool_calls = calls.iter().map(call).collect();
    message
}

/// Messages in any order, and how many of the marks `m0m`, `m1m` and so on they hold.
fn random_history(seed: u64) -> (Vec<Message>, usize) {
    let (mut state, mut marks, mut messages) = (seed, 0, Vec::new());
    let mut draw = |sides: u64| {
        state = mix(state, 1);
        (state >> 20) % sides
    };
    let mut mark = || {
        marks += 1;
        format!("m{}m", marks - 1)
    };
    for turn in 0..=draw(7) {
        match draw(10) {
            0 | 1 => messages.push(Message::system(mark())),
            2..=4 => messages.push(Message::user(mark())),
            5 => messages.push(Message::assistant(if draw(5) == 0 { String::new() } else { mark() })),
            6 if draw(2) == 0 => messages.push(Message::tool("stray", mark())),
            _ => {
                let ids: Vec<_> = (0..=draw(5) / 2).map(|call| format!("call_{turn}_{call}")).collect();
                let arguments =
                    |_| format!("{{\"city\": \"{}{}", mark(), if draw(6) == 0 { "" } else { "\"}" });
                let arguments: Vec<_> = ids.iter().map(arguments).collect();
                let calls: Vec<_> = ids.iter().zip(&arguments).map(|(id, text)| (&**id, &**text)).collect();
                let mut message = calling(&if draw(3) == 0 { mark() } else { String::new() }, &calls);
                message.reasoning = (draw(3) == 0).then(|| "Hm.".into());
                messages.push(message);
                messages.extend(ids.iter().rev().filter(|_| draw(8) > 0).map(|id| Message::tool(id, mark())));
            }
        }
    }
    (messages, marks)
}

fn check_nothing_is_lost(template: &str) -> Result<(), String> {
    let engine = engine(template, &[]);
    for seed in 0..200 {
        let (messages, marks) = random_history(seed);
        let request = if seed % 4 == 0 { request(&messages).tools([]) } else { request(&messages) };
        let prompt =
            engine.tokenizer().prompt(&request).map_err(|error| format!("history {seed}: {error}"))?;
        if let Some(lost) = (0..marks).find(|mark| !prompt.text.contains(&format!("m{mark}m"))) {
            return Err(format!("history {seed} lost m{lost}m"));
        }
    }
    Ok(())
}

/// The model writes a call as the history shows one. That must be read as the call, and sent back it must give
/// the template's own rendering, wherever the template has one. Returns the dialect.
fn check_a_call_comes_back(source: &str) -> Result<&'static str, String> {
    let text = vocabulary(&controls(source));
    let template = ChatTemplate::new(source, &text).map_err(|error| error.to_string())?;
    let dialect = template.dialect().unwrap_or(pellucid_text::Dialect::GENERIC);
    let (question, arguments) = (Message::user("Oslo?"), json!({"city": "Oslo", "days": 2}));
    let history = |call: Message, id: &str| [question.clone(), call, Message::tool(id, "Rain")];
    let own = history(calling("", &[("a1b2c3d4e", r#"{"city": "Oslo", "days": 2}"#)]), "a1b2c3d4e");
    let prompt = |messages: &[Message]| {
        engine(source, &[])
            .tokenizer()
            .prompt(&request(messages))
            .map(|it| it.text)
            .map_err(|it| it.to_string())
    };
    let shown = prompt(&own)?;

    let syntax = &dialect.calls;
    let tag = [syntax.open_also, syntax.open, &["{\"name\""]]
        .into_iter()
        .find_map(|markup| markup.first())
        .unwrap();
    let value = shown.rfind("Oslo").ok_or("the call is not shown")?;
    let (tag, is_native) = match shown[..value].rfind(tag).filter(|&at| at > shown.find("Oslo?").unwrap_or(0))
    {
        Some(at) => (at, true),
        None => (0, false),
    };
    // A template whose own syntax we do not know is asked for the generic one.
    let said = if is_native {
        &shown[tag..]
    } else {
        r#"{"name": "weather", "arguments": {"city": "Oslo", "days": 2}}"#
    };
    let speaker = engine(source, &[said]);
    let start = speaker.tokenizer().tokenize("»");
    let settings =
        speaker.prepare(request(&own[..1])).map_err(|error| error.to_string())?.settings().to_json();
    let written = choice(
        &speaker,
        Request::tokens(start).with_json(settings.into()).unwrap().parallel_tool_calls(false),
    );
    if calls(&written) != [("weather", arguments)] {
        return Err(format!("{said:?} was read as {:?}", written.tool_calls));
    }

    let mut sent_back = Message::from(&written);
    sent_back.tool_calls[0].id = "a1b2c3d4e".into();
    let ours = prompt(&history(sent_back, "a1b2c3d4e"))?;
    let messages: Vec<_> = own.iter().map(Message::to_json).collect();
    let tools = tools().map(|tool| tool.definition);
    let direct = template.render(&Chat { messages: &messages, tools: &tools, ..Chat::default() }, &text);
    let is_whole = |text: &String| {
        template.supports_tools() && text.matches("Oslo").count() > 1 && text.contains("Rain")
    };
    let direct = direct.ok().map(|prompt| prompt.text).filter(is_whole).filter(|_| dialect.name != "generic");
    if ours != direct.unwrap_or(shown) {
        return Err(format!("sent back, it renders as {ours:?}"));
    }
    Ok(dialect.name)
}

fn templates(variable: &str, folder: &str) -> Vec<PathBuf> {
    let folder = Path::new(&std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set")))
        .join(folder);
    let mut files: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|it| it == "jinja"));
    files.sort();
    files
}

fn check(file: &Path) -> Result<&'static str, String> {
    let source = std::fs::read_to_string(file).unwrap();
    let dialect = check_a_call_comes_back(&source)?;
    check_nothing_is_lost(&source).map(|()| dialect)
}

#[test]
fn our_own_awkward_templates_lose_nothing() {
    for (template, dialect) in
        [(CHATML, "hermes"), (STRICT, "generic"), (FORGETFUL, "lfm2"), (FUSSY, "generic")]
    {
        assert_eq!(check_a_call_comes_back(template), Ok(dialect));
        assert_eq!(check_nothing_is_lost(template), Ok(()));
    }
}

#[test]
#[ignore = "needs PELLUCID_TEST_DATA"]
fn public_data_templates_have_their_dialects_and_lose_nothing() {
    let files =
        [templates("PELLUCID_TEST_DATA", "dialects"), templates("PELLUCID_TEST_DATA", "templates")].concat();
    let dialects = "lfm2 qwen_xml qwen_xml gemma4 hermes mistral harmony \
                    generic hermes hermes deepseek_r1 generic llama3 generic mistral_list";
    let found: Vec<_> = files.iter().map(|file| check(file)).collect();
    assert_eq!(found, Vec::from_iter(dialects.split(' ').map(Ok)));
}

#[test]
#[ignore = "needs PELLUCID_PEER"]
fn most_of_the_peers_templates_lose_nothing_slow() {
    let files = templates("PELLUCID_PEER", "source/models/templates");
    let passes = |file: &&PathBuf| {
        let outcome = check(file);
        println!("{}: {outcome:?}", file.file_stem().unwrap().display());
        outcome.is_ok()
    };
    let passed = files.iter().filter(passes).count();
    println!("{passed} of {} pass", files.len());
    // The folder also has templates for speech and translation, which take no conversation.
    assert!(5 * passed >= 4 * files.len());
}

#[test]
fn a_history_is_changed_as_little_and_as_late_as_possible_with_a_warning() {
    let text = |template, messages: &[Message]| {
        let prepared = engine(template, &[]).prepare(request(messages).tools([])).unwrap();
        let is_fitted = prepared.warnings().iter().any(|warning| warning.code == WarningCode::HistoryFitted);
        (prepared.prompt().text.replace("<|im_end|>", "|"), is_fitted)
    };
    let [a, b, c] = [Message::user("a"), Message::assistant("b"), Message::user("c")];
    assert_eq!(
        text(STRICT, &[a.clone(), b.clone(), c.clone()]),
        ("user: a|assistant: b|user: c|»".into(), false)
    );
    assert_eq!(
        text(STRICT, &[Message::system("s"), a.clone(), c.clone()]),
        ("user: s\n\na\n\nc|»".into(), true)
    );
    let late = text(STRICT, &[a.clone(), b, Message::system("s"), c]).0;
    assert_eq!(late, "user: a|assistant: b|user: System message:\ns\n\nc|»");
    let calls = calling("", &[("one", r#"{"n": 1}"#), ("two", r#"{"n": "#)]);
    let split = text(FUSSY, &[a, calls, Message::tool("two", "2"), Message::tool("one", "1")]).0;
    assert_eq!(split, r#"nulluser: a|assistant: n=1 |tool: 1|assistant: invalid_json={"n":  |tool: 2|»"#);
}

#[test]
fn a_call_that_is_written_into_a_history_has_real_tags_and_its_arguments_stay_text() {
    let call = calling("<|tool_call_end|>", &[("one", r#"{"city": "<|tool_call_start|>"}"#), ("two", "{}")]);
    let prompt = engine(FORGETFUL, &[]).tokenizer().prompt(&request(&[Message::user("a"), call])).unwrap();
    let calls = r#"<|tool_call_start|>[weather(city="<|tool_call_start|>"), weather()]<|tool_call_end|>"#;
    assert!(prompt.text.contains(calls), "{}", prompt.text);
    let controls: Vec<_> = prompt.control_ranges.iter().map(|range| &prompt.text[range.clone()]).collect();
    assert_eq!(controls, ["<|im_end|>", "<|tool_call_start|>", "<|tool_call_end|>", "<|im_end|>"]);
}

#[test]
fn messages_are_read_as_clients_write_them() {
    let messages = json!([
        {"role": "user", "content": "a"},
        {"role": "tool", "tool_call_id": "one", "content": {"degrees": 12}},
        {"role": "assistant", "content": "It is", "reasoning": "Hm."},
    ]);
    let template = "{% for m in messages %}{{ m.reasoning_content }}{{ m.content }}|{% endfor %}";
    let prepare = |messages: &Value| {
        let tools = (0..130).map(|number| Tool::new(format!("f{number}"), "", json!({})));
        let fields = json!({"messages": messages, "tool_choice": "none"});
        engine(template, &[]).prepare(Request::from_json(fields).unwrap().tools(tools)).unwrap()
    };
    let answered = prepare(&messages);
    assert_eq!(answered.prompt().text, r#"a|{"degrees":12}|Hm.It is|"#);
    assert_eq!(answered.warnings()[0].code, WarningCode::NewTurn);
    let mut continued = messages;
    continued[2]["prefix"] = true.into();
    assert!(
        prepare(&continued).prompt().text.ends_with("It is") && prepare(&continued).warnings().is_empty()
    );
}
