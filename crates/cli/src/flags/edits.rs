//! The adapters and control vectors that are loaded beside a model.

use std::collections::BTreeMap;
use std::path::Path;

use pellucid_engine::{EngineOptions, NamedFile};

#[derive(Clone, Debug, Default, clap::Args)]
pub struct LoadedFlags {
    /// A LoRA: a PEFT folder, a GGUF adapter or a hub name; outside serve, a lone one applies to every request
    /// [repeatable]
    #[arg(long, value_name = "[NAME=]PATH", value_parser = named, help_heading = HEADING)]
    #[arg(value_hint = clap::ValueHint::AnyPath)]
    pub lora: Vec<NamedFile>,
    /// A control vector in llama.cpp's GGUF format, for requests to name in `steer` [repeatable]
    #[arg(long, value_name = "[NAME=]FILE", value_parser = named, help_heading = HEADING)]
    #[arg(value_hint = clap::ValueHint::FilePath)]
    pub vector: Vec<NamedFile>,
    /// Add a control vector at a scale, as in cheerful.gguf:0.8; a loaded one goes by its name [repeatable]
    #[arg(long, value_name = "FILE[:SCALE]", value_parser = Steer::parse, help_heading = HEADING)]
    #[arg(value_hint = clap::ValueHint::FilePath)]
    steer: Vec<Steer>,
}

pub const HEADING: &str = "Adapters and edits";

fn named(text: &str) -> Result<NamedFile, &'static str> {
    Some(NamedFile::parse(text)).filter(|file| !file.source.is_empty()).ok_or("it names no file")
}

/// One `--steer`: the scales that it sets, and the file that it may name.
#[derive(Clone, Debug)]
pub struct Steer {
    pub scales: BTreeMap<String, f64>,
    file: Option<NamedFile>,
}

impl Steer {
    fn parse(text: &str) -> Result<Self, String> {
        if text.trim_start().starts_with('{') {
            return Ok(Self {
                scales: serde_json::from_str(text).map_err(|error| error.to_string())?,
                file: None,
            });
        }
        let (source, scale) = match text.rsplit_once(':').filter(|_| !Path::new(text).exists()) {
            None => (text, 1.0),
            Some((source, scale)) => {
                let scale = scale.trim().parse().ok().filter(|scale: &f64| scale.is_finite());
                (source, scale.ok_or("what follows the colon must be a number, as in cheerful.gguf:-0.5")?)
            }
        };
        let file = named(source)?;
        Ok(Self { scales: [(file.name.clone(), scale)].into(), file: Some(file) })
    }
}

impl LoadedFlags {
    pub fn add_to(&self, options: &mut EngineOptions) {
        options.lora.extend_from_slice(&self.lora);
        options.vector.extend_from_slice(&self.vector);
        for Steer { scales, file } in &self.steer {
            options.steer.extend(scales.clone());
            // A bare word is a loaded vector's name, unless a file has it.
            let is_file = |file: &&NamedFile| {
                let is_loaded = self.vector.iter().any(|loaded| loaded.name == file.source);
                !is_loaded && (file.name != file.source || Path::new(&file.source).is_file())
            };
            options.vector.extend(file.iter().filter(is_file).cloned());
        }
    }
}
