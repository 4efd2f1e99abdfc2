//! A checkpoint's text files, and JSON as Python writes it.

use std::path::Path;

use pellucid_input::json::replace_non_finite;
use serde_json::Value;

use crate::tensor::refuse_stand_in;
use crate::{Error, Result};

pub(crate) fn read_text(path: &Path) -> Result<String> {
    let text = pellucid_input::text::read_unicode_file(path)?;
    refuse_stand_in(path, text.as_bytes())?;
    Ok(text)
}

pub(crate) fn read(path: &Path) -> Result<Value> {
    let text = read_text(path)?;
    // As strings they harm no other key, and a reader that wants a number there can say what it found.
    let quoted = || replace_non_finite(&text, |word| format!("\"{word}\""));
    serde_json::from_str(&text).or_else(|_| serde_json::from_str(&quoted())).map_err(|cause| {
        Error::unusable(path, format!("is not valid JSON: {cause}"), "fix it, or download it again")
    })
}
