//! Jinja as transformers sets it up, with limits on work and output.
//!
//! One known difference: outside `tojson`, a float that Python prints with an exponent (`1e-05`) is
//! spelled another way.

use std::io::{self, Write};

use minijinja::syntax::{SyntaxConfig, SyntaxConfigBuilder};
use minijinja::value::{Serde, ValueKind};
use minijinja::{Environment, ErrorKind};
use serde_json::{Map, Value};

use super::tojson;
use crate::{Error, Result};

/// The most that a template may write: far more text than any context holds.
pub(super) const MAX_OUTPUT: usize = 64 << 20;
/// A rendering's allowance of fuel, of which a step or 64 new bytes cost about one unit.
const BASE_FUEL: u64 = 2_000_000;
const FUEL_PER_INPUT_BYTE: u64 = 8;

/// One compiled template.
#[derive(Debug)]
pub(super) struct Jinja {
    /// What errors call it.
    name: &'static str,
    environment: Environment<'static>,
}

/// The message of a `raise_exception`.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Raised(String);

impl Jinja {
    /// `masked` says that it will be given masked text, which `tojson` has to know.
    pub fn compile(
        name: &'static str,
        source: String,
        masked: bool,
        configure: impl FnOnce(&mut Environment, &mut SyntaxConfigBuilder),
    ) -> Result<Self> {
        let mut environment = Environment::new();
        environment.set_debug(true);
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_filter("tojson", tojson::filter(masked));
        environment.add_function("raise_exception", raise_exception);
        environment.add_function("strftime_now", strftime_now);
        environment
            .add_test("iterable", |value: &minijinja::Value| !value.is_none() && value.try_iter().is_ok());
        environment.add_test("sequence", |value: &minijinja::Value| {
            matches!(value.kind(), ValueKind::Undefined | ValueKind::String | ValueKind::Seq | ValueKind::Map)
        });
        let mut syntax = SyntaxConfig::builder();
        configure(&mut environment, &mut syntax);
        let invalid = |error: minijinja::Error| Error::Syntax(error.to_string());
        environment.set_syntax(syntax.build().map_err(invalid)?);
        environment.add_template_owned(name, source).map_err(invalid)?;
        Ok(Self { name, environment })
    }

    pub fn render(&self, variables: &Map<String, Value>) -> Result<String> {
        let mut environment = self.environment.clone();
        environment.set_fuel(Some(BASE_FUEL + FUEL_PER_INPUT_BYTE * size_of_fields(variables)));
        let mut output = BoundedText(Vec::new());
        environment
            .get_template(self.name)
            .and_then(|template| template.render_captured_to(Serde(variables), &mut output).map(drop))
            .map_err(|error| self.explain(&error))?;
        Ok(String::from_utf8_lossy(&output.0).into_owned())
    }

    fn explain(&self, error: &minijinja::Error) -> Error {
        let mut causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
        let name = self.name;
        Error::Render(match (causes.find_map(|cause| cause.downcast_ref::<Raised>()), error.kind()) {
            (Some(raised), _) => format!("the {name} refuses this input: {raised}"),
            (_, ErrorKind::OutOfFuel) => {
                format!("the {name} does too much work for an input of this size, and was stopped")
            }
            (_, ErrorKind::WriteFailure) => format!("the {name} writes more than {} MiB", MAX_OUTPUT >> 20),
            _ => {
                let code = error.range().and_then(|range| error.template_source()?.get(range));
                let code = code.map(|code| format!(", at `{}`", code.chars().take(80).collect::<String>()));
                format!("the {name} failed: {error}{}", code.unwrap_or_default())
            }
        })
    }
}

struct BoundedText(Vec<u8>);

impl Write for BoundedText {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_OUTPUT {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Roughly how many bytes `fields` take.
fn size_of_fields(fields: &Map<String, Value>) -> u64 {
    fn size(value: &Value) -> u64 {
        16 + match value {
            Value::String(text) => text.len() as u64,
            Value::Array(items) => items.iter().map(size).sum(),
            Value::Object(fields) => size_of_fields(fields),
            _ => 0,
        }
    }
    fields.iter().map(|(key, value)| key.len() as u64 + size(value)).sum()
}

fn raise_exception(message: String) -> std::result::Result<String, minijinja::Error> {
    Err(minijinja::Error::from(ErrorKind::InvalidOperation).with_source(Raised(message)))
}

fn strftime_now(format: &str) -> std::result::Result<String, minijinja::Error> {
    jiff::fmt::strtime::format(format, &jiff::Zoned::now())
        .map_err(|error| minijinja::Error::new(ErrorKind::InvalidOperation, error.to_string()))
}
