//! Reads each subschema once, following its references.

use std::collections::HashMap;

use pellucid_problem::excerpt;
use referencing::{Draft, Registry, Resolver};
use serde_json::Value;

use super::{ALWAYS, NEVER, ObjectRule, PatternId, Rule, RuleId, Rules};
use crate::schema::pattern::{self, Pattern};
use crate::schema::place_of;
use crate::{Error, limits};

pub(super) type Read<T> = Result<T, Error>;

impl<'a> Rules<'a> {
    /// The registry in which `root`'s references are looked up. It fetches nothing.
    pub fn registry(root: &'a Value) -> Read<Registry<'a>> {
        let registry = Registry::new().draft(Draft::default().detect(root)).add(BASE, root);
        registry.and_then(|registry| registry.prepare()).map_err(unresolved)
    }

    pub fn read(registry: &'a Registry<'a>) -> Read<Self> {
        let resolver = registry.resolver(referencing::uri::from_str(BASE).map_err(unresolved)?);
        let (root, resolver, draft) = resolver.lookup("#").map_err(unresolved)?.into_inner();
        let rules = vec![Rule::All(Vec::new()), Rule::Any(Vec::new())];
        let mut reader = Reader {
            rules: Self { rules, patterns: Vec::new(), root: ALWAYS, sources: Vec::new() },
            root,
            known_schemas: HashMap::new(),
            known_patterns: HashMap::new(),
            shorthands: 0,
        };
        reader.rules.root = reader.schema(root, &Scope { resolver, draft })?;
        Ok(reader.rules)
    }
}

const BASE: &str = "json-schema:///";

fn unresolved(error: referencing::Error) -> Error {
    let text = format!("a reference in the schema cannot be followed: {}", excerpt(&error.to_string(), 300));
    Error::refusal(text, "put what it refers to under `$defs`")
}

pub(super) struct Reader<'a> {
    pub rules: Rules<'a>,
    root: &'a Value,
    known_schemas: HashMap<*const Value, RuleId>,
    known_patterns: HashMap<String, PatternId>,
    shorthands: usize,
}

pub(super) struct Scope<'a> {
    resolver: Resolver<'a>,
    pub draft: Draft,
}

impl Scope<'_> {
    /// A keyword of `schema`, unless it is newer than the draft.
    pub fn keyword<'a>(&self, schema: &'a Value, name: &str) -> Option<&'a Value> {
        schema.get(name).filter(|_| self.draft.is_known_keyword(name))
    }
}

impl<'a> Reader<'a> {
    pub fn subschema(&mut self, schema: &'a Value, outer: &Scope<'a>) -> Read<RuleId> {
        let draft = outer.draft.detect(schema);
        let resolver =
            outer.resolver.in_subresource(draft.create_resource_ref(schema)).map_err(unresolved)?;
        self.schema(schema, &Scope { resolver, draft })
    }

    pub fn optional(&mut self, schema: &'a Value, keyword: &str, scope: &Scope<'a>) -> Read<Option<RuleId>> {
        scope.keyword(schema, keyword).map(|inner| self.subschema(inner, scope)).transpose()
    }

    fn schema(&mut self, schema: &'a Value, scope: &Scope<'a>) -> Read<RuleId> {
        let Value::Object(keywords) = schema else {
            return Ok(if *schema == false { NEVER } else { ALWAYS });
        };
        if let Some(&known) = self.known_schemas.get(&std::ptr::from_ref(schema)) {
            return Ok(known);
        }
        let id = self.add(Rule::Opaque);
        self.known_schemas.insert(schema, id);
        self.rules.sources.push((schema, id));

        let mut parts = Vec::new();
        self.value_keywords(schema, scope, &mut parts)?;
        self.array_keywords(schema, scope, &mut parts)?;
        // These may declare keys, which are generated in the order in which they are written.
        for keyword in keywords.keys() {
            self.declaring_keyword(schema, keyword, scope, &mut parts)?;
        }
        self.object_keywords(schema, scope, &mut parts)?;
        self.conditional_keywords(schema, scope, &mut parts)?;

        // Up to draft 7 a validator ignores whatever stands beside a `$ref`.
        if schema["$ref"].is_string() && scope.draft <= Draft::Draft7 {
            let target = self.reference(schema, "$ref", scope)?;
            for part in parts.iter_mut().filter(|part| **part != target) {
                *part = self.add(Rule::Advisory(*part));
            }
        }
        let keys = self.optional(schema, "unevaluatedProperties", scope)?;
        let mut items = self.optional(schema, "unevaluatedItems", scope)?;
        // From 2020-12 on, the items that `contains` matches have been evaluated.
        if let (Some(rest), Some(contained)) = (items, self.optional(schema, "contains", scope)?)
            && scope.draft > Draft::Draft201909
        {
            items = Some(self.add(Rule::Any(vec![contained, rest])));
        }
        self.rules.rules[id] = match keys.or(items) {
            Some(_) => Rule::Unevaluated { schema: self.add(Rule::All(parts)), keys, items },
            None => Rule::All(parts),
        };
        Ok(id)
    }

    pub fn reference(&mut self, schema: &'a Value, keyword: &str, scope: &Scope<'a>) -> Read<RuleId> {
        let reference = schema[keyword].as_str().unwrap_or_default();
        let Ok(found) = scope.resolver.lookup(reference) else {
            let (place, reference) = (place_of(self.root, schema), excerpt(reference, 200));
            let text =
                format!("the `{keyword}` at `{place}` points to `{reference}`, which is not in the schema");
            return Err(Error::refusal(text, "define it there, or take the reference out"));
        };
        let (target, resolver, draft) = found.into_inner();
        self.schema(target, &Scope { resolver, draft })
    }

    pub fn pattern(&mut self, source: &str, at: &Value) -> Read<PatternId> {
        if let Some(&known) = self.known_patterns.get(source) {
            return Ok(known);
        }
        self.shorthands += pattern::shorthands(source);
        let is_within_limit = self.shorthands <= limits::PATTERN_SHORTHANDS;
        let pattern =
            if is_within_limit { Pattern::new(source) } else { Err(pattern::too_many_shorthands()) };
        let pattern = pattern.map_err(|fault| {
            let text = format!("the pattern at `{}` {fault}", place_of(self.root, at));
            Error::refusal(text, "write it without that, or take it out and check it on the reply")
        })?;
        self.known_patterns.insert(source.to_owned(), self.rules.patterns.len());
        self.rules.patterns.push(pattern);
        Ok(self.rules.patterns.len() - 1)
    }

    pub fn required(&mut self, name: &'a str) -> RuleId {
        self.add(Rule::Object(ObjectRule::Member {
            name,
            value: ALWAYS,
            is_required: true,
            is_listed: false,
        }))
    }

    pub fn add(&mut self, rule: Rule<'a>) -> RuleId {
        self.rules.rules.push(rule);
        self.rules.rules.len() - 1
    }
}
