//! The turns and settings of a conversation. A line that fails changes neither.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use pellucid_engine::{
    Engine, Input, Message, Prepared, Preset, Request, Role, Step, Warning, WarningCode, WhyQuery,
};
use pellucid_problem::counted;
use serde_json::{Map, Value};

use super::line::{COMMANDS, Line};
use super::{Args, saved};
use crate::outcome::{Outcome, Status, bad_input};
use crate::terminal::style::ACCENT;
use crate::terminal::{Out, Table, note, remark, styled, warn_all, work_progress};
use crate::views::{self, ReplyPrinter};

/// The candidates that each step keeps for `/why`.
const CANDIDATES: usize = 4;

pub struct Conversation<'a> {
    engine: Engine,
    args: &'a Args,
    settings: Request,
    /// The lists of bans from the command line, which `/set` adds to and never replaces.
    first_bans: Map<String, Value>,
    messages: Vec<Message>,
    last_steps: Vec<Step>,
    /// The request that the last reply answered, and that reply's tokens.
    last_answered: Option<(Request, WhyQuery)>,
    /// How often the last message has been answered again.
    retries: u64,
    /// The remarks on the settings that have been made, and would be the same at every turn.
    advised: Vec<Warning>,
    interrupt: Arc<AtomicBool>,
}

impl<'a> Conversation<'a> {
    /// It goes on from any `messages` in the settings.
    pub fn start(
        engine: Engine,
        settings: Request,
        args: &'a Args,
        interrupt: Arc<AtomicBool>,
    ) -> Result<Self> {
        let mut messages: Vec<_> = args.system.iter().map(Message::system).collect();
        if let Some(Input::Messages(earlier)) = settings.input() {
            messages.extend_from_slice(earlier);
        }
        let (last_steps, last_answered, retries, advised) = Default::default();
        let mut first_bans = settings.to_json();
        first_bans.retain(|name, _| ["ban", "ban_regex", "ban_token_ids"].contains(&name.as_str()));
        let chat = Self {
            engine,
            args,
            settings,
            first_bans,
            messages,
            last_steps,
            last_answered,
            retries,
            advised,
            interrupt,
        };
        views::mention_fallback(&chat.settings, &chat.check(&chat.settings)?.settings().to_json());
        args.color_by.filter(|_| Out::stdout().has_color()).into_iter().for_each(|by| remark(by.legend()));
        Ok(chat)
    }

    pub fn take(&mut self, line: Line<'_>) -> Outcome {
        match line {
            Line::Say(text) => {
                return self.answer([self.messages.as_slice(), &[Message::user(text)]].concat(), 0);
            }
            Line::Retry => return self.retry(),
            Line::Set(name, value) => self.set(name, value)?,
            Line::Settings => self.list_settings()?,
            Line::System(text) => self.set_system(text),
            Line::ShowSystem => match self.messages.first().filter(|first| first.role == Role::System) {
                Some(system) => Out::stdout().line(system.content.as_str())?,
                None => note("there is no system message; the model's template may have one of its own"),
            },
            Line::Undo => self.undo()?,
            Line::Save(path) => {
                saved::save(&saved::path_of(path), &self.settings, &self.messages)?;
                note(format!("saved {}", counted(self.messages.len(), "message")));
            }
            Line::Load(path) => self.load(path)?,
            Line::Why(count, span) => {
                self.least_likely_steps(count)?;
                self.causes(span)?;
            }
            Line::Clear => {
                self.messages.retain(|message| message.role == Role::System);
                self.forget_last_reply();
                note("the conversation starts afresh");
            }
            Line::Help => help()?,
            Line::Quit => {}
        }
        Ok(Status::Done)
    }

    fn prepare(&self, settings: Request, messages: Vec<Message>) -> pellucid_engine::Result<Prepared> {
        self.engine.prepare(settings.with_input(Input::Messages(messages)).fallback_preset(Preset::Chat))
    }

