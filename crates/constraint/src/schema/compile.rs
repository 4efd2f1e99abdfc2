//! Chooses a route from a schema to its grammar, and tries the grammar out.

use std::sync::Arc;

use pellucid_problem::excerpt;
use serde_json::{Value, json};

use super::cases::{Solver, Term};
use super::rules::{RuleId, Rules};
use super::{
    Schema, Validator, checks, direct, drafts, emit, for_each_subschema, loose, most_digits, place_of,
    references, required_keys,
};
use crate::ban::{Bans, Scanner};
use crate::limits::{DOCUMENT_DEPTH, ENDING_BYTES};
use crate::parser::{Grammar, Parser};
use crate::vocabulary::Vocabulary;
use crate::{Error, ending};

/// For how many sorts of item under `contains` an example is worked out.
const MOST_SOUGHT_ITEMS: usize = 16;

pub(crate) struct Compiled {
    pub schema: Schema,
    pub parser: Parser,
    /// A short valid document.
    pub shortest: Vec<u8>,
    closes_objects: bool,
}

/// Call it with room on the stack.
pub(crate) fn compile(
    source: &Value,
    extra_keys: bool,
    vocabulary: &Arc<Vocabulary>,
) -> Result<Compiled, Error> {
    let mut source = match source {
        Value::Object(_) => source.clone(),
        Value::Bool(_) => json!({"allOf": [source]}),
        other => {
            let found = excerpt(&other.to_string(), 40);
            return Err(Error::constraint(format!("a schema is a JSON object, but this is {found}")));
        }
    };
    drafts::normalize_draft(&mut source);
    loose::respell(&mut source);
    checks::check(&mut source)?;
    let schema = Schema {
        // Our own reading names the place of a bad reference or pattern, and the library's does not.
        validator: Validator::new(&source)
            .or_else(|error| Rules::read(&Rules::registry(&source)?).and(Err(error)))?,
        needs_validator: false,
        has_unique_items: false,
        required_keys: required_keys(&mut source),
        sought_items: Vec::new(),
        most_digits: most_digits(&mut source),
        no_small_negatives: false,
        warnings: checks::warnings(&mut source),
    };
    let mut may_close = false;
    for_each_subschema(&mut source, &mut |schema| {
        may_close |= schema.contains_key("properties") && !schema.contains_key("additionalProperties");
    });

    let directly = || compile_directly(&source, schema.clone(), vocabulary);
    let by_cases = |extra_keys| compile_by_cases(&source, schema.clone(), extra_keys, vocabulary);
    if extra_keys || !may_close {
        return directly().or_else(|_| by_cases(true));
    }
    match by_cases(false) {
        Ok(compiled) if compiled.closes_objects => Ok(compiled),
        Ok(compiled) => directly().or(Ok(compiled)),
        Err(error) => {
            let mut open = directly().or_else(|_| by_cases(true)).map_err(|_| error)?;
            let warning = "the schema could not be held to its declared keys, so the reply may have others; \
                           state `additionalProperties` to rule them out";
            open.schema.warnings.push(warning.into());
            Ok(open)
        }
    }
}

fn compile_directly(
    source: &Value,
    mut schema: Schema,
    vocabulary: &Arc<Vocabulary>,
) -> Result<Compiled, Error> {
    let mut generated = direct::for_generation(source);
    schema.required_keys = required_keys(&mut generated);
    let (parser, shortest) = try_out(Grammar::Json(generated), &schema, vocabulary)?;
    schema.validator.validate(&shortest)?;
    Ok(Compiled { schema, parser, shortest, closes_objects: false })
}

