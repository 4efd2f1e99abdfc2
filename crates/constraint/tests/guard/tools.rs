//! A tool's schema, as far as it can be enforced.

use std::sync::Arc;

use pellucid_constraint::{Error, Tool, ToolSchema};
use serde_json::{Value, json};

use crate::harness::BYTES;
use crate::keywords::check_documents;

fn read(parameters: &Value, strict: bool) -> Result<Arc<ToolSchema>, Error> {
    BYTES.compiler.tool_schema(&Tool { name: "find".into(), parameters: parameters.clone() }, strict)
}

#[test]
fn a_loose_tool_loses_only_the_part_that_is_wrong_and_a_strict_one_is_refused() {
    for (loose, place, admitted, refused) in [
        (json!({"type": "str"}), "#/properties/v", json!("a"), Some(json!(1))),
        (json!({"type": ["List[int]", "None"]}), "#/properties/v", json!([1]), Some(json!(1))),
        (json!("INTEGER"), "#/properties/v", json!(1), Some(json!("a"))),
        (json!({"type": "any"}), "#/properties/v", json!(1), None),
        (json!({"$ref": "#/$defs/Gone"}), "#/properties/v", json!({"a": 1}), None),
        (json!({"$ref": "https://example.org/v.json"}), "#/properties/v", json!(1), None),
        (json!({"type": "string", "pattern": r"(a)\1"}), "#/properties/v", json!("b"), Some(json!(1))),
        (json!({"type": "string", "maxLength": "9"}), "#/properties/v/maxLength", json!("b"), Some(json!(1))),
    ] {
        let parameters = json!({"properties": {"n": {"maximum": 5}, "v": loose}, "required": ["v"]});
        let tool = read(&parameters, false).unwrap();
        let names_both = |text: &str| text.starts_with("the tool `find`: ") && text.contains(place);
        assert!(matches!(&tool.warnings[..], [warning] if names_both(warning)), "{:?}", tool.warnings);
        let mut invalid = vec![json!({"n": 6, "v": admitted}), json!({})];
        invalid.extend(refused.map(|value| json!({"v": value})));
        check_documents(&tool.schema, &[json!({"n": 5, "v": admitted})], &invalid);

        let refusal = read(&parameters, true).unwrap_err().to_string();
        assert!(names_both(&refusal) && refusal.contains("leave out the tool's `strict`"), "{refusal}");
    }
}

#[test]
fn a_loose_tool_is_never_refused() {
    let deep = (0..200).fold(json!({}), |inner, _| json!({"items": inner}));
    let impossible =
        json!({"properties": {"v": {"type": "integer", "minimum": 2, "maximum": 1}}, "required": ["v"]});
    for parameters in [json!("none"), json!({"type": "string"}), json!({"$ref": "#"}), deep, impossible] {
        let tool = read(&parameters, false).unwrap();
        assert!(tool.warnings[0].contains("`find`"));
        check_documents(&tool.schema, &[json!({"v": 1})], &[json!(1)]);
        assert!(read(&parameters, true).is_err());
    }
}

#[test]
fn a_sound_tool_has_no_warning() {
    for parameters in
        [Value::Null, json!({}), json!({"properties": {"v": {"required": true, "uniqueItems": true}}})]
    {
        assert!(read(&parameters, true).unwrap().warnings.is_empty());
    }
}

#[test]
fn descriptions_do_not_count_towards_the_limit_on_size() {
    let described =
        json!({"properties": {"description": {"type": "null", "description": "a".repeat(2 << 20)}}});
    let tool = read(&described, true).unwrap();
    check_documents(&tool.schema, &[json!({"description": null})], &[json!({"description": 1})]);
}
