//! Loading a model, and the options that hold for every request.

use std::fmt;
use std::sync::{Arc, OnceLock};

use pellucid_checkpoint::{Checkpoint, Want};
use pellucid_constraint::{BanList, BanSpec, Compiler};
use pellucid_model::{Decoder, Forward, LoadOptions, ModelKind, PAGE_TOKENS, Shape, SharedThreads};
use pellucid_problem::grouped;
use sha2::{Digest, Sha256};

use crate::account::RequestMemory;
use crate::editing::{Editing, Loaded};
use crate::encoders::{self, Embedder, Recipe, Reranker};
use crate::engine::{Engine, ServerBans, Shared};
use crate::hex::hex;
use crate::models::{Fetcher, ModelInfo};
use crate::request::{EditFields, ModelDefaults};
use crate::runtime::{Capacity, DraftModel, Runtime};
use crate::{
    EngineOptions, Error, Isa, KvType, NamedFile, Progress, Quantize, Result, Speculate, Summary, Tokenizer,
    draft_model,
};

/// Raised by any change that gives another reply for the same logits, settings and seed.
const DECODING_VERSION: u32 = 1;

const PREFILL_CHUNK: usize = 256;
const MIB: u64 = 1 << 20;
/// What is taken to be free where the system does not say.
const FALLBACK_FREE_MEMORY: u64 = 4096 * MIB;
/// Unless a budget is given, cached prefixes take at most this, so that a long job's memory stays flat.
const IDLE_MEMORY: u64 = 512 * MIB;
const IDLE_PAGES: usize = 512;

/// Options for loading a model. Made by [`Engine::builder`].
///
/// Of these, only `quantize`, `kv`, `context`, `chat_template`, `lora`, `vector` and `ban` can change a reply.
#[must_use]
pub struct EngineBuilder {
    name: String,
    options: EngineOptions,
    bans: Vec<String>,
    fetcher: Fetcher,
    sharing: Sharing,
    draft: Option<DraftModel>,
}

/// What the models of one program have in common: their threads, and the budgets of memory.
#[derive(Clone, Debug, Default)]
pub struct Sharing {
    threads: SharedThreads,
    generators: u64,
    request_memory: Arc<OnceLock<RequestMemory>>,
}

impl Sharing {
    /// For models of which so many generate. Each of those gets an equal part of the memory for keys and values.
    pub fn new(generators: usize) -> Self {
        Self { generators: generators as u64, ..Self::default() }
    }

    /// The one budget for all of their requests. The first call sets its size: `bytes`, or a third of what is free.
    pub fn request_memory(&self, bytes: Option<u64>) -> RequestMemory {
        let size = || bytes.unwrap_or_else(|| free_memory() / 3).try_into().unwrap_or(usize::MAX);
        self.request_memory.get_or_init(|| RequestMemory::new(size())).clone()
    }

    /// Makes a model one of them.
    pub fn apply(&self, builder: EngineBuilder) -> EngineBuilder {
        EngineBuilder { sharing: self.clone(), ..builder }
    }
}

/// A loaded model of any kind.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the variants are those of `ModelKind`")]
pub enum AnyModel {
    Generator(Engine),
    Embedder(Embedder),
    Reranker(Reranker),
}

/// What a model was made for. No weights are downloaded.
///
/// # Errors
/// If the model cannot be found or fetched.
pub fn kind_of(builder: &mut EngineBuilder) -> Result<ModelKind> {
    if builder.base_of_adapter(Want::Headers)?.is_some() {
        return Ok(ModelKind::Generator);
    }
    Ok(ModelKind::of(&Checkpoint::open_headers(builder.fetcher.resolve(&builder.name, Want::Headers)?)?)?)
}

/// Loads a model as what it was made for.
///
/// # Errors
/// As for [`EngineBuilder::load`].
pub fn load_any(mut builder: EngineBuilder) -> Result<AnyModel> {
    match kind_of(&mut builder)? {
        ModelKind::Generator => builder.load().map(AnyModel::Generator),
        ModelKind::Embedder => builder.load_embedder().map(AnyModel::Embedder),
        ModelKind::Reranker => builder.load_reranker().map(AnyModel::Reranker),
    }
}

