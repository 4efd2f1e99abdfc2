//! The rules that each keyword stands for.

use std::collections::HashSet;

use referencing::Draft;
use serde_json::Value;

use super::read::{Read, Reader, Scope};
use super::{ALWAYS, ArrayRule, Keys, Kind, Limit, NEVER, NumberRule, ObjectRule, Rule, RuleId, StringRule};
use crate::schema::formats;

/// The most branches of an `anyOf` whose keys may be mixed in one object.
const MOST_MIXINS: usize = 4;

impl<'a> Reader<'a> {
    pub(super) fn value_keywords(
        &mut self,
        schema: &'a Value,
        scope: &Scope<'a>,
        parts: &mut Vec<RuleId>,
    ) -> Read<()> {
        let mut rules = Vec::new();
        if let Some(types) = schema.get("type") {
            let has = |name: &str| types == name || items(types).iter().any(|listed| listed == name);
            let names = ["null", "boolean", "boolean", "number", "string", "array", "object"];
            let is_allowed = |&(_, name): &(Kind, &str)| has(name) || (name == "number" && has("integer"));
            rules.push(Rule::Type(
                Kind::ALL.into_iter().zip(names).filter(is_allowed).map(|(kind, _)| kind).collect(),
            ));
            rules.extend((has("integer") && !has("number")).then_some(Rule::Number(NumberRule::Integer)));
        }
        if let Some(values) = schema.get("enum") {
            rules.push(self.among(items(values)));
        }
        if let Some(value) = schema.get("const") {
            let rule = self.among([value]);
            rules.push(if scope.draft == Draft::Draft4 { Rule::Advisory(self.add(rule)) } else { rule });
        }
        for (kind, noun) in [(Kind::String, "Length"), (Kind::Array, "Items"), (Kind::Object, "Properties")] {
            let [min, max] = ["min", "max"].map(|end| count(&schema[format!("{end}{noun}")]));
            let limits = min.map(Limit::AtLeast).into_iter().chain(max.map(Limit::AtMost));
            rules.extend(limits.map(|limit| Rule::Size(kind, limit)));
        }
        let lows = bounds(schema, "minimum", "exclusiveMinimum", f64::next_up).map(NumberRule::Minimum);
        let highs = bounds(schema, "maximum", "exclusiveMaximum", f64::next_down).map(NumberRule::Maximum);
        let step = schema["multipleOf"].as_f64().map(NumberRule::MultipleOf);
        rules.extend(lows.chain(highs).chain(step).map(Rule::Number));

        if let Some(source) = schema["pattern"].as_str() {
            rules.push(Rule::String(StringRule::Pattern(self.pattern(source, &schema["pattern"])?)));
        }
        if let Some(source) = schema["format"].as_str().and_then(formats::pattern) {
            let pattern = self.pattern(&source, schema)?;
            rules.push(Rule::Advisory(self.add(Rule::String(StringRule::Pattern(pattern)))));
        }
        parts.extend(rules.into_iter().map(|rule| self.add(rule)));
        Ok(())
    }

    pub(super) fn array_keywords(
        &mut self,
        schema: &'a Value,
        scope: &Scope<'a>,
        parts: &mut Vec<RuleId>,
    ) -> Read<()> {
        let (first, rest) = match &schema["items"] {
            tuple @ Value::Array(_) => (Some(tuple), "additionalItems"),
            _ => (scope.keyword(schema, "prefixItems"), "items"),
        };
        let first = self.subschemas(first.unwrap_or(&Value::Null), scope)?;
        let mut rules: Vec<_> =
            (0..).zip(&first).map(|(at, &item)| ArrayRule::Items(at..at + 1, item)).collect();
        if let Some(rest) = schema.get(rest) {
            rules.push(ArrayRule::Items(first.len()..usize::MAX, self.subschema(rest, scope)?));
        }
        if let Some(item) = self.optional(schema, "contains", scope)? {
            let [min, max] =
                ["minContains", "maxContains"].map(|name| scope.keyword(schema, name).and_then(count));
            rules.push(ArrayRule::Contains(item, Limit::AtLeast(min.unwrap_or(1))));
            rules.extend(max.map(|max| ArrayRule::Contains(item, Limit::AtMost(max))));
        }
        rules.extend((schema["uniqueItems"] == true).then_some(ArrayRule::Unique));
        parts.extend(rules.into_iter().map(|rule| self.add(Rule::Array(rule))));
        Ok(())
    }

