//! Measures speed through the same loop and sampler that serve requests.

mod drafts;

use std::sync::mpsc;
use std::time::{Duration, Instant};

use serde::Serialize;

pub use self::drafts::DraftGain;
use crate::generate::Terms;
use crate::runtime::{Table, Variant};
use crate::stream::Stream;
use crate::{Engine, Error, Request, Result, Speculate, generate};

/// What to measure, on random tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Workload {
    /// Tokens of prompt in each sequence; 0 skips the measurement.
    pub prompt_tokens: usize,
    /// Tokens to generate in each sequence; 0 skips the measurement.
    pub gen_tokens: usize,
    /// Tokens that each sequence holds before either measurement starts.
    pub depth: usize,
    /// Sequences that run together. They share no prefix.
    pub batch: usize,
}

impl Default for Workload {
    fn default() -> Self {
        Self { prompt_tokens: 512, gen_tokens: 128, depth: 0, batch: 1 }
    }
}

/// One measurement, summed over the batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Speed {
    /// Prompt tokens computed in a second.
    pub prefill_tokens_per_s: f64,
    /// Tokens generated in a second, sampling included.
    pub decode_tokens_per_s: f64,
    /// The share of decoding's work that one thread did alone, if there are several.
    pub decode_serial_share: Option<f64>,
}

const MAX_BATCH: usize = 1024;

impl Workload {
    /// Measures it `repeat` times. Nothing is speculated, and nothing timed comes from the cache.
    ///
    /// # Errors
    /// If the workload does not fit the context or the KV memory.
    pub fn measure(self, engine: &Engine, repeat: usize) -> Result<Vec<Speed>> {
        let Workload { prompt_tokens, gen_tokens, depth, batch } = self;
        if !(1..=MAX_BATCH).contains(&batch) {
            return Err(Error::invalid(
                "batch",
                format!("`batch` is {batch}, but must be from 1 to {MAX_BATCH}"),
            ));
        }
        let length = depth.saturating_add(prompt_tokens.max(gen_tokens)).saturating_add(1);
        if length > engine.context() {
            let way_out = "lower its depth or its tokens";
            return Err(crate::prompt::too_long("the workload", length, engine.context(), way_out));
        }
        engine.shared.runtime.check_room(batch * length.next_multiple_of(pellucid_model::PAGE_TOKENS))?;

        let mut bench = Bench { engine, pasts: Vec::new(), pins: Vec::new() };
        (0..batch).try_for_each(|_| bench.add_past(depth))?;
        let measure = |_| {
            let mut speed = Speed::default();
            if prompt_tokens > 0 {
                speed.prefill_tokens_per_s = bench.rate(prompt_tokens, 1)?.0;
            }
            if gen_tokens > 0 {
                (speed.decode_tokens_per_s, speed.decode_serial_share) = bench.rate(1, gen_tokens)?;
            }
            Ok(speed)
        };
        (0..repeat).map(measure).collect()
    }
}

struct Bench<'a> {
    engine: &'a Engine,
    pasts: Vec<Vec<u32>>,
    /// Holds the pasts' pages, which could otherwise be evicted.
    pins: Vec<Table>,
}

impl Bench<'_> {
    /// Fresh each time, so that no earlier run is in the cache.
    fn random_tokens(&self, count: usize) -> Result<Vec<u32>> {
        let vocab = self.engine.shared.defaults.vocab as u32;
        let token = |_| getrandom::u32().map(|bits| bits % vocab);
        (0..count).map(token).collect::<Result<_, _>>().map_err(|error| Error::failed(error.to_string()))
    }

    fn add_past(&mut self, depth: usize) -> Result<()> {
        let past = self.random_tokens(depth)?;
        if depth > 0 {
            self.engine.logits_after(&past)?;
            let (past, variant) = (past.clone(), Variant::of(self.engine.intervention().as_deref()));
            self.pins.push(self.engine.shared.runtime.call(move |_, pages| {
                let mut table = Table::new(variant);
                pages.seek(&mut table, &past);
                table
            })?);
        }
        self.pasts.push(past);
        Ok(())
    }

    /// Positions computed in a second, when each sequence reads `prompt` more tokens and writes `reply`, and the
    /// share of that work which was serial.
    fn rate(&self, prompt: usize, reply: usize) -> Result<(f64, Option<f64>)> {
        let request = |past: &Vec<u32>| {
            Ok(Request::tokens([past.as_slice(), &self.random_tokens(prompt)?].concat())
                .max_tokens(reply)
                .ignore_eos(true))
        };
        let requests = self.pasts.iter().map(request).collect::<Result<Vec<_>>>()?;
        let terms =
            Terms { speculate: Speculate::Off, uses_drafter: false, keeps_details: true, allowance: None };
        let (before, (_, parallel_before)) = (self.engine.stats().computed_tokens, self.parallel_time()?);
        let (start, streams) = submit(self.engine, requests, &terms)?;
        streams.into_iter().try_for_each(|stream| stream.reply().map(drop))?;
        let seconds = start.elapsed().as_secs_f64();
        let (threads, parallel) = self.parallel_time()?;
        let parallel = (parallel - parallel_before).as_secs_f64();
        let serial = (seconds - parallel) / (seconds - parallel + threads as f64 * parallel);
        Ok(((self.engine.stats().computed_tokens - before) as f64 / seconds, (threads > 1).then_some(serial)))
    }

    /// The model's threads, and how long they have shared work for.
    fn parallel_time(&self) -> Result<(usize, Duration)> {
        self.engine.shared.runtime.call(|model, _| {
            model.cpu().map_or((1, Duration::ZERO), |cpu| (cpu.threads(), cpu.parallel_time()))
        })
    }
}

/// Hands requests to the loop together, and says when.
fn submit(
    engine: &Engine,
    requests: impl IntoIterator<Item = Request>,
    terms: &Terms,
) -> Result<(Instant, Vec<Stream>)> {
    let (mut tasks, mut streams) = (Vec::new(), Vec::new());
    for request in requests {
        let (sender, events) = mpsc::channel();
        let sink = Box::new(move |event| drop(sender.send(event)));
        let (own, handle) =
            generate::tasks(&engine.shared.runtime, &engine.prepare(request)?.recipe, terms, sink)?;
        tasks.extend(own);
        streams.push(Stream::new(events, handle));
    }
    let start = Instant::now();
    engine.shared.runtime.submit(tasks)?;
    Ok((start, streams))
}

impl Drop for Bench<'_> {
    fn drop(&mut self) {
        let mut pins = std::mem::take(&mut self.pins);
        let runtime = &self.engine.shared.runtime;
        let _ = runtime.call(move |_, pages| pins.iter_mut().for_each(|table| pages.release(table)));
    }
}
