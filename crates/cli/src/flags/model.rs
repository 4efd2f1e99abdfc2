//! Which model to load, and how.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches, Command};
use pellucid_engine::{Engine, EngineBuilder, EngineOptions, LoadGroup, LoadOption, NamedFile, Sharing};
use pellucid_store::{Model, Run};

use super::edits::LoadedFlags;
use super::{count, flag_name};
use crate::outcome::bad_input;
use crate::terminal::{download_progress, warn};

pub const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";

/// A builder that shows its downloads and its warnings.
pub fn builder(name: &str) -> EngineBuilder {
    reporting(Engine::builder(name))
}

fn reporting(builder: EngineBuilder) -> EngineBuilder {
    builder.progress(download_progress()).on_warning(|warning| warn(warning))
}

/// Refuses a model that cannot hold a conversation, on behalf of the flag or command that needs one.
pub fn require_chat_template(engine: &Engine, needed_by: &str) -> anyhow::Result<()> {
    if engine.tokenizer().has_chat_template() {
        return Ok(());
    }
    let way_out =
        "choose an instruction-tuned model, or let this one continue plain text with `pellucid run`";
    Err(bad_input(format!("{needed_by} needs a chat template, but {} has none\n  {way_out}", engine.name())))
}

#[derive(Clone, Debug, clap::Args)]
pub struct ModelName {
    /// A hub name (owner/name, owner/name@revision, owner/name:Q4_K_M) or URL, a folder or a .gguf file
    #[arg(short, long, env = "PELLUCID_MODEL", hide_env_values = true, default_value = DEFAULT_MODEL)]
    #[arg(value_hint = clap::ValueHint::AnyPath, help_heading = "Model")]
    model: String,
}

impl ModelName {
    pub fn as_str(&self) -> &str {
        or_default_model(&self.model)
    }
}

/// `PELLUCID_MODEL=` unsets the variable, as it does for other tools.
pub fn or_default_model(name: &str) -> &str {
    let unset = name.is_empty() && std::env::var_os("PELLUCID_MODEL").is_some_and(|value| value.is_empty());
    if unset { DEFAULT_MODEL } else { name }
}

#[derive(Clone, Debug, clap::Args)]
pub struct ModelFlags {
    #[command(flatten)]
    name: ModelName,
    #[command(flatten)]
    load: LoadFlags,
    #[command(flatten)]
    loaded: LoadedFlags,
    #[arg(skip)]
    sharing: Sharing,
}

/// A flag for each load option. Only `serve` has those of capacity, with defaults of its own.
#[derive(Clone, Debug)]
struct LoadFlags<const FOR_ENCODERS: bool = false>(EngineOptions);

impl<const FOR_ENCODERS: bool> LoadFlags<FOR_ENCODERS> {
    fn listed() -> impl Iterator<Item = (&'static LoadOption, &'static str)> {
        EngineOptions::ALL.iter().filter_map(|option| match option.group {
            _ if FOR_ENCODERS && !["threads", "isa"].contains(&option.name) => None,
            LoadGroup::Model => Some((option, "Model")),
            LoadGroup::Speed => Some((option, "Speed (none of these changes a result)")),
            LoadGroup::Capacity => None,
        })
    }
}

