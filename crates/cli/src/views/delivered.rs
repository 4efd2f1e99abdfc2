//! One request's way to the terminal: from the store or the engine, and into the store.

use anyhow::Result;
use pellucid_engine::{Prepared, Reply};
use pellucid_store::{self as store, Entry, Recorder, Run};
use pellucid_wire::Response;
use serde::Serialize;

use super::{ColorBy, ReplyPrinter, marked_prompt, summarize};
use crate::flags::PriceFlags;
use crate::terminal::style::DIM;
use crate::terminal::{Out, note, numbers, remark, styled};

pub struct Delivered<'a> {
    pub reply: Reply,
    recorder: Option<&'a Recorder>,
    /// If the reply could not be stored, it is still printed before that is reported.
    run_id: pellucid_engine::Result<Option<String>>,
    is_cached: bool,
}

impl<'a> Delivered<'a> {
    /// Gets the reply, and prints its text as it comes unless it `is_for_json`.
    pub fn new(
        prepared: &Prepared,
        entry: &Entry,
        recorder: Option<&'a Recorder>,
        is_for_json: bool,
        color_by: Option<ColorBy>,
    ) -> Result<Self> {
        let mut printer = ReplyPrinter::new(prepared.settings().n, color_by);
        if let Some(Run { id, reply, .. }) = recorder.map_or(Ok(None), |recorder| recorder.find(entry))? {
            if !is_for_json {
                store::events(reply.clone()).into_iter().try_for_each(|event| printer.print(event))?;
            }
            return Ok(Self { reply, recorder, run_id: Ok(Some(id)), is_cached: true });
        }
        let reply = match is_for_json {
            true => prepared.generate()?,
            false => printer.follow(prepared.stream()?, || false)?.expect("nothing interrupts it"),
        };
        let run_id = recorder.map(|recorder| recorder.save(entry, &reply)).transpose();
        Ok(Self { reply, recorder, run_id, is_cached: false })
    }

    /// Prints the JSON that `wrap` makes of the HTTP API's response.
    pub fn print_response<T: Serialize>(&self, wrap: impl FnOnce(Response) -> T) -> Result<()> {
        let mut response = Response::new(&self.reply);
        let (response_id, run_id) =
            (response.id().to_owned(), self.run_id.as_ref().ok().and_then(Option::as_ref));
        if let Some(id) = run_id {
            response = response.stored(id, self.is_cached);
        }
        Out::stdout().json(&wrap(response))?;
        if let (Some(recorder), Some(id)) = (self.recorder, run_id) {
            recorder.store().add_response(id, &response_id)?;
        }
        Ok(())
    }

    /// Prints the warnings, the counts and the run's id.
    pub fn summarize(self, prices: PriceFlags) -> Result<()> {
        summarize(&self.reply, prices);
        match self.run_id? {
            Some(id) if self.is_cached => note(format!("answered from the store, by run {id}")),
            Some(id) => note(format!("stored as run {id}")),
            None => {}
        }
        Ok(())
    }
}

/// Shows exactly what the model is given.
pub fn show_prompt(prepared: &Prepared) {
    let prompt = prepared.prompt();
    let text = marked_prompt(prompt, Out::stderr().has_color());
    let end = if text.ends_with('\n') { "" } else { "\n" };
    remark(styled(DIM, format!("── prompt, {} ──", numbers::counted(prompt.token_ids.len(), "token"))));
    remark(text.with(DIM, format!("{end}── end of prompt ──")));
}
