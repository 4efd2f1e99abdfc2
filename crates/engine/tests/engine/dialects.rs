//! Every dialect's calls and thinking are read, and keep every guarantee.

use pellucid::{Choice, Engine, Event, FinishReason, Request, Tool, ToolChoice};
use serde_json::{Value, json};

use crate::choice;
use crate::fake::Fake;

/// A reply that thinks "red", and then makes the two calls of [`expected`], as the family's own format has it.
struct Sample {
    dialect: &'static str,
    controls: &'static [&'static str],
    thought: &'static str,
    answer: &'static str,
    calls: &'static str,
}

const THINK: &str = "<think>\nred\n</think>\n\n";

const SAMPLES: &[Sample] = &[
    Sample {
        dialect: "qwen_xml",
        controls: &["<think>", "</think>", "<tool_call>", "</tool_call>"],
        thought: THINK,
        answer: "fox",
        calls: "<tool_call>\n<function=weather>\n<parameter=city>\nP\"a\n</p>\n</parameter>\n<parameter=days>\n\
                -2\n</parameter>\n<parameter=exact>\nTrue\n</parameter>\n<parameter=note>\nNone\n</parameter>\n\
                <parameter=where>\n{\"at\": [1, \"é\"]}\n</parameter>\n</function>\n</tool_call>\n\
                <tool_call>\n<function=now>\n</function>\n</tool_call>",
    },
    Sample {
        dialect: "gemma4",
        controls: &["<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<|\"|>", "<|tool_response>"],
        thought: "<|channel>thought\nred\n<channel|>",
        answer: "fox",
        calls: "<|tool_call>call:weather{city:<|\"|>P\"a\n</p><|\"|>,days:-2,exact:true,note:null,\
                where:{at:[1,<|\"|>é<|\"|>]}}<tool_call|><|tool_call>call:now{}<tool_call|><|tool_response>",
    },
    Sample {
        dialect: "mistral",
        controls: &["[THINK]", "[/THINK]", "[TOOL_CALLS]", "[ARGS]"],
        thought: "[THINK]red[/THINK]",
        answer: "fox",
        calls: r#"[TOOL_CALLS]weather[ARGS]{"city": "P\"a\n</p>", "days": -2, "exact": true, "note": null, "where": {"at": [1, "é"]}}[TOOL_CALLS]now[ARGS]{}"#,
    },
    Sample {
        dialect: "mistral_list",
        controls: &["<think>", "</think>", "[TOOL_CALLS]"],
        thought: THINK,
        answer: "fox",
        calls: r#"[TOOL_CALLS][{"name": "weather", "arguments": {"city": "P\"a\n</p>", "days": -2, "exact": true, "note": null, "where": {"at": [1, "é"]}}, "id": "a1b2c3d4e"}, {"name": "now", "arguments": {}}]"#,
    },
    Sample {
        dialect: "lfm2",
        controls: &["<think>", "</think>", "<|tool_call_start|>", "<|tool_call_end|>"],
        thought: THINK,
        answer: "fox",
        calls: r#"<|tool_call_start|>[weather(city='P"a\n</p>', days=-2, exact=True, note=None, where={'at': [1, "é"]}), now()]<|tool_call_end|>"#,
    },
    Sample {
        dialect: "harmony",
        controls: &["<|channel|>", "<|message|>", "<|end|>", "<|start|>", "<|constrain|>"],
        thought: "<|channel|>analysis<|message|>red<|end|><|start|>assistant",
        answer: "<|channel|>final<|message|>fox",
        calls: r#"<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{"city":"P\"a\n</p>","days":-2,"exact":true,"note":null,"where":{"at":[1,"é"]}}"#,
    },
    Sample {
        dialect: "deepseek_r1",
        controls: &[
            "<think>",
            "</think>",
            "<｜tool▁calls▁begin｜>",
            "<｜tool▁call▁begin｜>",
            "<｜tool▁sep｜>",
            "<｜tool▁call▁end｜>",
            "<｜tool▁calls▁end｜>",
        ],
        thought: THINK,
        answer: "fox",
        calls: "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>weather\n```json\n\
                {\"city\": \"P\\\"a\\n</p>\", \"days\": -2, \"exact\": true, \"note\": null, \"where\": {\"at\": [1, \"é\"]}}\
                \n```<｜tool▁call▁end｜>\n<｜tool▁call▁begin｜>function<｜tool▁sep｜>now\n```json\n{}\n```\
                <｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    },
];

fn schema() -> Value {
    json!({"type": "object", "required": ["city", "days"], "additionalProperties": false, "properties": {
        "city": {"type": "string", "minLength": 2, "maxLength": 12},
        "days": {"type": "integer", "minimum": -5, "maximum": 5},
        "exact": {"type": "boolean"},
        "note": {"type": ["string", "null"], "maxLength": 6},
        "where": {"type": "object", "properties": {"at": {"type": "array", "maxItems": 2}}, "additionalProperties": false},
    }})
}

fn expected() -> [(&'static str, Value); 2] {
    let weather =
        json!({"city": "P\"a\n</p>", "days": -2, "exact": true, "note": null, "where": {"at": [1, "é"]}});
    [("weather", weather), ("now", json!({}))]
}

impl Sample {
    /// With `spelled`, no tag is a token.
    fn engine(&self, spelled: bool, texts: &[&str]) -> Engine {
        let controls = [&["<|im_end|>"][..], if spelled { &[][..] } else { self.controls }].concat();
        let mut fake = Fake::saying_with(&controls, texts);
        fake.template =
            Some(format!("{{# {} #}}{{{{ tools | tojson }}}}{{{{ messages[0].content }}}}»", self.thought));
        // gpt-oss's files list the token that ends its thinking among those that end a reply.
        if let Some(end) = controls.iter().position(|&control| control == "<|end|>") {
            fake.generation_config = json!({"eos_token_id": crate::fake::EOS as usize + end});
        }
        fake.engine()
    }

    fn request(&self) -> Request {
        let none = json!({"type": "object", "additionalProperties": false});
        let tools = [Tool::new("weather", "", schema()), Tool::new("now", "", none)];
        Request::chat("Hi").tools(tools).dialect(self.dialect).temperature(0.0).max_tokens(400)
    }
}

pub fn calls(choice: &Choice) -> Vec<(&str, Value)> {
    choice
        .tool_calls
        .iter()
        .map(|call| (&*call.name, serde_json::from_str(&call.arguments).unwrap()))
        .collect()
}

#[test]
fn each_dialects_thinking_and_calls_are_read_whether_its_tags_are_tokens_or_spelled() {
    for (sample, spelled) in SAMPLES.iter().flat_map(|sample| [(sample, false), (sample, true)]) {
        let engine = sample.engine(spelled, &[&[sample.thought, sample.calls].concat()]);
        let both = choice(&engine, sample.request());
        let count = if sample.dialect == "harmony" { 1 } else { 2 };
        let written = String::from_iter(both.token_ids.iter().map(|&id| engine.tokenizer().token(id).text));
        assert!(calls(&both).starts_with(&expected()[..count]), "{} {spelled}: {written}", sample.dialect);
        assert_eq!((both.reasoning.as_deref(), &*both.text), (Some("red"), ""), "{}", sample.dialect);
        if !spelled {
            assert_eq!((both.tool_calls.len(), both.finish_reason), (count, FinishReason::ToolCalls));
        }
        assert_eq!(calls(&choice(&engine, sample.request().parallel_tool_calls(false))), expected()[..1]);
    }
}

#[test]
fn in_each_dialect_the_model_may_answer_instead() {
    for sample in SAMPLES {
        for thought in ["", sample.thought] {
            let engine = sample.engine(false, &[&[thought, sample.answer].concat()]);
            for request in [sample.request(), sample.request().choice(["fox", "red"])] {
                let choice = choice(&engine, request);
                let reasoning = (!thought.is_empty()).then_some("red");
                assert_eq!(
                    (choice.reasoning.as_deref(), &*choice.text),
                    (reasoning, "fox"),
                    "{}",
                    sample.dialect
                );
            }
        }
        let engine = sample.engine(false, &[sample.calls]);
        assert_eq!(calls(&choice(&engine, sample.request().choice(["fox"])))[0], expected()[0]);
    }
}

#[test]
fn in_each_dialect_a_number_that_could_go_on_may_end() {
    let mut open = schema();
    open["properties"]["days"] = json!({"type": "number"});
    for sample in SAMPLES {
        let request =
            sample.request().tools([Tool::new("weather", "", open.clone())]).parallel_tool_calls(false);
        assert_eq!(calls(&choice(&sample.engine(false, &[sample.calls]), request)), expected()[..1]);
    }
}

#[test]
fn in_each_dialect_arguments_stream_as_json() {
    for sample in SAMPLES {
        let events =
            sample.engine(false, &[sample.calls]).stream(sample.request().parallel_tool_calls(false));
        let pieces = events.unwrap().flat_map(|event| match event.unwrap() {
            Event::Delta(delta) => delta.tool_calls,
            _ => Vec::new(),
        });
        let pieces: Vec<_> = pieces.map(|piece| piece.arguments).collect();
        assert!(pieces.len() > 10, "{}", sample.dialect);
        assert_eq!(serde_json::from_str::<Value>(&pieces.concat()).unwrap(), expected()[0].1);
    }
}

#[test]
fn in_each_dialect_random_calls_are_valid_in_time_and_clear_of_bans() {
    let validator = jsonschema::validator_for(&schema()).unwrap();
    for (sample, spelled) in SAMPLES.iter().flat_map(|sample| [(sample, false), (sample, true)]) {
        let engine = sample.engine(spelled, &[]);
        let request = sample.request().temperature(1.0).tool_choice(ToolChoice::Named("weather".into()));
        let request = request.reasoning_budget(2).ban(["fox", "paris", "\n\n"]);
        let least =
            (1..200).find(|&budget| engine.prepare(request.clone().max_tokens(budget)).is_ok()).unwrap();
        let mut closed_early = 0;
        for budget in (0..12).map(|step| least + step * step) {
            let choice = choice(&engine, request.clone().seed(budget as u64).max_tokens(budget));
            let [("weather", arguments)] = &calls(&choice)[..] else {
                panic!("{} {choice:?}", sample.dialect)
            };
            assert!(validator.is_valid(arguments) && choice.token_ids.len() <= budget, "{arguments}");
            let text = format!("{arguments} {}", arguments["city"].as_str().unwrap()).to_lowercase();
            assert!(!text.contains("fox") && !text.contains("paris") && !text.contains("\n\n"), "{text}");
            closed_early += usize::from(choice.closed_early);
        }
        assert!(closed_early > 0, "{}", sample.dialect);
    }
}

#[test]
fn in_each_dialect_a_ban_rewinds_an_argument() {
    for sample in SAMPLES {
        let (wanted, second) = (sample.calls.replace("</p>", "Lyon"), sample.calls.replace("</p>", "red"));
        let choice = choice(&sample.engine(false, &[&wanted, &second]), sample.request().ban(["lyon"]));
        assert_eq!(calls(&choice)[0].1["city"], "P\"a\nred", "{}", sample.dialect);
    }
}

#[test]
fn a_value_without_quotes_is_what_its_schema_allows() {
    for (schema, text, value) in [
        (json!({"type": "string"}), "12", json!("12")),
        (json!({"type": "string"}), "None", json!("None")),
        (json!({"type": "string"}), "{\"a\": 1}", json!("{\"a\": 1}")),
        (json!({"type": ["string", "null"]}), "November", json!("November")),
        (json!({"enum": ["trains", 12]}), "trains", json!("trains")),
        (json!({"enum": ["trains", 12]}), "12", json!(12)),
        (json!({}), "[true]", json!([true])),
        (json!({}), "", json!("")),
    ] {
        let call = format!(
            "<tool_call>\n<function=f>\n<parameter=a>\n{text}\n</parameter>\n</function>\n</tool_call>"
        );
        let tool = Tool::new("f", "", json!({"properties": {"a": schema}, "required": ["a"]}));
        let choice = choice(&SAMPLES[0].engine(false, &[&call]), SAMPLES[0].request().tools([tool]));
        assert_eq!(calls(&choice), [("f", json!({"a": value}))]);
    }
}
