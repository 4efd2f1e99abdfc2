//! Measures speed through the same loop and sampler that serve requests.

use std::sync::mpsc;
use std::time::Instant;

use serde::Serialize;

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
            Ok(Speed {
                prefill_tokens_per_s: if prompt_tokens > 0 { bench.rate(prompt_tokens, 1)? } else { 0.0 },
                decode_tokens_per_s: if gen_tokens > 0 { bench.rate(1, gen_tokens)? } else { 0.0 },
            })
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

    /// Positions computed in a second, when each sequence reads `prompt` more tokens and writes `reply`.
    fn rate(&self, prompt: usize, reply: usize) -> Result<f64> {
        let (mut tasks, mut streams) = (Vec::new(), Vec::new());
        for past in &self.pasts {
            let request = Request::tokens([past.as_slice(), &self.random_tokens(prompt)?].concat());
            let prepared = self.engine.prepare(request.max_tokens(reply).ignore_eos(true))?;
            let (sender, events) = mpsc::channel();
            let sink = move |event| drop(sender.send(event));
            let (own, handle) = generate::tasks(
                &self.engine.shared.runtime,
                &prepared.recipe,
                &Terms { speculate: Speculate::Off, keeps_details: true, allowance: None },
                Box::new(sink),
            )?;
            tasks.extend(own);
            streams.push(Stream::new(events, handle));
        }
        let (before, start) = (self.engine.stats().computed_tokens, Instant::now());
        self.engine.shared.runtime.submit(tasks)?;
        streams.into_iter().try_for_each(|stream| stream.reply().map(drop))?;
        Ok((self.engine.stats().computed_tokens - before) as f64 / start.elapsed().as_secs_f64())
    }
}

impl Drop for Bench<'_> {
    fn drop(&mut self) {
        let mut pins = std::mem::take(&mut self.pins);
        let runtime = &self.engine.shared.runtime;
        let _ = runtime.call(move |_, pages| pins.iter_mut().for_each(|table| pages.release(table)));
    }
}
