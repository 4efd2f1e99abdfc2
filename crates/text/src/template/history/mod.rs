//! Fits a history to a template that would refuse it or leave some of it out.
//!
//! No template is known by name. Each message and call gets a mark, and the template renders that. If it fails,
//! or a mark is missing, repairs are added from the mildest on until all is there, and those that were not
//! needed are taken away again. Each repair works where the fault is, so the prompt before it stays cached.

mod repairs;
mod tools;
mod turn;

use std::collections::HashSet;

use serde_json::Value;

pub use self::repairs::Repair;
use self::turn::{Turn, arguments, arguments_text};
use super::{Chat, ChatTemplate, Prompt};
use crate::{Dialect, Error, Result, Tokenizer};

/// A mark is this, a number and `x`. No template escapes or splits letters and digits.
const MARK: &str = "zqpellucid";

/// Whether the reply is to call tools, and which.
#[derive(Clone, Copy, Debug)]
pub enum Calling<'a> {
    /// It will not.
    Never,
    /// The model decides.
    Optional(&'a [Value]),
    /// It has to.
    Required(&'a [Value]),
}

/// A history on its way into a template.
struct Fitting<'a> {
    template: &'a ChatTemplate,
    chat: Chat<'a>,
    dialect: &'a Dialect,
    calling: Calling<'a>,
    tokenizer: &'a Tokenizer,
}

/// Why a history does not fit.
enum Misfit {
    Refused(Error),
    /// The index of a message that is not all in the prompt.
    Lost(usize),
}

impl ChatTemplate {
    /// As [`render`](Self::render), with all that was said in the prompt, and with the tools described where the
    /// template does not do it. Also gives the repairs that this took.
    pub fn render_fitted(
        &self,
        chat: &Chat,
        dialect: &Dialect,
        calling: Calling,
        tokenizer: &Tokenizer,
    ) -> Result<(Prompt, Vec<Repair>)> {
        let tools = if self.supports_tools() { chat.tools } else { &[] };
        let fitting = Fitting { template: self, chat: Chat { tools, ..*chat }, dialect, calling, tokenizer };
        let turns: Vec<_> = chat.messages.iter().map(Turn::from_json).collect();
        let repairs = fitting.find_repairs(&turns)?;
        let prompt = fitting.with_chat(turns, &repairs, |chat| self.render(chat, tokenizer))?;
        Ok((prompt, repairs))
    }
}

impl Fitting<'_> {
    fn find_repairs(&self, turns: &[Turn]) -> Result<Vec<Repair>> {
        let (marked, owners) = marked(turns);
        let check = |repairs: &[Repair]| {
            let text = self.with_chat(marked.clone(), repairs, |chat| self.template.render_text(chat));
            let text = text.map_err(Misfit::Refused)?.0;
            let marks = text.split(MARK).skip(1).filter_map(|rest| rest.split_once('x')?.0.parse().ok());
            let found: HashSet<usize> = marks.collect();
            (0..owners.len())
                .find(|mark| !found.contains(mark))
                .map_or(Ok(()), |mark| Err(Misfit::Lost(owners[mark])))
        };
        let Err(misfit) = check(&[]) else { return Ok(Vec::new()) };
        let all = &Repair::MILDEST_FIRST;
        let Some(enough) = (1..=all.len()).find(|&count| check(&all[..count]).is_ok()) else {
            return match misfit {
                // The marks may be what it refuses. If not, the real history gets the same error.
                Misfit::Refused(_) if self.renders(turns) => Ok(Vec::new()),
                Misfit::Refused(error) => Err(error),
                Misfit::Lost(index) => Err(Error::Render(format!(
                    "the chat template leaves out messages[{index}], however the conversation is arranged"
                ))),
            };
        };
        let mut repairs = all[..enough].to_vec();
        for index in (0..enough - 1).rev() {
            let fewer = [&repairs[..index], &repairs[index + 1..]].concat();
            if check(&fewer).is_ok() {
                repairs = fewer;
            }
        }
        repairs.sort();
        Ok(repairs)
    }

    fn renders(&self, turns: &[Turn]) -> bool {
        self.with_chat(turns.to_vec(), &[], |chat| self.template.render_text(chat)).is_ok()
    }

    /// Describes the tools, makes the repairs, and gives `render` what comes of that.
    fn with_chat<T>(&self, mut turns: Vec<Turn>, repairs: &[Repair], render: impl FnOnce(&Chat) -> T) -> T {
        let (lists_tools, is_generic) = (self.template.supports_tools(), self.dialect == Dialect::GENERIC);
        match self.calling {
            Calling::Optional(tools) if !lists_tools => {
                tools::offer(&mut turns, tools, self.dialect, self.tokenizer)
            }
            Calling::Optional(_) if is_generic => tools::offer(&mut turns, &[], self.dialect, self.tokenizer),
            Calling::Required(tools) if !lists_tools => tools::demand(&mut turns, tools),
            _ => {}
        }
        let mut repairs = repairs.to_vec();
        if is_generic && !lists_tools {
            repairs.push(Repair::CallsAsText);
        }
        // The repair keeps a last turn, which may be one to continue.
        if repairs.contains(&Repair::DropEmpty) && !self.chat.continue_final_message {
            let is_empty =
                |turn: &mut Turn| turn.is("assistant") && turn.is_speech() && turn.content.is_blank();
            while turns.len() > 1 && turns.pop_if(is_empty).is_some() {}
        }
        repairs.sort();
        for repair in repairs {
            turns = repair.apply(turns, self.dialect, self.tokenizer);
        }
        // A template that knows calls but not tools writes an empty turn for an empty content.
        let messages: Vec<_> = turns.iter().map(|turn| turn.to_json(!lists_tools)).collect();
        let markup: Vec<_> = turns.into_iter().map(|turn| turn.content.markup).collect();
        render(&Chat { messages: &messages, markup: &markup, ..self.chat })
    }
}

/// The history with a mark after each text and in each call, and for each mark the index of its message.
fn marked(turns: &[Turn]) -> (Vec<Turn>, Vec<usize>) {
    let (mut turns, mut owners) = (turns.to_vec(), Vec::new());
    for (index, turn) in turns.iter_mut().enumerate() {
        let mut mark = || {
            owners.push(index);
            format!("{MARK}{}x", owners.len() - 1)
        };
        if !turn.content.is_blank() || turn.is("tool") {
            turn.content.text += &mark();
        }
        for call in &mut turn.calls {
            call["function"]["arguments"] = match arguments(call) {
                Some(mut object) => {
                    object["mark"] = mark().into();
                    object.to_string().into()
                }
                None => format!("{}{}", arguments_text(call), mark()).into(),
            };
        }
    }
    (turns, owners)
}
