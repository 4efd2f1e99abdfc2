//! Which of a repository's files a model needs.

use std::path::{Path, PathBuf};

use super::cache::{Repository, files_under};
use super::{HubName, Want, unavailable};
use crate::gguf::SplitName;
use crate::safetensors::{INDEX, Index};
use crate::{Error, Result, folder};

const CONFIG: &str = "config.json";
const TOKENIZER: &str = "tokenizer.json";
const MODEL_SETTINGS: [&str; 2] = [CONFIG, "generation_config.json"];
const TOKENIZER_FILES: [&str; 4] =
    [TOKENIZER, "tokenizer_config.json", "chat_template.jinja", "additional_chat_templates/tool_use.jinja"];
/// How sentence-transformers makes one vector of a text.
const SENTENCE_FILES: [&str; 4] = [
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "1_Pooling/config.json",
];
/// Fetched with the rest, but Python may leave them out, and the cache is whole without them.
const OPTIONAL: [&str; 2] = ["special_tokens_map.json", folder::ADAPTER_CONFIG];

pub(super) struct Plan {
    snapshot: PathBuf,
    /// Small files first, so that a refusal comes before the weights do.
    files: Vec<String>,
    form: Form,
}

enum Form {
    Folder,
    Gguf,
    /// The header of each GGUF file is enough. They are kept at these paths.
    GgufHeaders(Vec<PathBuf>),
}

impl Plan {
    /// Chooses among `names`, the repository's files at a commit.
    pub fn new(
        repository: &Repository,
        commit: &str,
        names: &[String],
        name: &HubName,
        want: Want,
    ) -> Result<Self> {
        let snapshot = repository.snapshot(commit);
        let weights = folder::safetensors_entry(names);
        if name.tag.is_none() && folder::is_adapter(names) {
            // An adapter is small, and its files say that it is one.
            let files =
                [folder::ADAPTER_CONFIG, folder::ADAPTER_WEIGHTS, "chat_template.jinja"].map(String::from);
            let files = files.into_iter().filter(|file| names.contains(file)).collect();
            return Ok(Self { snapshot, files, form: Form::Folder });
        }
        if name.tag.is_some() || (weights.is_none() && !folder::gguf_models(names, None).is_empty()) {
            let first = pick_gguf(&name.repository, names, name.tag.as_deref())?;
            let files = if want == Want::Tokenizer { vec![first] } else { SplitName::parts_of(&first) };
            let form = match want {
                Want::Everything => Form::Gguf,
                _ => {
                    Form::GgufHeaders(files.iter().map(|file| repository.gguf_header(commit, file)).collect())
                }
            };
            return Ok(Self { snapshot, files, form });
        }

        let small = MODEL_SETTINGS.iter().chain(&TOKENIZER_FILES).chain(&SENTENCE_FILES).chain(&OPTIONAL);
        let small = small.map(|&file| file.to_owned());
        let mut files: Vec<String> = small.filter(|file| names.contains(file)).collect();
        let refuse = |(problem, remedy)| Error::unusable(Path::new(&name.repository), problem, remedy);
        let not_a_model = |lacks| (format!("has no {lacks}, and no .gguf file"), "name a language model");
        if !files.iter().any(|file| file == CONFIG || file == TOKENIZER) {
            return Err(refuse(folder::unreadable_weights(names).unwrap_or(not_a_model(CONFIG))));
        }
        if want == Want::Everything {
            let why =
                || refuse(folder::unreadable_weights(names).unwrap_or(not_a_model("model.safetensors")));
            files.push(weights.ok_or_else(why)?.into());
        }
        Ok(Self { snapshot, files, form: Form::Folder })
    }

    /// The plan as far as the disk can tell. Without a listing, the files there stand in for one.
    pub fn from_cache(repository: &Repository, commit: &str, name: &HubName, want: Want) -> Option<Self> {
        let names = repository.listing(commit).map(|listing| listing.names()).unwrap_or_else(|| {
            let mut names = files_under(&repository.snapshot(commit));
            names.extend([CONFIG.into(), TOKENIZER.into()]);
            names
        });
        let mut plan = Self::new(repository, commit, &names, name, want).ok()?;
        plan.files.extend(plan.shards().unwrap_or_default());
        Some(plan)
    }

    /// The files that are known without reading any.
    pub fn files(&self) -> &[String] {
        &self.files
    }

    /// The further files that the index lists, once it has been fetched.
    pub fn shards(&self) -> Result<Vec<String>> {
        if !self.files.iter().any(|file| file == INDEX) {
            return Ok(Vec::new());
        }
        Ok(Index::read(&self.snapshot.join(INDEX))?.shards().into_iter().map(Into::into).collect())
    }

    /// The files that must still be fetched before the model can be opened.
    pub fn missing(&self) -> Vec<&str> {
        let has_header =
            |index: usize| matches!(&self.form, Form::GgufHeaders(paths) if paths[index].is_file());
        let is_here = |index, file: &str| has_header(index) || self.snapshot.join(file).is_file();
        let files = self.files.iter().map(String::as_str).enumerate();
        let lacking = files.filter(|&(index, file)| !OPTIONAL.contains(&file) && !is_here(index, file));
        lacking.map(|(_, file)| file).collect()
    }

    pub fn can_tokenize(&self) -> bool {
        self.missing().iter().all(|file| MODEL_SETTINGS.contains(file) || SENTENCE_FILES.contains(file))
            && self.snapshot.join(TOKENIZER).is_file()
    }

    pub fn is_headers_only(&self) -> bool {
        matches!(self.form, Form::GgufHeaders(_))
    }

    /// What to hand to `Checkpoint`.
    pub fn entry(&self) -> PathBuf {
        match &self.form {
            Form::Folder => self.snapshot.clone(),
            Form::GgufHeaders(paths) if paths[0].is_file() => paths[0].clone(),
            _ => self.snapshot.join(&self.files[0]),
        }
    }
}

/// The one GGUF model among the `names` in `place` that the tag, or its absence, leaves.
pub(super) fn pick_gguf(place: &str, names: &[String], tag: Option<&str>) -> Result<String> {
    let (all, matching) = (folder::gguf_models(names, None), folder::gguf_models(names, tag));
    let (problem, choices) = match (&matching[..], tag) {
        ([only], _) => return Ok((*only).into()),
        _ if all.is_empty() => {
            return Err(unavailable(
                format!("{place} has no GGUF file"),
                "leave out the colon and what follows it",
            ));
        }
        ([], Some(tag)) => (format!("{place} has no GGUF file for {tag:?}"), all),
        _ => (format!("{place} has several GGUF files"), matching),
    };
    let tags: Vec<String> = choices.iter().map(|file| format!(":{}", tag_of(file, names))).collect();
    Err(unavailable(problem, format!("end the name with one of {}", tags.join(" "))))
}

/// The shortest ending of a file's name that picks it among `names`, such as `Q4_K_M`.
pub(super) fn tag_of<'a>(file: &'a str, names: &[String]) -> &'a str {
    let stem = SplitName::parse(file).map_or(file.trim_end_matches(".gguf"), |split| split.stem);
    let mut endings = stem.rmatch_indices(['-', '.', '/']).map(|(at, _)| &stem[at + 1..]).chain([stem]);
    endings.find(|ending| folder::gguf_models(names, Some(ending)) == [file]).unwrap_or(file)
}
