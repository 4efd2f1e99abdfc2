//! The fields that change the forward pass, as a request states them.

use std::collections::BTreeMap;
use std::ops::{Bound, RangeBounds};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::value::{FieldKind, FieldValue, Parsed, expected, list, require, shown, take};

/// As `adapter`, it asks for the model's own weights.
pub(crate) const NO_ADAPTER: &str = "none";

/// A place in a layer where activations can be read and edited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Site {
    /// The stream as it leaves the layer.
    #[default]
    Residual,
    /// What attention, or a recurrent mixer in its place, adds to the stream.
    Attention,
    /// What the feed-forward adds to the stream.
    FeedForward,
    /// The attention heads' outputs, before the output projection.
    Head,
}

/// Replaces the activations `x` at one site by `scale · x + add`.
///
/// ```
/// use pellucid::{Edit, Request, Site};
///
/// let head_off = Edit::new(Site::Head, 9).head(6).scale(0.0);
/// let request = Request::raw("When Mary and John went").edits([head_off]);
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Edit {
    pub(crate) site: Site,
    pub(crate) layer: usize,
    pub(crate) head: Option<usize>,
    pub(crate) from: usize,
    pub(crate) to: Option<usize>,
    pub(crate) scale: f32,
    pub(crate) add: Option<Vec<f32>>,
}

impl Edit {
    /// An edit that changes nothing yet, at every position. Layers count from 0.
    pub fn new(site: Site, layer: usize) -> Self {
        Self { site, layer, head: None, from: 0, to: None, scale: 1.0, add: None }
    }

    /// Only this head, at [`Site::Head`]. Without it, the edit is to all heads side by side.
    pub fn head(self, head: usize) -> Self {
        Self { head: Some(head), ..self }
    }

