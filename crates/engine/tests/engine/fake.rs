//! A model whose logits come from what is really in its pages, so that any fault in paging shows.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};

use pellucid::{Engine, EngineBuilder, Request};
use pellucid_engine::{engine_around, tokenizer_from_parts};
use pellucid_model::{
    Cache, Forward, ForwardOutput, MOST_UNCOMMITTED, PAGE_TOKENS, PageId, Shape, Span, StateId,
};
use pellucid_text::ChatTemplate;
use serde_json::{Value, json};

/// After the 256 bytes. Several overlap, so that most texts have more than one spelling.
#[rustfmt::skip]
const WORDS: &[&str] = &[
    " the", " fox", "fox", " red", "red", "es", " Paris", "Paris", "Par", "is", "ar", "PAR", "IS", " Lyon",
    "ris", " P", "http", "https", "://", ", ", "\": ", "{\"", "\"}", "\n\n", "\\u00", "true", "null", ">x",
    " 4", " 5", " 6",
];
const SPECIALS: &[&str] =
    &["<|im_end|>", "<|im_start|>", "<think>", "</think>", "<tool_call>", "</tool_call>"];
pub const EOS: u32 = 256 + WORDS.len() as u32;
const PADDING_ROWS: usize = 7;
pub const PAGE_BYTES: u64 = 1000;
pub const STATE_PAGES: usize = 2;
pub const CHATML: &str = include_str!("../../../../fixtures/models/tiny-chat/chat_template.jinja");

pub static TEXT: LazyLock<pellucid_text::Tokenizer> = LazyLock::new(|| vocabulary(SPECIALS));

pub fn vocabulary(specials: &[&str]) -> pellucid_text::Tokenizer {
    let bytes = (0..=255).map(|byte| vec![byte]);
    pellucid_text::Tokenizer::from_tokens(
        bytes.chain(WORDS.iter().map(|word| word.as_bytes().into())),
        specials,
    )
}

pub fn id(token: &str) -> u32 {
    TEXT.token_id(token).unwrap()
}

type Behaviour = Box<dyn Fn(&[u32], &mut [f32]) + Send>;

/// What a test can see of a fake, and do to it, from outside.
#[derive(Default)]
pub struct Probe {
    /// No pass starts while this is locked.
    pub gate: Mutex<()>,
    /// Each pass's spans: how many tokens, and how many rows of logits.
    pub passes: Mutex<Vec<Vec<(usize, usize)>>>,
    /// A slot holds its token, and a hash of all the tokens up to it.
    pub pages: Mutex<HashMap<PageId, [(u32, u64); PAGE_TOKENS]>>,
    /// A state's last commit, and the tokens that it has seen.
    pub states: Mutex<HashMap<StateId, (usize, Vec<u32>)>>,
    /// The most pages' worth of memory that any pass has ended with.
    pub peak_pages: Mutex<usize>,
    /// Spans that went back on what their state had seen.
    pub rewinds: Mutex<usize>,
}

pub struct Fake {
    pub behaviour: Behaviour,
    pub shape: Shape,
    pub probe: Arc<Probe>,
    pub template: Option<String>,
    pub generation_config: Value,
    /// How many of [`SPECIALS`] are tokens. The others have to be spelled out.
    pub specials: usize,
    /// The control tokens, if not those.
    pub controls: Vec<String>,
}

impl Fake {
    /// `behaviour` gets the tokens so far, and logits to change: noise from 0 to 4 that depends on all of them.
    pub fn new(behaviour: impl Fn(&[u32], &mut [f32]) + Send + 'static) -> Self {
        let vocab = TEXT.vocab_size() + PADDING_ROWS;
        Self {
            behaviour: Box::new(behaviour),
            shape: Shape { vocab, context: 2048, page_bytes: PAGE_BYTES as usize, ..Shape::default() },
            probe: Arc::default(),
            template: Some(CHATML.into()),
            generation_config: json!({}),
            specials: SPECIALS.len(),
            controls: Vec::new(),
        }
    }

    pub fn random() -> Self {
        Self::new(|_, _| {})
    }

    /// Wants to reply with the first of `texts` that is still possible, in the longest tokens, and then to
    /// end. A reply starts after `»` or the assistant's header.
    pub fn saying(texts: &[&str]) -> Self {
        Self::saying_with(SPECIALS, texts)
    }

    /// The same with other control tokens, of which the first ends a reply.
    pub fn saying_with(controls: &[&str], texts: &[&str]) -> Self {
        let vocabulary = vocabulary(controls);
        let vocab = vocabulary.vocab_size() + PADDING_ROWS;
        let texts: Vec<String> = texts.iter().map(|&text| text.into()).collect();
        let fake = Self::new(move |tokens, logits| {
            let all = vocabulary.decode_bytes(tokens);
            let after = |mark: &str| {
                all.windows(mark.len()).rposition(|at| at == mark.as_bytes()).map(|at| at + mark.len())
            };
            let written = &all[after("»").max(after("assistant\n")).unwrap_or(0)..];
            for (rank, text) in texts.iter().enumerate() {
                let Some(rest) = text.as_bytes().strip_prefix(written) else { continue };
                for (token, logit) in (0..vocabulary.vocab_size() as u32).zip(&mut *logits) {
                    let bytes = vocabulary.token_bytes(token);
                    if rest.starts_with(bytes) || (rest.is_empty() && token == EOS) {
                        *logit = logit.max(500.0 - 100.0 * rank as f32 + bytes.len() as f32);
                    }
                }
            }
        });
        let controls = controls.iter().filter(|_| controls != SPECIALS).map(|&it| it.into()).collect();
        Self { controls, shape: Shape { vocab, ..fake.shape }, ..fake }
    }