impl<const FOR_ENCODERS: bool> clap::Args for LoadFlags<FOR_ENCODERS> {
    fn augment_args(command: Command) -> Command {
        command.args(Self::listed().map(|(option, heading)| {
            let flag = Arg::new(option.name).long(flag_name(option.name)).value_name(option.placeholder);
            let help = format!("{} [default: {}]", option.help.trim_end_matches('.'), option.default);
            let flag = flag.help(help).help_heading(heading);
            match option.words {
                [] if option.placeholder == "FILE" => flag.value_hint(clap::ValueHint::FilePath),
                [] if option.placeholder == "MODEL" => flag.value_hint(clap::ValueHint::AnyPath),
                [] => flag
                    .value_parser(count.map(|count: usize| count.to_string()))
                    .allow_negative_numbers(true),
                words => flag.value_parser(PossibleValuesParser::new(words)).ignore_case(true),
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const FOR_ENCODERS: bool> clap::FromArgMatches for LoadFlags<FOR_ENCODERS> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self(EngineOptions::default());
        flags.update_from_arg_matches(matches).map(|()| flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for (option, _) in Self::listed() {
            if let Some(text) = matches.get_one::<String>(option.name) {
                let refusal = |error| clap::Error::raw(clap::error::ErrorKind::InvalidValue, error);
                self.0.set(option.name, text).map_err(refusal)?;
            }
        }
        Ok(())
    }
}

impl ModelFlags {
    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    /// For a command with options of its own to add.
    pub fn builder(&self) -> EngineBuilder {
        self.sharing.apply(reporting(self.options().builder(self.name())))
    }

    /// For the encoders that run beside this model, on its threads.
    pub fn compute(&self) -> ComputeFlags {
        let EngineOptions { threads, isa, .. } = self.load.0;
        let load = LoadFlags(EngineOptions { threads, isa, ..EngineOptions::default() });
        ComputeFlags { load, sharing: self.sharing.clone() }
    }

    /// These flags, for one of several models.
    pub fn with_sharing(self, sharing: &Sharing) -> Self {
        Self { sharing: sharing.clone(), ..self }
    }

    /// These flags, without the files that were made for one model: its template, draft model, adapters and vectors.
    pub fn without_files(mut self) -> Self {
        (self.load.0.chat_template, self.load.0.draft, self.loaded) = Default::default();
        self
    }

    fn options(&self) -> EngineOptions {
        let mut options = self.load.0.clone();
        self.loaded.add_to(&mut options);
        options
    }

    /// These flags, where even a lone `--lora` applies only to the requests that name it.
    pub fn with_adapters_by_name(mut self) -> Self {
        self.load.0.lora_by_name = true;
        self
    }

    /// The adapters to load.
    pub fn adapters_mut(&mut self) -> &mut Vec<NamedFile> {
        &mut self.loaded.lora
    }

    /// These flags, without the model's name if that is only the default, so that a stored run's can stand in.
    pub fn unless_default(&self) -> Self {
        let mut flags = self.clone();
        let default = std::env::var("PELLUCID_MODEL").unwrap_or_else(|_| DEFAULT_MODEL.to_owned());
        if flags.name.model == default {
            flags.name.model.clear();
        }
        flags
    }

    /// These flags, with `model` or load options set by name. A `quantize` of `none` is the stored precision.
    pub fn with_options(&self, options: &[(&str, String)]) -> pellucid_engine::Result<Self> {
        let mut flags = self.clone();
        for (name, value) in options {
            match (*name, value.as_str()) {
                ("model", _) => flags.name.model.clone_from(value),
                ("quantize", "none") => flags.load.0.quantize = None,
                _ => flags.load.0.set(name, value)?,
            }
        }
        Ok(flags)
    }

    /// What a store notes, so that the model can be loaded again.
    pub fn to_stored(&self) -> Model {
        let EngineOptions { quantize, kv, lora, vector, .. } = self.options();
        let (quantize, kv) = (quantize.map(|it| it.to_string()), kv.map(|it| it.to_string()));
        let [lora, vector] = [lora, vector].map(|files| files.iter().map(NamedFile::to_string).collect());
        Model { name: self.name().to_owned(), quantize, kv, lora, vector }
    }

    /// These flags, with a stored run's values for those that were not given. An empty name was not.
    pub fn or_stored(&self, run: &Run) -> anyhow::Result<Self> {
        let (Model { name, quantize, kv, lora, vector }, mut flags) = (&run.model, self.clone());
        if flags.name.model.is_empty() {
            flags.name.model.clone_from(name);
        }
        let options = &mut flags.load.0;
        options.quantize = options.quantize.or(quantize.as_deref().map(str::parse).transpose()?);
        options.kv = options.kv.or(kv.as_deref().map(str::parse).transpose()?);
        options.context = options.context.or(run.context());
        for (given, stored) in [(&mut flags.loaded.lora, lora), (&mut flags.loaded.vector, vector)] {
            for file in stored.iter().map(|text| NamedFile::parse(text)) {
                if given.iter().all(|own| own.name != file.name) {
                    given.push(file);
                }
            }
        }
        Ok(flags)
    }

    pub fn load(&self) -> pellucid_engine::Result<Engine> {
        self.builder().load()
    }
}

/// How embedders and rerankers compute. Those of one command share their threads.
#[derive(Clone, Debug, clap::Args)]
pub struct ComputeFlags {
    #[command(flatten)]
    load: LoadFlags<true>,
    #[arg(skip)]
    sharing: Sharing,
}

impl ComputeFlags {
    pub fn builder(&self, name: &str) -> EngineBuilder {
        self.sharing.apply(reporting(self.load.0.clone().builder(name)))
    }
}

/// [`ModelFlags`] in which `--model` may repeat: the flags of each different name, in order.
#[derive(Clone, Debug)]
pub struct SeveralModels(pub Vec<ModelFlags>);

impl clap::Args for SeveralModels {
    fn augment_args(command: Command) -> Command {
        ModelFlags::augment_args(command).mut_arg("model", |flag| {
            let help = flag.get_help().map(ToString::to_string).unwrap_or_default();
            flag.action(ArgAction::Append).help(help + "; embedders and rerankers too [repeatable]")
        })
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for SeveralModels {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let (flags, mut each) = (ModelFlags::from_arg_matches(matches)?, Vec::<ModelFlags>::new());
        for model in matches.get_many::<String>("model").into_iter().flatten() {
            if each.iter().all(|earlier| earlier.name.model != *model) {
                each.push(ModelFlags { name: ModelName { model: model.clone() }, ..flags.clone() });
            }
        }
        Ok(Self(each))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}