    pub(super) fn declaring_keyword(
        &mut self,
        schema: &'a Value,
        keyword: &str,
        scope: &Scope<'a>,
        parts: &mut Vec<RuleId>,
    ) -> Read<()> {
        let value = &schema[keyword];
        match keyword {
            "properties" => {
                parts.push(self.add(Rule::Object(ObjectRule::ListsProperties)));
                let required: HashSet<&str> = names(&schema["required"]).collect();
                for (name, value) in members(value) {
                    let (value, is_required) = (self.subschema(value, scope)?, required.contains(name));
                    parts.push(self.add(Rule::Object(ObjectRule::Member {
                        name,
                        value,
                        is_required,
                        is_listed: true,
                    })));
                }
            }
            "$ref" if value.is_string() => parts.push(self.reference(schema, keyword, scope)?),
            // Where these lead depends on the way that led to them, and is usually where a `$ref` would.
            "$dynamicRef" | "$recursiveRef" if scope.draft.is_known_keyword(keyword) => {
                let target = self.reference(schema, keyword, scope)?;
                parts.extend([self.add(Rule::Advisory(target)), self.add(Rule::Opaque)]);
            }
            "allOf" => parts.extend(self.subschemas(value, scope)?),
            "anyOf" => {
                let rule = self.any_of(schema, scope)?;
                parts.push(self.add(rule));
            }
            "oneOf" => {
                let rule = match distinct_constants(items(value)) {
                    Some(values) if scope.draft != Draft::Draft4 => self.among(values),
                    _ => Rule::One(self.subschemas(value, scope)?),
                };
                parts.push(self.add(rule));
            }
            _ => {}
        }
        Ok(())
    }

