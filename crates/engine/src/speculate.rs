//! The choice of how to draft tokens.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// How the engine guesses tokens ahead without a draft model, to check several in one pass. It changes no result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Speculate {
    /// It does not.
    Off,
    /// Guesses from repeats of the prompt and the reply, and from what a constraint forces.
    #[default]
    Lookup,
}

impl FromStr for Speculate {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "off" => Ok(Self::Off),
            "lookup" => Ok(Self::Lookup),
            _ => Err(Error::invalid(
                "speculate",
                format!("`speculate` is `{name}`, but must be off or lookup"),
            )),
        }
    }
}

impl fmt::Display for Speculate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Off => "off",
            Self::Lookup => "lookup",
        })
    }
}
