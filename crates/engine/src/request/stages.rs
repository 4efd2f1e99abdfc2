//! The sampler's parameters as request fields. The stages themselves describe them.

use std::collections::BTreeMap;

use pellucid_sampler::{Domain, Parameter, Setting, TokenName, parameters};
use serde_json::Value;

use super::value::{FieldValue, Parsed, biases, texts};
use super::{Field, FieldGroup, FieldKind, Request, SamplerOrder};

pub(super) fn field(&Parameter { name, help, ref domain, .. }: &Parameter) -> Field {
    let kind = match domain {
        Domain::Number { .. } => FieldKind::Number,
        Domain::Integer { .. } => FieldKind::Integer,
        Domain::Texts { .. } | Domain::Order => FieldKind::Texts,
        Domain::Biases { .. } => FieldKind::Json,
    };
    Field { name, kind, group: FieldGroup::Sampling, help }
}

pub(super) fn parse(name: &str, value: Value) -> Parsed<(&'static str, Setting)> {
    let parameter = parameters().iter().find(|parameter| parameter.name == name).ok_or("is not a field")?;
    let setting = match parameter.domain {
        Domain::Number { .. } => Setting::Number(FieldValue::parse(value)?),
        Domain::Integer { .. } => Setting::Integer(FieldValue::parse(value)?),
        Domain::Texts { .. } => Setting::Texts(FieldValue::parse(value)?),
        Domain::Biases { .. } => Setting::Biases(biases(value)?),
        // A string may hold several names between commas, as on a command line.
        Domain::Order => {
            let texts = Vec::<String>::parse(value)?;
            let names = texts.iter().flat_map(|text| text.split(',')).map(|name| name.trim().to_owned());
            Setting::Order(Vec::from_iter(names).into())
        }
    };
    Ok((parameter.name, setting))
}

fn by_id(biases: impl IntoIterator<Item = (u32, f64)>) -> BTreeMap<TokenName, f64> {
    biases.into_iter().map(|(id, bias)| (TokenName::Id(id), bias)).collect()
}

/// Typed shorthands for [`Request::with_json`], which sets any parameter.
macro_rules! setters {
    ($($variant:ident($argument:ty => $convert:path): $($name:ident),*;)*) => {
        impl Request {$($(
            #[doc = concat!("Sets the sampler's `", stringify!($name), "`, which docs/sampling.md explains.")]
            #[must_use]
            pub fn $name(mut self, $name: $argument) -> Self {
                std::sync::Arc::make_mut(&mut self.given).sampler.insert(stringify!($name), Setting::$variant($convert($name)));
                self
            }
        )*)*}
    };
}

setters! {
    Number(f64 => From::from): temperature, top_p, min_p, typical_p, top_n_sigma, xtc_probability, xtc_threshold,
        dry_multiplier, dry_base, repetition_penalty, presence_penalty, frequency_penalty;
    Integer(i64 => From::from): top_k, dry_allowed_length, dry_penalty_last_n;
    Texts(impl IntoIterator<Item: Into<String>> => texts): dry_sequence_breakers;
    Biases(impl IntoIterator<Item = (u32, f64)> => by_id): logit_bias;
    Order(SamplerOrder => From::from): sampler_order;
}