impl Engine {
    /// Starts to load a model: a hub name (`owner/name`, `owner/name@revision`, `owner/name:Q4_K_M`),
    /// a folder or a `.gguf` file.
    pub fn builder(name: impl Into<String>) -> EngineBuilder {
        EngineOptions::default().builder(name)
    }
}

impl EngineOptions {
    /// Starts to load a model with these options.
    pub fn builder(self, name: impl Into<String>) -> EngineBuilder {
        let fetcher: Fetcher = Fetcher::new(Box::new(|_| {}));
        EngineBuilder {
            name: name.into(),
            options: self,
            bans: Vec::new(),
            fetcher,
            sharing: Sharing::default(),
            draft: None,
        }
    }
}

/// An engine around any model. `digest` stands for its weights in the fingerprint.
///
/// # Errors
/// If an option is out of range.
pub fn engine_around(
    builder: EngineBuilder,
    model: impl Forward + 'static,
    digest: u128,
    tokenizer: Tokenizer,
) -> Result<Engine> {
    builder.options.check()?;
    builder.start(Box::new(model), digest, None, tokenizer, Default::default())
}

/// Has any model draft, which is taken to be a tenth of the size.
pub fn drafting_with(builder: EngineBuilder, model: impl Forward + 'static) -> EngineBuilder {
    EngineBuilder { draft: Some(DraftModel { model: Box::new(model), size_ratio: 0.1 }), ..builder }
}

impl EngineBuilder {
    /// How many threads compute a pass. By default, one for each physical core that the process may use, up to 64.
    pub fn threads(mut self, threads: usize) -> Self {
        self.options.threads = Some(threads);
        self
    }

    /// The instruction set. By default, the best that this CPU has.
    pub fn isa(mut self, isa: Isa) -> Self {
        self.options.isa = Some(isa);
        self
    }

    /// Quantizes the weights as they load. By default they keep their stored precision.
    pub fn quantize(mut self, quantize: Quantize) -> Self {
        self.options.quantize = Some(quantize);
        self
    }

    /// The type that keys and values are kept in.
    pub fn kv(mut self, kv: KvType) -> Self {
        self.options.kv = Some(kv);
        self
    }

    /// A file of Jinja that replaces the model's chat template.
    pub fn chat_template(mut self, file: impl Into<std::path::PathBuf>) -> Self {
        self.options.chat_template = Some(file.into());
        self
    }

    /// Loads a LoRA under a name, which a request gives as `adapter`: a PEFT folder, a GGUF adapter or a hub name.
    /// A lone one applies to every request that does not say `none`.
    pub fn lora(mut self, name: impl Into<String>, source: impl Into<String>) -> Self {
        self.options.lora.push(NamedFile { name: name.into(), source: source.into() });
        self
    }

    /// Loads a control vector in llama.cpp's GGUF format under a name, which a request gives in `steer`.
    pub fn vector(mut self, name: impl Into<String>, file: impl Into<String>) -> Self {
        self.options.vector.push(NamedFile { name: name.into(), source: file.into() });
        self
    }

    /// The most tokens of prompt and reply together. By default, all that the model supports.
    pub fn context(mut self, tokens: usize) -> Self {
        self.options.context = Some(tokens);
        self
    }

    /// The most prompt tokens in one pass, 256 by default. While replies are streaming, at most 64.
    pub fn prefill_chunk(mut self, tokens: usize) -> Self {
        self.options.prefill_chunk = Some(tokens);
        self
    }

    /// The most memory for keys and values, all of which cached prefixes may use. By default the budget is
    /// half of the free memory, and cached prefixes take at most 512 MiB. Memory is taken as it is needed.
    pub fn kv_memory(mut self, bytes: u64) -> Self {
        self.options.kv_memory = Some(bytes);
        self
    }