fn compile_by_cases(
    source: &Value,
    mut schema: Schema,
    extra_keys: bool,
    vocabulary: &Arc<Vocabulary>,
) -> Result<Compiled, Error> {
    let registry = Rules::registry(source)?;
    let rules = Rules::read(&registry)?;
    schema.validator.longest_chain = rules.longest_chain().map_err(|rule| {
        let place = rules.sources.iter().find(|&&(_, id)| id == rule).map_or(source, |&(part, _)| part);
        let text = format!(
            "the schema at `{}` refers to itself with no object or array in between",
            place_of(source, place)
        );
        Error::refusal(text, "take that reference out")
    })?;
    let mut solver = Solver::new(&rules, extra_keys);
    let root = [Term::stated(rules.root)];
    if solver.is_impossible(&root) && !solver.ran_out() {
        return Err(contradiction(source, &mut solver));
    }
    let (grammar, traits) = emit::grammar(&mut solver, &root)?;

    // Inner items were found last, and the outer ones need them.
    for item in traits.sought_items.iter().take(MOST_SOUGHT_ITEMS).rev() {
        let example =
            emit::grammar(&mut solver, item).and_then(|(grammar, _)| try_out(grammar, &schema, vocabulary));
        schema.sought_items.extend(example.ok().map(|(_, shortest)| shortest));
    }
    (schema.needs_validator, schema.has_unique_items) = (traits.needs_validator, traits.has_unique_items);
    let (parser, shortest) = try_out(grammar, &schema, vocabulary)?;
    schema.validator.validate(&shortest).map_err(Error::before_reply)?;
    Ok(Compiled { schema, parser, shortest, closes_objects: traits.closes_objects })
}

/// The grammar's parser, and a short document.
fn try_out(
    grammar: Grammar,
    schema: &Schema,
    vocabulary: &Arc<Vocabulary>,
) -> Result<(Parser, Vec<u8>), Error> {
    let refuse = |reason| Error::refusal(format!("the schema cannot be enforced: {reason}"), "simplify it");
    let mut parser = Parser::new(vocabulary, grammar).map_err(refuse)?;
    parser.mask().map_err(Error::before_reply)?;
    let no_bans = Bans::new(&[], vocabulary.text_tokens.clone())?;
    let found = ending::shortest_document(&mut parser, schema, vocabulary, &no_bans, Scanner::default());
    let shortest = found.map_err(Error::before_reply)?.ok_or_else(|| {
        let limits = format!("{ENDING_BYTES} bytes and {DOCUMENT_DEPTH} levels");
        Error::refusal(
            format!("no document of at most {limits} was found that satisfies the schema"),
            "look for a required property that refers to itself, a large `minItems` or `minLength`, \
             or more unique items than there are values",
        )
    })?;
    Ok((parser, shortest))
}

/// Names the innermost part that is required and that nothing satisfies.
fn contradiction(root: &Value, solver: &mut Solver) -> Error {
    let sources = &solver.rules.sources;
    let rule_of = |part: &Value| -> Option<RuleId> {
        Some(sources.iter().find(|(known, _)| std::ptr::eq(*known, part))?.1)
    };
    let required = |schema: &Value| schema["required"].as_array().cloned().unwrap_or_default();
    let mut culprit = root;
    for _ in 0..DOCUMENT_DEPTH {
        let names = required(culprit);
        let members = names.iter().filter_map(|name| culprit["properties"].get(name.as_str()?));
        let target = culprit["$ref"].as_str().and_then(|reference| references::resolve(root, reference));
        let mut parts = members.chain(target).chain(culprit["allOf"].as_array().into_iter().flatten());
        match parts.find(|part| rule_of(part).is_some_and(|rule| solver.is_impossible(&[Term::stated(rule)])))
        {
            Some(inner) => culprit = inner,
            None => break,
        }
    }
    let place = place_of(root, culprit);

    // Names that differ only in how their accents are encoded look the same, so they are spelled out.
    if let (Value::Object(declared), Value::Bool(false)) =
        (&culprit["properties"], &culprit["additionalProperties"])
        && let Some(name) =
            required(culprit).iter().filter_map(Value::as_str).find(|name| !declared.contains_key(*name))
    {
        let spelled = |name: &str| format!("\"{}\"", name.escape_default());
        let declared: Vec<_> = declared.keys().map(|name| spelled(name)).collect();
        let (name, declared) = (excerpt(&spelled(name), 100), excerpt(&declared.join(", "), 300));
        let text = format!(
            "the schema at `{place}` requires {name}, but allows only its `properties`, which are {declared}"
        );
        return Error::refusal(text, "declare it, or spell both with the same code points");
    }
    let text = format!(
        "no value satisfies the schema at `{place}`, which is {}",
        excerpt(&culprit.to_string(), 200)
    );
    let has_one_of = culprit.get("oneOf").is_some();
    let remedy = if has_one_of {
        "if a value may match several branches, write `anyOf` for `oneOf`"
    } else {
        "relax one of its keywords"
    };
    Error::refusal(text, remedy)
}
