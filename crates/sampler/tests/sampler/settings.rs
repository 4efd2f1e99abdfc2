//! Ranges, presets and orders.

use pellucid_sampler::{Order, Preset, Setting, Settings};
use serde_json::json;

use crate::support::Case;

#[test]
fn a_value_out_of_range_is_refused_by_name() {
    let refused = json!({
        "temperature": [-0.1, 1e300], "top_k": [-2], "top_p": [-0.1, 1.1], "min_p": [2], "typical_p": [2],
        "top_n_sigma": [-2], "xtc_probability": [2], "xtc_threshold": [-1], "dry_multiplier": [-1],
        "dry_base": [0.5], "dry_allowed_length": [-1], "dry_penalty_last_n": [-2],
        "dry_sequence_breakers": [[""], ["x".repeat(41)], vec!["x"; 65]], "repetition_penalty": [0],
        "presence_penalty": [2.5], "frequency_penalty": [-2.5], "logit_bias": [{"0": 101}, {"2": 1}],
        "sampler_order": ["vllm", ["top_q"], ["top_k", "top_k"], vec!["renormalize"; 1000]],
    });
    for (field, values) in refused.as_object().unwrap() {
        for value in values.as_array().unwrap() {
            let error = Case::new(&[0.0; 2], json!({field: value})).sampler().unwrap_err();
            assert!(error.field == field && error.message.starts_with(&format!("`{field}`")), "{error}");
        }
    }
    let mut settings = Settings::default();
    settings.set("top_p", Setting::Number(f64::NAN));
    assert_eq!(settings.check().unwrap_err().to_string(), "`top_p` is NaN, but must be from 0 to 1");
}

#[test]
fn stages_that_are_off_do_not_run() {
    let off = json!({"top_k": -1, "top_n_sigma": -1, "dry_multiplier": 1, "dry_penalty_last_n": 0, "sampler_order": []});
    assert!(Case::new(&[0.0; 2], off).stage_names().is_empty());
}

#[test]
fn a_list_that_leaves_out_an_active_stage_is_refused() {
    let error = Case::new(&[0.0], json!({"min_p": 0.1, "sampler_order": ["top_p"]})).sampler().unwrap_err();
    assert!(error.message.starts_with("`sampler_order` leaves out \"min_p\""), "{error}");
}

#[test]
fn named_orders_line_the_stages_up_as_documented() {
    let names = |order| {
        let all = json!({
            "logit_bias": {"0": 1}, "presence_penalty": 1, "dry_multiplier": 1, "temperature": 2, "top_n_sigma": 1,
            "top_k": 1, "top_p": 0.5, "min_p": 0.5, "typical_p": 0.5, "xtc_probability": 1, "sampler_order": order,
        });
        Case::new(&[0.0], all).stage_names().join(" ")
    };
    assert_eq!(
        names("default"),
        "logit_bias penalties dry temperature top_n_sigma top_k top_p min_p typical_p xtc"
    );
    assert_eq!(names("transformers"), names("default"));
    assert_eq!(
        names("llama.cpp"),
        "logit_bias penalties dry top_n_sigma top_k typical_p top_p min_p xtc temperature"
    );
}

#[test]
fn an_order_is_a_name_or_a_list() {
    let list = Order::List(vec!["top_k".into(), "top_p".into()]);
    for (order, value) in [(Order::LlamaCpp, json!("llama.cpp")), (list.clone(), json!(["top_k", "top_p"]))] {
        assert_eq!(serde_json::to_value(&order).unwrap(), value);
        assert_eq!(serde_json::from_value::<Order>(value).unwrap(), order);
    }
    assert_eq!("top_k, top_p".parse(), Ok(list));
    assert_eq!(Order::from(vec!["transformers".to_owned()]), Order::Transformers);
}

#[test]
fn a_preset_sets_only_its_own_fields() {
    let under = |name: &str| {
        let mut settings = crate::json::settings_of(&json!({"top_k": 20, "repetition_penalty": 1.1}));
        name.parse::<Preset>().unwrap().apply(&mut settings);
        let number = |name| *settings.number(name);
        (number("temperature"), number("top_p"), *settings.integer("top_k"), number("repetition_penalty"))
    };
    let expected = [(0.0, 1.0, 20, 1.0), (0.2, 0.95, 20, 1.1), (0.7, 0.95, 20, 1.1), (1.1, 0.95, 20, 1.1)];
    assert_eq!(["extract", "code", "chat", "creative"].map(under), expected);
    assert_eq!("hot".parse::<Preset>().unwrap_err().field, "preset");
}
