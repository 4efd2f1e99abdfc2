//! Turns one position's logits into a token. This crate is internal to `pellucid`.
//!
//! A [`Sampler`] is built once from [`Settings`] and never changes. [`Sampler::sample`] is a pure function of
//! a [`Position`]: the logits, the [`History`], the [`Mask`]s and a [`DrawKey`]. There is no generator state
//! and no penalty state to cut back, so rewinds, speculation and preemption need nothing from this crate.
//!
//! - **A stage describes itself.** Its file gives its [`Parameter`]s, with their defaults, limits and help, and
//!   every front end reads them from [`parameters`].
//! - **One path.** The step record observes the stages as they run. What is [`Wanted`] decides only what is
//!   written down, never which token is drawn.
//! - **Dense, then sparse.** [`Candidates`] start as a row of logits, which vector code handles well, and
//!   become a short list in order of id at the first filter. Heads are found by selection, never by sorting.
//! - **Same bits.** Float sums run in a fixed number of lanes, sums whose order is not fixed are taken in
//!   integers, and transcendentals come from `libm` and the kernels.
//!
//! ```
//! use pellucid_sampler::{DrawKey, History, Position, Sampler, Scratch, Settings, Vocabulary, Wanted};
//!
//! let vocabulary = Vocabulary::new(["Paris", "Lyon", "cheese"]);
//! let sampler = Sampler::new(&Settings::default(), &vocabulary, &[])?;
//! let position = Position {
//!     logits: &[8.0, 4.5, -2.0],
//!     history: History::new(&[], 0),
//!     masks: &[],
//!     key: DrawKey { seed: 7, ..DrawKey::default() },
//! };
//! let sample = sampler.sample(&position, Wanted::default(), &mut Scratch::default())?;
//! assert_eq!(sample.map(|sample| sample.token), Some(0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod candidates;
mod draw;
mod error;
mod history;
mod loops;
mod mask;
mod observer;
mod order;
mod parameter;
mod record;
mod sampler;
mod score;
mod select;
mod settings;
mod softmax;
mod stages;
mod vocabulary;

pub use candidates::Candidates;
pub use draw::{DrawKey, Purpose};
pub use error::{SampleError, SettingsError};
pub use history::History;
pub use loops::{Cycle, LoopDetector};
pub use mask::{Mask, MaskRule};
pub use order::Order;
pub use parameter::{Domain, Parameter, Setting, Slider, TokenName};
pub use record::{
    CandidateRecord, Confidence, Lead, Logprobs, Sample, StageEffect, Step, TokenLogprob, Wanted,
};
pub use sampler::{Position, Sampler, Scratch};
pub use score::{Score, score};
pub use settings::{Preset, Settings, parameters};
pub use stages::{CustomStage, Stage, StageError};
pub use vocabulary::Vocabulary;