    /// Tries settings on a short message, so that a fault is found when it is made.
    fn check(&self, settings: &Request) -> pellucid_engine::Result<Prepared> {
        self.prepare(settings.clone(), vec![Message::user("Hi")])
    }

    fn answer(&mut self, messages: Vec<Message>, retries: u64) -> Outcome {
        let mut request = self.settings.clone();
        let wants_trace = request.field("trace").is_some_and(|trace| trace != 0);
        if !wants_trace {
            request = request.trace(CANDIDATES);
        }
        if let Some(seed) = request.field("seed").as_ref().and_then(Value::as_u64) {
            request = request.seed(seed.wrapping_add(retries));
        }
        let prepared = self.prepare(request.clone(), messages.clone())?;
        if retries > 0 && prepared.settings().is_greedy() {
            note("greedy decoding has one answer; /set temperature 0.7 lets it vary");
        }

        self.interrupt.store(false, Ordering::Relaxed);
        let color_by = self.args.color_by.filter(|_| Out::stdout().has_color());
        let mut printer = ReplyPrinter::new(prepared.settings().n, color_by);
        let reply = printer.follow(prepared.stream()?, || self.interrupt.load(Ordering::Relaxed))?;
        let choice = reply.as_ref().map_or_else(|| printer.into_partial(), |reply| reply.choices[0].clone());
        let request = request.with_input(Input::Messages(messages.clone())).fallback_preset(Preset::Chat);
        self.last_answered = Some((request.seed(prepared.seed()), WhyQuery::default().choice(&choice)));
        self.messages = messages;
        self.messages.push(Message::from(&choice));
        (self.last_steps, self.retries) = (choice.trace.unwrap_or_default(), retries);

        let Some(mut reply) = reply else {
            note("stopped; the reply so far stays in the conversation, and /retry replaces it");
            return Ok(Status::Done);
        };
        reply.warnings.retain(|warning| self.is_news(warning));
        views::print_details(&reply, wants_trace)?;
        views::summarize(&reply, self.args.prices);
        Ok(Status::attention_if(views::needs_attention(&reply, false)))
    }

    fn is_news(&mut self, warning: &Warning) -> bool {
        use WarningCode::{HighTemperature, SchemaAnnotation, TopKWithTopP, UnknownField};
        if self.advised.contains(warning) {
            return false;
        }
        if matches!(warning.code, HighTemperature | SchemaAnnotation | TopKWithTopP | UnknownField) {
            self.advised.push(warning.clone());
        }
        true
    }

    fn retry(&mut self) -> Outcome {
        let asked = self.messages.iter().rposition(|message| message.role == Role::User);
        let asked = asked.ok_or_else(|| bad_input("there is no message to answer again yet"))?;
        self.answer(self.messages[..=asked].to_vec(), self.retries + 1)
    }

    fn undo(&mut self) -> Result<()> {
        let asked = self.messages.iter().rposition(|message| message.role == Role::User);
        self.messages.truncate(asked.ok_or_else(|| bad_input("there is no message to take back"))?);
        self.forget_last_reply();
        note(format!("taken back; the conversation has {}", counted(self.messages.len(), "message")));
        Ok(())
    }

    fn set_system(&mut self, text: Option<&str>) {
        let old = self.messages.iter().take_while(|message| message.role == Role::System).count();
        self.messages.splice(..old, text.map(Message::system));
        note(if text.is_some() { "the system message is set" } else { "there is no system message now" });
    }

    fn load(&mut self, path: &str) -> Result<()> {
        let (settings, messages) = saved::load(&saved::path_of(path), &self.settings)?;
        self.check(&settings).map_err(|error| bad_input(format!("{path}: {error}")))?;
        warn_all(settings.warnings());
        self.advised.extend_from_slice(settings.warnings());
        (self.settings, self.messages) = (settings, messages);
        self.forget_last_reply();
        note(format!("loaded {}", counted(self.messages.len(), "message")));
        Ok(())
    }

    fn forget_last_reply(&mut self) {
        (self.last_steps, self.last_answered, self.retries) = Default::default();
    }

