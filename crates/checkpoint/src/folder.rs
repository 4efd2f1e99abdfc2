//! Which of a folder's or a repository's files hold the model. The same rules serve both.

use std::fs;
use std::path::Path;

use crate::gguf::SplitName;
use crate::{Error, Result, safetensors};

/// The file by which PEFT knows an adapter.
pub(crate) const ADAPTER_CONFIG: &str = "adapter_config.json";
pub(crate) const ADAPTER_WEIGHTS: &str = "adapter_model.safetensors";

/// What a folder holds, sorted, without hidden names.
pub(crate) fn entry_names(folder: &Path) -> Result<Vec<String>> {
    let entries = fs::read_dir(folder).map_err(Error::io("list", folder))?.flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    // macOS leaves a `._NAME` beside each file on other file systems.
    let mut names: Vec<String> = names.filter(|name| !name.starts_with('.')).collect();
    names.sort();
    Ok(names)
}

/// The names of the files directly in a folder, sorted. A dangling link is not a file.
pub(crate) fn file_names(folder: &Path) -> Result<Vec<String>> {
    Ok(entry_names(folder)?.into_iter().filter(|name| folder.join(name).is_file()).collect())
}

/// Whether joining `name` to a folder stays inside it, on every platform.
pub(crate) fn is_plain_relative(name: &str) -> bool {
    !name.contains(|c: char| c.is_control() || matches!(c, '\\' | ':'))
        && name.split('/').all(|part| !part.trim_end_matches(['.', ' ']).is_empty())
}

/// The file that leads to the safetensors weights, in transformers' order of preference.
pub(crate) fn safetensors_entry(names: &[String]) -> Option<&'static str> {
    [safetensors::SINGLE, safetensors::INDEX].into_iter().find(|entry| names.iter().any(|name| name == entry))
}

/// Whether `names` are a PEFT adapter's files, with no model beside them.
pub(crate) fn is_adapter(names: &[String]) -> bool {
    let has = |wanted: &str| names.iter().any(|name| name == wanted);
    has(ADAPTER_CONFIG) && has(ADAPTER_WEIGHTS) && safetensors_entry(names).is_none()
}

/// The GGUF models among `names`, each by its first part, that carry the `tag` if there is one.
pub(crate) fn gguf_models<'a>(names: &'a [String], tag: Option<&str>) -> Vec<&'a str> {
    let models = names.iter().map(String::as_str).filter(|name| {
        let lower = name.to_lowercase();
        let is_companion = lower.contains("mmproj") || lower.ends_with("imatrix.gguf");
        lower.ends_with(".gguf")
            && !is_companion
            && SplitName::parse(name).is_none_or(|split| split.part == 1)
    });
    let Some(tag) = tag else { return models.collect() };
    let tagged: Vec<&str> = models.filter(|name| has_tag(name, tag)).collect();
    // `m-Q4_K_M.gguf` wins over `m-UD-Q4_K_M.gguf`, whose own tag is the longer one.
    let words = |name: &str| SplitName::parse(name).map_or(name, |split| split.stem).split('-').count();
    let fewest = tagged.iter().map(|name| words(name)).min();
    tagged.into_iter().filter(|name| Some(words(name)) == fewest).collect()
}

/// A tag is a whole word of the name: `Q4_K` is not in `Q4_K_M`, nor `F16` in `BF16`.
fn has_tag(name: &str, tag: &str) -> bool {
    let (name, tag) = (name.to_lowercase(), tag.to_lowercase());
    name.match_indices(&tag).any(|(at, _)| {
        let (before, after) = (&name[..at], &name[at + tag.len()..]);
        (before.is_empty() || before.ends_with(['-', '.', '_', '/']))
            && (after.is_empty() || after.starts_with(['-', '.']))
    })
}

/// What to say when `names` hold weights, but in a form that we do not read.
pub(crate) fn unreadable_weights(names: &[String]) -> Option<(String, &'static str)> {
    let find = |matches: fn(&str) -> bool| names.iter().find(|name| matches(name));
    if let Some(name) = find(|name| name.starts_with("adapter_model.")) {
        let remedy = "name its base model, and give this as `--lora`";
        return Some((format!("holds an adapter ({name}), not a whole model"), remedy));
    }
    if let Some(name) = find(|name| name.ends_with(".safetensors")) {
        let problem = format!("has {name}, but neither {} nor {}", safetensors::SINGLE, safetensors::INDEX);
        return Some((problem, "use the files that transformers' `save_pretrained` writes"));
    }
    let name = find(|name| {
        let endings = [".bin", ".pt", ".pth", ".ckpt", ".h5", ".msgpack", ".onnx"];
        endings.iter().any(|ending| name.ends_with(ending)) && name != "training_args.bin"
    })?;
    Some((
        format!("has its weights in {name}, and only safetensors and GGUF can be read"),
        "load the model with transformers, and write it out with `save_pretrained`",
    ))
}
