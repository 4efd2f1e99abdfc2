use std::fs;
use std::path::{Path, PathBuf};

use crate::tensor::Weights;
use crate::{Error, Metadata, Result, TensorInfo, folder, gguf, json, safetensors};

/// An open model: a folder as transformers saves it, or a GGUF file. Any thread may read from it.
#[derive(Debug)]
pub struct Checkpoint {
    path: PathBuf,
    gguf: Option<Metadata>,
    weights: Weights,
}

impl Checkpoint {
    /// Reads and checks the headers of a folder, or of a GGUF file and its other parts.
    ///
    /// A folder with one GGUF model and no safetensors stands for that model. A checkpoint with
    /// no weights at all opens; see [`Checkpoint::require_weights`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = locate(path.as_ref())?;
        if !path.is_dir() {
            let (metadata, weights) = gguf::open(&path)?;
            return Ok(Self { path, gguf: Some(metadata), weights });
        }
        let names = folder::file_names(&path)?;
        let weights = match folder::safetensors_entry(&names) {
            Some(safetensors::INDEX) => safetensors::open_sharded(&path)?,
            Some(single) => safetensors::open_single(&path.join(single))?,
            None => match folder::unreadable_weights(&names) {
                Some((problem, remedy)) => return Err(Error::unusable(&path, problem, remedy)),
                None => Weights::default(),
            },
        };
        Ok(Self { path, gguf: None, weights })
    }

    /// Opens the configuration and the tokenizer alone: the weights may be absent or unreadable.
    pub fn open_without_weights(path: impl AsRef<Path>) -> Result<Self> {
        let path = locate(path.as_ref())?;
        let gguf = if path.is_dir() { None } else { Some(gguf::open_metadata(&path)?) };
        Ok(Self { path, gguf, weights: Weights::default() })
    }

    /// Like [`Checkpoint::open_without_weights`], with a GGUF model's tensors listed, though they cannot be read.
    pub fn open_headers(path: impl AsRef<Path>) -> Result<Self> {
        let path = locate(path.as_ref())?;
        if path.is_dir() {
            return Ok(Self { path, gguf: None, weights: Weights::default() });
        }
        let (metadata, tensors) = gguf::open_headers(&path)?;
        let tensors = tensors.into_iter().map(|tensor| (tensor.name.clone(), tensor)).collect();
        Ok(Self { path, gguf: Some(metadata), weights: Weights { files: Vec::new(), tensors } })
    }

    /// Opens a PEFT adapter's folder, or any file of it, or a GGUF file.
    pub fn open_adapter(path: impl AsRef<Path>) -> Result<Self> {
        let mut path = path.as_ref();
        if path.ends_with(folder::ADAPTER_WEIGHTS) || path.ends_with(folder::ADAPTER_CONFIG) {
            path = path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
        }
        if !path.join(folder::ADAPTER_CONFIG).is_file() {
            if path.is_dir() && folder::gguf_models(&folder::file_names(path)?, None).is_empty() {
                let problem = format!("is not an adapter: it has no {}", folder::ADAPTER_CONFIG);
                return Err(Error::unusable(
                    path,
                    problem,
                    "name the folder that PEFT saved, or a GGUF adapter",
                ));
            }
            return Self::open(path);
        }
        let file = path.join(folder::ADAPTER_WEIGHTS);
        if !file.exists() {
            let remedy = "load the adapter with PEFT, and write it out with `save_pretrained`";
            return Err(Error::unusable(path, format!("has no {}", folder::ADAPTER_WEIGHTS), remedy));
        }
        Ok(Self { path: path.to_owned(), gguf: None, weights: safetensors::open_single(&file)? })
    }

    /// The model that an adapter names as its base, if `path` is a folder with a PEFT adapter and no model.
    pub fn base_of_adapter(path: &Path) -> Result<Option<String>> {
        if !path.is_dir() || !folder::is_adapter(&folder::file_names(path)?) {
            return Ok(None);
        }
        let config = json::read(&path.join(folder::ADAPTER_CONFIG))?;
        let Some(base) = config["base_model_name_or_path"].as_str().filter(|base| !base.is_empty()) else {
            let remedy = "name the base model, and give this folder as `--lora`";
            return Err(Error::unusable(path, "is an adapter that names no base model", remedy));
        };
        let beside = path.join(base);
        Ok(Some(if beside.exists() { beside.display().to_string() } else { base.to_owned() }))
    }

    /// A warning if the folder holds a PEFT adapter, which opening the folder does not apply.
    pub fn unused_adapter(&self) -> Option<String> {
        let files = [folder::ADAPTER_CONFIG, "adapter_model.safetensors", "adapter_model.bin"];
        let file = files.into_iter().find(|file| self.file(file).is_some())?;
        Some(format!(
            "{} has an adapter ({file}) beside its weights, which is not part of the model\n  \
             it is applied only if the folder is also given as `--lora`",
            self.path.display()
        ))
    }

    /// The folder, or the (first) GGUF file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The metadata, if this is a GGUF file.
    pub fn gguf(&self) -> Option<&Metadata> {
        self.gguf.as_ref()
    }

    /// A JSON file of the folder; `None` if it is absent, as it always is for GGUF.
    ///
    /// Python's `Infinity`, `-Infinity` and `NaN` come back as strings.
    pub fn json(&self, name: &str) -> Result<Option<serde_json::Value>> {
        self.file(name).map(|path| json::read(&path)).transpose()
    }

    /// A text file of the folder, with no BOM and with LF line ends; `None` if it is absent.
    pub fn text(&self, name: &str) -> Result<Option<String>> {
        self.file(name).map(|path| json::read_text(&path)).transpose()
    }

    /// The path of a file of the folder, if it is there.
    pub fn file(&self, name: &str) -> Option<PathBuf> {
        Some(self.path.join(name)).filter(|path| self.gguf.is_none() && path.exists())
    }

    /// Fails, with the reason, if there are no tensors.
    pub fn require_weights(&self) -> Result<()> {
        if !self.weights.tensors.is_empty() {
            return Ok(());
        }
        let problem = match self.gguf {
            Some(_) => "holds a vocabulary but no weights",
            None => "has no weights: no model.safetensors and no .gguf file",
        };
        Err(Error::unusable(&self.path, problem, "it can tokenize, but to run a model name a complete one"))
    }

    /// The tensor of this name.
    pub fn tensor(&self, name: &str) -> Option<&TensorInfo> {
        self.weights.tensors.get(name)
    }

    /// Every tensor, in order of name.
    pub fn tensors(&self) -> impl ExactSizeIterator<Item = &TensorInfo> + Clone {
        self.weights.tensors.values()
    }

    /// Fills `out` with the stored bytes of one of this checkpoint's tensors, from `byte_offset` on.
    pub fn read(&self, tensor: &TensorInfo, byte_offset: usize, out: &mut [u8]) -> Result<()> {
        // Plain bytes hold parts of formats that safetensors has no name for.
        if tensor.dtype != crate::DType::Other("U8".into()) {
            tensor.format()?;
        }
        if byte_offset.checked_add(out.len()).is_none_or(|end| end > tensor.byte_len) {
            return Err(Error::OutOfBounds {
                tensor: tensor.name.clone(),
                offset: byte_offset,
                len: out.len(),
                byte_len: tensor.byte_len,
            });
        }
        let file = self.weights.files.get(tensor.file).ok_or_else(|| {
            Error::unusable(&self.path, "was opened for its headers alone", "open the whole model")
        })?;
        file.read_at(tensor.offset + byte_offset as u64, out)
    }
}

/// The model's folder, or its first GGUF file.
fn locate(path: &Path) -> Result<PathBuf> {
    let about = fs::metadata(path).map_err(Error::io("open", path))?;
    if !about.is_dir() {
        if !about.is_file() || path.extension().is_some_and(|e| e == "safetensors" || e == "json") {
            return Err(Error::unusable(path, "is not a whole model", "name its folder, or a .gguf file"));
        }
        return gguf::first_part(path);
    }
    let names = folder::file_names(path)?;
    let has = |wanted: &str| names.iter().any(|name| name == wanted);
    if folder::safetensors_entry(&names).is_some() {
        return Ok(path.to_owned());
    }
    match folder::gguf_models(&names, None)[..] {
        [only] => Ok(path.join(only)),
        _ if has("tokenizer.json") => Ok(path.to_owned()),
        [] if has("config.json") || folder::unreadable_weights(&names).is_some() => Ok(path.to_owned()),
        [] => Err(Error::unusable(
            path,
            "holds no model: no config.json, tokenizer.json or .gguf file",
            "name the folder that has those files",
        )),
        ref several => {
            Err(Error::unusable(path, "holds several models", format!("name one: {}", several.join(", "))))
        }
    }
}
