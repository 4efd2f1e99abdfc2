//! Prints a reply as it is written: the answer on standard output, and thinking on standard error.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use pellucid_engine::{Choice, Delta, Event, Reply, Stream};

use super::ColorBy;
use super::heat::Heat;
use crate::terminal::style::{DIM, PLAIN};
use crate::terminal::{Out, spinner, styled};

/// How soon Ctrl-C is noticed.
const POLL: Duration = Duration::from_millis(50);
/// How long the first token may take before there is a sign of life.
const PATIENCE: Duration = Duration::from_millis(700);

/// Choices are written side by side but read one after another, so the later ones wait their turn.
pub struct ReplyPrinter {
    out: Out,
    err: Out,
    choices: usize,
    color_by: Option<ColorBy>,
    current: Current,
    waiting: BTreeMap<usize, Vec<Event>>,
    echo: String,
    first: Choice,
}

#[derive(Default)]
struct Current {
    index: usize,
    started: bool,
    thinking: bool,
    /// The last character of the answer so far.
    last: Option<char>,
    heat: Option<Heat>,
}

impl ReplyPrinter {
    pub fn new(choices: usize, color_by: Option<ColorBy>) -> Self {
        let (out, err) = (Out::stdout(), Out::stderr());
        let (current, waiting, echo, first) = Default::default();
        Self { out, err, choices, color_by, current, waiting, echo, first }
    }

    /// Prints a stream to its end and returns the reply, or cancels it and returns none once `interrupted`.
    pub fn follow(&mut self, mut stream: Stream, interrupted: impl Fn() -> bool) -> Result<Option<Reply>> {
        let (started, mut sign) = (Instant::now(), None);
        while !interrupted() {
            if !stream.wait(POLL) {
                if self.current.index == 0 && !self.current.started && started.elapsed() > PATIENCE {
                    sign.get_or_insert_with(|| spinner("reading the prompt"));
                }
                continue;
            }
            sign = None;
            match stream.next().context("the reply ended without its last event")? {
                Ok(Event::Done(reply)) => return Ok(Some(*reply)),
                Ok(event) => self.print(event)?,
                Err(error) => return self.abandon().and(Err(error.into())),
            }
        }
        drop(sign);
        self.abandon().map(|()| None)
    }

    /// The first choice as far as it has come, for a reply that was interrupted.
    pub fn into_partial(self) -> Choice {
        self.first
    }

    pub fn print(&mut self, event: Event) -> Result<()> {
        let index = match event {
            Event::Delta(ref delta) => delta.choice,
            Event::Finish(ref choice) => choice.index,
            Event::Echo(echo) => {
                self.echo = echo.text;
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.waiting.entry(index).or_default().push(event);
        while let Some(events) = self.waiting.remove(&self.current.index) {
            self.start()?;
            for event in events {
                match event {
                    Event::Delta(delta) => self.delta(&delta)?,
                    Event::Finish(choice) => self.finish(&choice)?,
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// Ends the line of a reply that will not finish.
    fn abandon(&mut self) -> Result<()> {
        self.end_thinking();
        if self.current.last.is_some_and(|last| last != '\n') { self.out.line("") } else { Ok(()) }
    }

    fn start(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.current.started, true) {
            return Ok(());
        }
        self.current.heat = self.color_by.map(Heat::new);
        if self.choices > 1 {
            let gap = if self.current.index > 0 { "\n" } else { "" };
            self.out.line(styled(DIM, format!("{gap}── choice {} ──", self.current.index)))?;
        }
        self.current.last = self.echo.chars().next_back();
        self.out.write(styled(DIM, &self.echo))
    }

    fn delta(&mut self, delta: &Delta) -> Result<()> {
        if delta.choice == 0 {
            self.first.append(delta);
        }
        let (thought, answer) = match &mut self.current.heat {
            Some(heat) => {
                heat.expect(&delta.steps);
                (heat.paint(&delta.reasoning), heat.paint(&delta.text))
            }
            None => (styled(DIM, &delta.reasoning), styled(PLAIN, &delta.text)),
        };
        if !thought.is_empty() {
            if !std::mem::replace(&mut self.current.thinking, true) {
                let _ = self.err.line(styled(DIM, "── thinking ──"));
            }
            let _ = self.err.write(thought);
        }
        if let Some(last) = delta.text.chars().next_back() {
            self.end_thinking();
            self.current.last = Some(last);
            self.out.write(answer)?;
        }
        Ok(())
    }

    fn end_thinking(&mut self) {
        if std::mem::take(&mut self.current.thinking) {
            let _ = self.err.line(styled(DIM, "\n── end of thinking ──"));
        }
    }

    fn finish(&mut self, choice: &Choice) -> Result<()> {
        self.end_thinking();
        // A program can take one line end off, and have the exact text.
        let ended = self.current.last == Some('\n') && self.out.is_terminal();
        if !ended && (self.current.last.is_some() || choice.tool_calls.is_empty()) {
            self.out.line("")?;
        }
        for call in &choice.tool_calls {
            let arguments = serde_json::from_str(&call.arguments);
            let arguments: serde_json::Value = arguments.unwrap_or_else(|_| call.arguments.as_str().into());
            self.out.line(serde_json::json!({"name": call.name, "arguments": arguments}).to_string())?;
        }
        self.current = Current { index: choice.index + 1, ..Current::default() };
        Ok(())
    }
}