    /// The most memory that requests hold besides their keys and values: parsers, log-probabilities, traces and
    /// so on. By default, a third of the free memory. A request waits until there is room for all that it can need.
    pub fn request_memory(mut self, bytes: u64) -> Self {
        self.options.request_memory = Some(bytes);
        self
    }

    /// How many requests may wait for their first pass; more are refused as busy. By default, any number.
    pub fn max_queue(mut self, requests: usize) -> Self {
        self.options.max_queue = Some(requests);
        self
    }

    /// A smaller model with the same tokenizer, which guesses tokens ahead. It is named as the model is.
    pub fn draft(mut self, name: impl Into<String>) -> Self {
        self.options.draft = Some(name.into());
        self
    }

    /// Whether to guess tokens ahead from the text so far.
    pub fn speculate(mut self, speculate: Speculate) -> Self {
        self.options.speculate = Some(speculate);
        self
    }

    /// Strings that no reply holds, in any case. A request can neither lift them nor list them, so
    /// `trace`, `top_logprobs`, `echo` and [`Engine::next`] are refused, and no runner-up is named.
    pub fn ban(mut self, strings: impl IntoIterator<Item: Into<String>>) -> Self {
        self.bans.extend(strings.into_iter().map(Into::into));
        self
    }

    /// Is told how downloads are going.
    pub fn progress(mut self, report: impl FnMut(Progress<'_>) + Send + 'static) -> Self {
        self.fetcher.progress = Box::new(report);
        self
    }

    /// Is told of each liberty that loading takes with the model's files, and of long waits for the hub.
    /// By default these go to standard error.
    pub fn on_warning(mut self, warn: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.fetcher.warn = Arc::new(warn);
        self
    }

    /// Loads the model, downloading it first if the cache lacks it.
    ///
    /// # Errors
    /// If an option is out of range, or the model cannot be fetched, is damaged or is unsupported. That a
    /// model is unsupported is found before its weights are downloaded.
    pub fn load(mut self) -> Result<Engine> {
        self.options.check()?;
        let options = self.load_options();
        let lone =
            self.options.lora.first().filter(|_| self.options.lora.len() == 1 && !self.options.lora_by_name);
        let mut adapter = lone.map(|file| file.name.clone());
        let base = self.base_of_adapter(Want::Headers)?;
        if base.is_some() {
            let own = NamedFile::unnamed(&self.name);
            adapter = adapter.or(Some(own.name.clone()));
            self.options.lora.push(own);
        }
        let mut locate = |source: &str| self.fetcher.resolve(source, Want::Everything);
        let adapters = Loaded::open("lora", &self.options.lora, &mut locate)?;
        let vectors = Loaded::open("vector", &self.options.vector, &mut locate)?;
        let checkpoint =
            self.fetcher.open(base.as_ref().unwrap_or(&self.name)).map_err(|error| match &base {
                Some(_) => {
                    Error::new(error.kind(), format!("the base model of the adapter {}: {error}", self.name))
                }
                None => error,
            })?;
        let (decoder, tokenizer) = std::thread::scope(|scope| {
            let tokenizer = scope
                .spawn(|| Tokenizer::load(&self.name, &checkpoint, self.options.chat_template.as_deref()));
            (Decoder::load(&checkpoint, &options), tokenizer.join())
        });
        let (decoder, tokenizer) = (decoder?, tokenizer.map_err(|payload| Error::from_panic(&*payload))??);
        self.fetcher.warn_of(&checkpoint, &tokenizer);
        if let Some(name) = &self.options.draft {
            self.draft = Some(draft_model::load(name, &mut self.fetcher, &options, &decoder, &tokenizer)?);
        }
        let (digest, summary) = (decoder.digest(), decoder.summary().clone());
        let loaded = Loaded::read(&decoder, &checkpoint, adapters, vectors)?;
        self.start(Box::new(decoder), digest, Some(summary), tokenizer, (loaded, adapter))
    }

    /// The base model's name, if this one is an adapter's. A chat template beside the adapter replaces the base's.
    fn base_of_adapter(&mut self, want: Want) -> Result<Option<String>> {
        let folder = self.fetcher.resolve(&self.name, want)?;
        let base = Checkpoint::base_of_adapter(&folder)?;
        let template =
            Some(folder.join("chat_template.jinja")).filter(|file| base.is_some() && file.is_file());
        self.options.chat_template = self.options.chat_template.take().or(template);
        Ok(base)
    }

    /// Loads a model that makes vectors of texts, such as [`Embedder::DEFAULT`]. Of the options, `threads`, `isa`
    /// and `quantize` apply.
    ///
    /// # Errors
    /// As for [`load`](Self::load).
    pub fn load_embedder(self) -> Result<Embedder> {
        self.load_encoder(ModelKind::Embedder).map(Embedder::new)
    }

    /// Loads a cross-encoder, such as [`Reranker::DEFAULT`]. Of the options, `threads`, `isa` and `quantize` apply.
    ///
    /// # Errors
    /// As for [`load`](Self::load).
    pub fn load_reranker(self) -> Result<Reranker> {
        self.load_encoder(ModelKind::Reranker).map(Reranker::new)
    }

    fn load_encoder(mut self, kind: ModelKind) -> Result<encoders::Loaded> {
        self.options.check()?;
        let headers = Checkpoint::open_headers(self.fetcher.resolve(&self.name, Want::Headers)?)?;
        let recipe = Recipe::read(&self.name, &headers, kind)?;
        let checkpoint = Checkpoint::open(self.fetcher.resolve(&self.name, Want::Everything)?)?;
        recipe.warning.iter().for_each(|warning| (self.fetcher.warn)(warning));
        encoders::Loaded::new(
            self.name.clone(),
            &checkpoint,
            recipe,
            &LoadOptions { context: None, ..self.load_options() },
        )
    }

    fn load_options(&self) -> LoadOptions {
        let EngineOptions { threads, isa, quantize, kv, context, .. } = self.options;
        let (kv, shared_threads) = (kv.unwrap_or_default(), self.sharing.threads.clone());
        LoadOptions { threads, isa, quantize, kv, context, shared_threads, headless: false }
    }

    /// Loads the tokenizer and the chat template alone. No weights are downloaded.
    ///
    /// # Errors
    /// If the model cannot be fetched, or its tokenizer is damaged or unsupported.
    pub fn load_tokenizer(mut self) -> Result<Tokenizer> {
        let base = self.base_of_adapter(Want::Tokenizer)?;
        let path = self.fetcher.resolve(base.as_ref().unwrap_or(&self.name), Want::Tokenizer)?;
        let checkpoint = Checkpoint::open_without_weights(path)?;
        let tokenizer = Tokenizer::load(&self.name, &checkpoint, self.options.chat_template.as_deref())?;
        if let Some(warning) = tokenizer.text().warning() {
            (self.fetcher.warn)(warning);
        }
        Ok(tokenizer)
    }

    /// Describes the model from its headers, also if it cannot run. No weights are downloaded.
    ///
    /// # Errors
    /// If the model cannot be found or fetched, or its files are not a model's.
    pub fn show(mut self) -> Result<ModelInfo> {
        let base = self.base_of_adapter(Want::Headers)?;
        self.fetcher.show(base.as_ref().unwrap_or(&self.name))
    }

    fn start(
        mut self,
        model: Box<dyn Forward>,
        digest: u128,
        summary: Option<Summary>,
        tokenizer: Tokenizer,
        (loaded, adapter): (Loaded, Option<String>),
    ) -> Result<Engine> {
        let shape = model.shape().clone();
        let steer = Some(self.options.steer.clone()).filter(|steer| !steer.is_empty());
        let editing = Editing::new(EditFields { adapter, steer, edits: None }, &loaded, &shape)?;
        let defaults = ModelDefaults {
            context: self.context_within(&shape)?,
            // Rows past the tokenizer are padding, and tokens past the rows cannot be run.
            vocab: shape.vocab.min(tokenizer.vocab_size()),
            server_bans: self.bans.len(),
            ..tokenizer.defaults()
        };
        let capacity = self.capacity(&shape)?;
        Ok(Engine::new(
            Shared {
                runtime: Runtime::start(model, self.draft.take(), capacity, tokenizer.end_ids())?,
                compiler: Compiler::new(Arc::clone(tokenizer.text()), tokenizer.end_ids()),
                fingerprint: fingerprint(digest, &tokenizer),
                server_bans: compile_bans(self.bans)?,
                speculate: self.options.speculate.unwrap_or_default(),
                recent_logits: Default::default(),
                name: self.name,
                tokenizer,
                defaults,
                shape,
                summary,
                loaded,
            },
            editing,
        ))
    }

    fn context_within(&self, shape: &Shape) -> Result<usize> {
        match self.options.context {
            Some(context) if context > shape.context => {
                let (context, most) = (grouped(context), grouped(shape.context));
                Err(Error::invalid(
                    "context",
                    format!("`context` is {context}, but this model supports {most}"),
                ))
            }
            context => Ok(context.unwrap_or(shape.context)),
        }
    }

    fn capacity(&self, shape: &Shape) -> Result<Capacity> {
        // A draft model gets as many pages.
        let page_bytes = shape.page_bytes + self.draft.as_ref().map_or(0, |it| it.model.shape().page_bytes);
        let page_each = page_bytes.max(1) as u64 * self.sharing.generators.max(1);
        let pages_in = |bytes: u64| (bytes / page_each).min(u32::MAX.into()) as usize;
        let (kv_pages, idle_pages) = match self.options.kv_memory {
            Some(bytes) if pages_in(bytes) == 0 => {
                let (bytes, page) = (grouped(bytes as usize), grouped(page_each as usize));
                let message = format!("`kv_memory` is {bytes} bytes, but {PAGE_TOKENS} tokens need {page}");
                return Err(Error::invalid("kv_memory", message));
            }
            Some(bytes) => (pages_in(bytes), pages_in(bytes)),
            None => (pages_in(free_memory() / 2).max(1), pages_in(IDLE_MEMORY).min(IDLE_PAGES)),
        };
        Ok(Capacity {
            kv_pages,
            idle_pages,
            prefill_chunk: self.options.prefill_chunk.unwrap_or(PREFILL_CHUNK),
            max_queue: self.options.max_queue.unwrap_or(usize::MAX),
            request_memory: self.sharing.request_memory(self.options.request_memory),
        })
    }
}

impl fmt::Debug for EngineBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("EngineBuilder").field("name", &self.name).finish_non_exhaustive()
    }
}