    /// As if it had recurrent layers, whose state takes as much memory as [`STATE_PAGES`].
    pub fn recurrent(mut self) -> Self {
        self.shape.state_bytes = STATE_PAGES * PAGE_BYTES as usize;
        self
    }

    /// Checks that the span's state has seen the tokens before it, and moves that on.
    fn advance_state(&self, span: &Span<'_>, tokens: &[u32]) {
        let mut states = self.probe.states.lock().unwrap();
        let (committed, seen) = states.remove(&span.state.id).filter(|_| span.start > 0).unwrap_or_default();
        assert!(
            committed <= span.start && seen.starts_with(&tokens[..span.start]),
            "a state has seen other tokens"
        );
        assert!(
            (committed.max(tokens.len().saturating_sub(MOST_UNCOMMITTED))..=tokens.len())
                .contains(&span.state.commit)
        );
        *self.probe.rewinds.lock().unwrap() += usize::from(seen.len() > span.start);
        states.insert(span.state.id, (span.state.commit, tokens.to_vec()));
        let mut peak = self.probe.peak_pages.lock().unwrap();
        *peak = (self.probe.pages.lock().unwrap().len() + states.len() * STATE_PAGES).max(*peak);
    }

    pub fn engine(self) -> Engine {
        self.with(|builder| builder)
    }

    pub fn tokenizer(&self) -> pellucid::Tokenizer {
        let controls: Vec<_> = self.controls.iter().map(String::as_str).collect();
        let text = vocabulary(if controls.is_empty() { &SPECIALS[..self.specials] } else { &controls });
        let template = self.template.as_ref().map(|source| ChatTemplate::new(source, &text).unwrap());
        let config = self.generation_config.as_object().unwrap().clone();
        tokenizer_from_parts("fake", text, template, config)
    }

    pub fn with(self, options: impl FnOnce(EngineBuilder) -> EngineBuilder) -> Engine {
        let tokenizer = self.tokenizer();
        engine_around(options(Engine::builder("fake")), self, 1, tokenizer).unwrap()
    }
}

/// A greedy request whose reply a [`Fake::saying`] knows the start of.
pub fn greedy() -> Request {
    Request::raw("Say»").temperature(0.0).seed(0).max_tokens(200)
}

pub fn mix(hash: u64, value: u64) -> u64 {
    let hash = (hash ^ value).wrapping_add(0x9e37_79b9_7f4a_7c15).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    (hash ^ (hash >> 29)).wrapping_mul(0x94d0_49bb_1331_11eb).rotate_left(31)
}

impl Forward for Fake {
    fn shape(&self) -> &Shape {
        &self.shape
    }

    fn forward(&mut self, batch: &[Span<'_>], output: &mut ForwardOutput) {
        drop(self.probe.gate.lock());
        let sizes = batch.iter().map(|span| (span.tokens.len(), span.logit_rows)).collect();
        self.probe.passes.lock().unwrap().push(sizes);
        output.logits.clear();
        for span in batch {
            let end = span.start + span.tokens.len();
            assert!(end <= self.shape.context);
            let (mut tokens, mut hashes) = (Vec::new(), vec![0]);
            let mut pages = self.probe.pages.lock().unwrap();
            for (index, page) in span.pages[..end.div_ceil(PAGE_TOKENS)].iter().enumerate() {
                let page = pages.entry(*page).or_insert([(0, 0); PAGE_TOKENS]);
                for (slot, position) in page.iter_mut().zip(index * PAGE_TOKENS..end) {
                    if let Some(offset) = position.checked_sub(span.start) {
                        *slot = (span.tokens[offset], mix(hashes[position], span.tokens[offset].into()));
                    }
                    tokens.push(slot.0);
                    hashes.push(slot.1);
                }
            }
            drop(pages);
            let follows = |at: usize| hashes[at + 1] == mix(hashes[at], tokens[at].into());
            assert!((0..end).all(follows), "a page holds keys that were computed after other tokens");
            if self.shape.state_bytes > 0 {
                self.advance_state(span, &tokens);
            }
            for length in end + 1 - span.logit_rows..=end {
                let noise = |token| (mix(hashes[length], token) >> 48) as f32 / 16384.0;
                let mut row: Vec<f32> = (0..(self.shape.vocab - PADDING_ROWS) as u64).map(noise).collect();
                (self.behaviour)(&tokens[..length], &mut row);
                output.logits.extend(row);
                output.logits.extend([1000.0; PADDING_ROWS]);
            }
        }
    }

    fn cache(&mut self) -> Option<&mut dyn Cache> {
        Some(self)
    }
}

impl Cache for Fake {
    fn copy_page(&mut self, from: PageId, to: PageId) {
        let mut pages = self.probe.pages.lock().unwrap();
        let copy = pages[&from];
        pages.insert(to, copy);
    }

    fn release_page(&mut self, page: PageId) {
        self.probe.pages.lock().unwrap().remove(&page);
    }

    fn release_window(&mut self, _: PageId) {
        unreachable!("no layer has a sliding window");
    }

    fn copy_state(&mut self, from: StateId, to: StateId) {
        let mut states = self.probe.states.lock().unwrap();
        let copy = states[&from].clone();
        states.insert(to, copy);
    }

    fn release_state(&mut self, state: StateId) {
        self.probe.states.lock().unwrap().remove(&state);
    }
}