    fn set(&mut self, name: &str, value: Value) -> Result<()> {
        let mut fields = self.settings.to_json();
        fields.insert(name.to_owned(), value);
        // Here the user types fields, not flags, so the engine's own wording is right.
        let settings = Request::from_json(self.first_bans.clone().into())?
            .with_json(fields.into())
            .map_err(bad_input)?;
        let before = self.check(&self.settings)?.settings().to_json();
        let after = self.check(&settings).map_err(bad_input)?.settings().to_json();
        // Setting one sampler field drops the fallback preset, which moves others.
        let moved = |key: &String| key == name || (key != "seed" && before.get(key) != after.get(key));
        for key in before
            .keys()
            .chain(after.keys().filter(|key| !before.contains_key(*key)))
            .filter(|key| moved(key))
        {
            let drawn = key == "seed" && settings.field("seed").is_none();
            match after.get(key).filter(|value| !value.is_null() && !drawn) {
                Some(value) => note(format!("{key} is {value}")),
                None => note(format!("{key} is not set")),
            }
        }
        self.settings = settings;
        Ok(())
    }

    fn list_settings(&self) -> Result<()> {
        let in_force = self.check(&self.settings)?.settings().to_json();
        let mut table = Table::new(["", ""]);
        for (name, value) in in_force.iter().filter(|(_, value)| !value.is_null()) {
            if matches!(name.as_str(), "preset" | "temperature" | "top_k" | "top_p" | "context")
                || self.settings.field(name).is_some()
            {
                table.row([styled(ACCENT, name), value.to_string().into()]);
            }
        }
        Out::stdout().write(table)
    }

    fn least_likely_steps(&self, count: usize) -> Result<()> {
        if self.last_steps.is_empty() {
            return Err(bad_input("there is no reply to explain yet"));
        }
        let mut steps: Vec<_> = self.last_steps.iter().enumerate().collect();
        steps.sort_by(|(_, a), (_, b)| a.logprob.total_cmp(&b.logprob));
        steps.truncate(count);
        steps.sort_by_key(|&(index, _)| index);
        Out::stdout().write(views::steps_table(
            &self.last_steps,
            steps.into_iter().map(|(index, _)| index),
            true,
        ))
    }

    fn causes(&self, span: Option<&str>) -> Result<()> {
        /// How long Ctrl-C may go unnoticed.
        const PATIENCE: Duration = Duration::from_millis(20);
        let Some((request, mut query)) = self.last_answered.clone() else { return Ok(()) };
        if let Some(span) = span {
            query = query.span(span);
        }
        self.interrupt.store(false, Ordering::Relaxed);
        let ((engine, handle), prompt) = (self.engine.cancellable(), request.input().cloned());
        let work =
            std::thread::spawn(move || engine.why_with_progress(request, &query, work_progress("tokens")));
        while !work.is_finished() && !self.interrupt.load(Ordering::Relaxed) {
            std::thread::sleep(PATIENCE);
        }
        drop(handle);
        let mut out = Out::stdout();
        match work.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
            Ok(why) => {
                let causes = views::causes(&why, prompt.as_ref().filter(|_| out.has_color()), &out);
                out.line("")?;
                out.write(causes)?;
            }
            Err(_) if self.interrupt.load(Ordering::Relaxed) => note("stopped"),
            // The steps have been shown, and a script that asked only for those must go on.
            Err(error) if span.is_none() => {
                note(format!("its causes cannot be measured: {}", error.problem()))
            }
            Err(error) => return Err(bad_input(error)),
        }
        Ok(())
    }
}

fn help() -> Result<()> {
    let mut table = Table::new(["", ""]);
    for (name, arguments, what) in COMMANDS {
        table.row([styled(ACCENT, name).plain(format!(" {arguments}")), what.into()]);
    }
    let mut out = Out::stdout();
    out.write(table)?;
    out.line("A backslash at the end of a line continues it. Start with // to send a slash.")
}