    /// Only these positions, counted from the prompt's first token.
    pub fn positions(self, positions: impl RangeBounds<usize>) -> Self {
        let from = match positions.start_bound() {
            Bound::Included(&from) => from,
            Bound::Excluded(before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let to = match positions.end_bound() {
            Bound::Included(last) => last.checked_add(1),
            Bound::Excluded(&to) => Some(to),
            Bound::Unbounded => None,
        };
        Self { from, to, ..self }
    }

    /// Multiplies the activations. 0 discards them.
    pub fn scale(self, scale: f32) -> Self {
        Self { scale, ..self }
    }

    /// Is added after scaling. It has a number for each of the site's values.
    #[expect(clippy::should_implement_trait, reason = "it is the field's name")]
    pub fn add(self, values: impl Into<Vec<f32>>) -> Self {
        Self { add: Some(values.into()), ..self }
    }

    fn parse(value: Value) -> Parsed<Self> {
        let mut object = Map::parse(value)?;
        let (from, to) = take(&mut object, "positions")?.unwrap_or((0, None));
        let edit = Self {
            site: require(&mut object, "site")?,
            layer: require(&mut object, "layer")?,
            head: take(&mut object, "head")?,
            from,
            to,
            scale: take::<f64>(&mut object, "scale")?.map_or(1.0, |scale| scale as f32),
            add: take(&mut object, "add")?,
        };
        match object.keys().next() {
            Some(key) => Err(format!(
                "has the unknown key {}\n  an edit has site, layer, head, positions, scale and add",
                shown(&json!(key))
            )),
            None => Ok(edit),
        }
    }

    fn to_json(&self) -> Value {
        let positions = (self.from > 0 || self.to.is_some()).then_some((self.from, self.to));
        let members = [
            ("site", json!(self.site)),
            ("layer", json!(self.layer)),
            ("head", json!(self.head)),
            ("positions", json!(positions)),
            ("scale", shortest(self.scale)),
            ("add", self.add.to_json()),
        ];
        members.into_iter().filter(|(_, value)| !value.is_null()).collect()
    }
}

/// 0.1 rather than 0.10000000149, wherever that reads back as the same number.
fn shortest(number: f32) -> Value {
    let short = number.to_string().parse::<f64>().ok().filter(|&short| short as f32 == number);
    json!(short.unwrap_or(number.into()))
}

impl FieldValue for Site {
    const KIND: FieldKind = FieldKind::Keyword(&["residual", "attention", "feed_forward", "head"]);

    fn parse(value: Value) -> Parsed<Self> {
        Self::deserialize(&value)
            .map_err(|_| expected("one of residual, attention, feed_forward, head", &value))
    }

    fn to_json(&self) -> Value {
        json!(self)
    }
}

/// An edit's `positions`.
impl FieldValue for (usize, Option<usize>) {
    const KIND: FieldKind = FieldKind::Json;

    fn parse(value: Value) -> Parsed<Self> {
        match value.as_array().map(Vec::as_slice) {
            Some([from, Value::Null]) => Ok((usize::parse(from.clone())?, None)),
            Some([from, to]) => Ok((usize::parse(from.clone())?, Some(usize::parse(to.clone())?))),
            _ => Err(expected("[from, to], where `to` is left out of the range and may be null", &value)),
        }
    }

    fn to_json(&self) -> Value {
        json!(self)
    }
}

impl FieldValue for Vec<f32> {
    const KIND: FieldKind = FieldKind::Json;

    fn parse(value: Value) -> Parsed<Self> {
        list(value, "a list of numbers", |number| f64::parse(number).map(|number| number as f32))
    }

    fn to_json(&self) -> Value {
        self.iter().copied().map(shortest).collect()
    }
}

impl FieldValue for Vec<Edit> {
    const KIND: FieldKind = FieldKind::Json;

    fn parse(value: Value) -> Parsed<Self> {
        match value {
            one @ Value::Object(_) => Ok(vec![Edit::parse(one)?]),
            other => list(
                other,
                r#"a list such as [{"site": "head", "layer": 9, "head": 6, "scale": 0}]"#,
                Edit::parse,
            ),
        }
    }

    fn to_json(&self) -> Value {
        self.iter().map(Edit::to_json).collect()
    }
}

/// `steer`.
impl FieldValue for BTreeMap<String, f64> {
    const KIND: FieldKind = FieldKind::Json;

    fn parse(value: Value) -> Parsed<Self> {
        let Value::Object(scales) = value else {
            return Err(expected(r#"an object such as {"cheerful": 0.8}"#, &value));
        };
        let read = |(name, scale): (String, Value)| match f64::parse(scale) {
            Ok(scale) => Ok((name, scale)),
            Err(fault) => Err(format!("has a scale for {} that {fault}", shown(&json!(name)))),
        };
        scales.into_iter().map(read).collect()
    }

    fn to_json(&self) -> Value {
        json!(self)
    }
}

pub(super) fn scales(scales: impl IntoIterator<Item = (impl Into<String>, f64)>) -> BTreeMap<String, f64> {
    scales.into_iter().map(|(name, scale)| (name.into(), scale)).collect()
}

/// What one source says of `adapter`, `steer` and `edits`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct EditFields {
    pub adapter: Option<String>,
    pub steer: Option<BTreeMap<String, f64>>,
    pub edits: Option<Vec<Edit>>,
}

impl EditFields {
    /// These, and `usual` where these are silent. One that says "none" is dropped unless it overrides something.
    pub fn or(self, usual: &Self) -> Self {
        fn pick<T: Clone>(own: Option<T>, usual: &Option<T>, is_none: impl Fn(&T) -> bool) -> Option<T> {
            own.filter(|own| usual.is_some() || !is_none(own)).or_else(|| usual.clone())
        }
        Self {
            adapter: pick(self.adapter, &usual.adapter, |name| name == NO_ADAPTER),
            steer: pick(self.steer, &usual.steer, BTreeMap::is_empty),
            edits: pick(self.edits, &usual.edits, Vec::is_empty),
        }
    }

    /// Each field, with the value that turns it off.
    pub fn all_off() -> [(&'static str, Value); 3] {
        [("adapter", json!(NO_ADAPTER)), ("steer", json!({})), ("edits", json!([]))]
    }
}

impl super::Request {
    pub(crate) fn edit_fields(&self) -> EditFields {
        let given = &self.given;
        EditFields {
            adapter: given.adapter.clone().flatten(),
            steer: given.steer.clone().flatten(),
            edits: given.edits.clone().flatten(),
        }
    }
}