fn free_memory() -> u64 {
    pellucid_model::available_memory().unwrap_or(FALLBACK_FREE_MEMORY)
}

fn compile_bans(strings: Vec<String>) -> Result<Option<ServerBans>> {
    if strings.is_empty() {
        return Ok(None);
    }
    let digest = Sha256::digest(serde_json::json!(strings).to_string()).into();
    let list = BanList::new(&BanSpec { strings, ..BanSpec::default() });
    let list = Arc::new(list.map_err(|error| Error::invalid("ban", error))?);
    Ok(Some(ServerBans { list, digest }))
}

fn fingerprint(weights: u128, tokenizer: &Tokenizer) -> String {
    let mut hash = Sha256::new();
    hash.update(DECODING_VERSION.to_le_bytes());
    hash.update(weights.to_le_bytes());
    hash.update(tokenizer.text().digest());
    // These come from beside the tokenizer's own files, and decide how a reply ends and is read.
    tokenizer.end_ids().iter().for_each(|id| hash.update(id.to_le_bytes()));
    if let Some(template) = tokenizer.template() {
        let dialect = template.dialect(None);
        hash.update([u8::from(template.jinja.thinks(&dialect.thinking)), dialect.number()]);
    }
    format!("fp_{}", hex(&hash.finalize()[..8]))
}