    /// Branches that add keys to an object of the schema's own may hold together, and it then has the keys of
    /// each. Branches that stand alone, as the members of a union do, keep their keys apart.
    fn any_of(&mut self, schema: &'a Value, scope: &Scope<'a>) -> Read<Rule<'a>> {
        let mut branches = self.subschemas(&schema["anyOf"], scope)?;
        let adds_keys = |branch: &Value| {
            branch.get("$ref").is_some()
                || members(&branch["properties"]).any(|(name, _)| schema["properties"].get(name).is_none())
        };
        let is_object = ["properties", "unevaluatedProperties"].iter().any(|key| schema.get(key).is_some());
        let mixins = items(&schema["anyOf"]).iter().zip(&branches).filter(|(branch, _)| adds_keys(branch));
        let mixins: Vec<RuleId> = mixins.map(|(_, &rule)| rule).collect();
        if is_object && mixins.len() <= MOST_MIXINS {
            for subset in (0_usize..1 << mixins.len()).filter(|subset| subset.count_ones() > 1) {
                let chosen = (0..mixins.len()).filter(|index| subset >> index & 1 == 1);
                branches.push(self.add(Rule::All(chosen.map(|index| mixins[index]).collect())));
            }
        }
        Ok(Rule::Any(branches))
    }

    pub(super) fn object_keywords(
        &mut self,
        schema: &'a Value,
        scope: &Scope<'a>,
        parts: &mut Vec<RuleId>,
    ) -> Read<()> {
        for name in names(&schema["required"]).filter(|name| schema["properties"].get(name).is_none()) {
            parts.push(self.required(name));
        }
        // Pydantic reads a tagged union by its tag, even where the tag has a default.
        if let Some(tag) = schema["discriminator"]["propertyName"].as_str() {
            let required = self.required(tag);
            parts.push(self.add(Rule::Advisory(required)));
        }
        let mut rules = Vec::new();
        let mut patterns = Vec::new();
        for (source, value) in members(&schema["patternProperties"]) {
            let pattern = self.pattern(source, value)?;
            patterns.push(pattern);
            rules.push(ObjectRule::Values(Keys::Matching(pattern), self.subschema(value, scope)?));
        }
        let are_keys_known = patterns.iter().all(|&pattern| self.rules.patterns[pattern].is_exact);
        if let Some(value) = self.optional(schema, "additionalProperties", scope)? {
            let names = members(&schema["properties"]).map(|(name, _)| name).collect();
            rules.push(ObjectRule::Values(Keys::other(names, patterns), value));
        }
        if !are_keys_known {
            // The grammar cannot tell which of these rules a key falls under, so it follows its best guess.
            let guess = rules.drain(..).map(|rule| self.add(Rule::Object(rule))).collect();
            let guess = self.add(Rule::All(guess));
            parts.extend([self.add(Rule::Advisory(guess)), self.add(Rule::Opaque)]);
        }
        rules.extend(self.optional(schema, "propertyNames", scope)?.map(ObjectRule::Names));
        parts.extend(rules.into_iter().map(|rule| self.add(Rule::Object(rule))));
        Ok(())
    }

    pub(super) fn conditional_keywords(
        &mut self,
        schema: &'a Value,
        scope: &Scope<'a>,
        parts: &mut Vec<RuleId>,
    ) -> Read<()> {
        for keyword in ["dependencies", "dependentRequired", "dependentSchemas"] {
            let given =
                if keyword == "dependencies" { schema.get(keyword) } else { scope.keyword(schema, keyword) };
            let mut rules = Vec::new();
            for (name, dependent) in given.into_iter().flat_map(members) {
                if dependent.is_array() {
                    rules.extend(
                        names(dependent).map(|other| Rule::Object(ObjectRule::Requires(name, other))),
                    );
                } else {
                    let has_key = vec![self.add(Rule::Type(vec![Kind::Object])), self.required(name)];
                    let (condition, then) = (self.add(Rule::All(has_key)), self.subschema(dependent, scope)?);
                    rules.push(Rule::If { condition, then, otherwise: ALWAYS });
                }
            }
            // Later drafts dropped `dependencies`, and some validators have kept it.
            let is_advisory = keyword == "dependencies" && scope.draft > Draft::Draft7;
            for rule in rules {
                let rule = self.add(rule);
                parts.push(if is_advisory { self.add(Rule::Advisory(rule)) } else { rule });
            }
        }
        if (schema.get("then").is_some() || schema.get("else").is_some())
            && let Some(condition) = self.optional(schema, "if", scope)?
        {
            let then = self.optional(schema, "then", scope)?.unwrap_or(ALWAYS);
            let otherwise = self.optional(schema, "else", scope)?.unwrap_or(ALWAYS);
            parts.push(self.add(Rule::If { condition, then, otherwise }));
        }
        if let Some(excluded) = self.optional(schema, "not", scope)? {
            parts.push(self.add(Rule::Not(excluded)));
        }
        Ok(())
    }

    /// The rule for `enum`.
    fn among(&mut self, values: impl IntoIterator<Item = &'a Value>) -> Rule<'a> {
        let (mut kinds, mut strings, mut numbers, mut containers) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for value in values {
            match value {
                Value::Null => kinds.push(Kind::Null),
                Value::Bool(true) => kinds.push(Kind::True),
                Value::Bool(false) => kinds.push(Kind::False),
                Value::Number(number) => numbers.push(number),
                Value::String(string) => strings.push(string.as_str()),
                container => containers.push(self.container(container)),
            }
        }
        strings.sort_unstable();
        kinds.extend((!strings.is_empty()).then_some(Kind::String));
        kinds.extend((!numbers.is_empty()).then_some(Kind::Number));
        let scalars = [
            Rule::Type(kinds),
            Rule::String(StringRule::Among(strings)),
            Rule::Number(NumberRule::Among(numbers)),
        ];
        let scalars = Rule::All(scalars.map(|rule| self.add(rule)).into());
        if containers.is_empty() {
            return scalars;
        }
        containers.push(self.add(scalars));
        Rule::Any(containers)
    }

    /// The rule that only this array or object meets.
    fn container(&mut self, constant: &'a Value) -> RuleId {
        let mut rules = vec![Rule::Type(vec![if constant.is_array() { Kind::Array } else { Kind::Object }])];
        let mut only = |value| {
            let rule = self.among([value]);
            self.add(rule)
        };
        for (at, item) in items(constant).iter().enumerate() {
            rules.push(Rule::Array(ArrayRule::Items(at..at + 1, only(item))));
        }
        for (name, value) in members(constant) {
            rules.push(Rule::Object(ObjectRule::Member {
                name,
                value: only(value),
                is_required: true,
                is_listed: true,
            }));
        }
        let (length, names) = (items(constant).len(), members(constant).map(|(name, _)| name).collect());
        rules.extend(
            [Limit::AtLeast(length), Limit::AtMost(length)].map(|limit| Rule::Size(Kind::Array, limit)),
        );
        rules.push(Rule::Object(ObjectRule::Values(Keys::other(names, Vec::new()), NEVER)));
        let all = rules.into_iter().map(|rule| self.add(rule)).collect();
        self.add(Rule::All(all))
    }

    fn subschemas(&mut self, schemas: &'a Value, scope: &Scope<'a>) -> Read<Vec<RuleId>> {
        items(schemas).iter().map(|schema| self.subschema(schema, scope)).collect()
    }
}

/// The values of branches that are each one constant with its description, if no two can be equal.
fn distinct_constants(branches: &[Value]) -> Option<Vec<&Value>> {
    let mut seen = HashSet::new();
    let constant = |branch| {
        let is_bare =
            members(branch).all(|(keyword, _)| ["const", "title", "description"].contains(&keyword));
        branch.get("const").filter(|value| {
            is_bare && (value.is_string() || value.is_i64()) && seen.insert(value.to_string())
        })
    };
    branches.iter().map(constant).collect()
}

/// The inclusive bounds at one end. An exclusive one is moved `inwards`, to the next double.
fn bounds(
    schema: &Value,
    inclusive: &str,
    exclusive: &str,
    inwards: fn(f64) -> f64,
) -> impl Iterator<Item = f64> {
    let excluded = if schema[exclusive] == true { &schema[inclusive] } else { &schema[exclusive] };
    schema[inclusive].as_f64().into_iter().chain(excluded.as_f64().map(inwards))
}

fn count(value: &Value) -> Option<usize> {
    value.as_f64().map(|count| count as usize)
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn names(value: &Value) -> impl Iterator<Item = &str> {
    items(value).iter().filter_map(Value::as_str)
}

fn members(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), value))
}
