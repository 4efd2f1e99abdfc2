//! The changes that can make a template take a history. None removes anything that was said.

use std::collections::HashMap;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::tools::write_calls;
use super::turn::{Content, Turn, arguments, arguments_text};
use crate::{Dialect, Tokenizer};

/// One kind of change to a history. They stand in the order in which they are made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Repair {
    /// Arguments that are not a JSON object become one that holds their text.
    WrapArguments,
    /// Ids become nine letters and digits, and each result names its tool.
    RenameCalls,
    /// Each of several calls gets a turn of its own, with its result after it.
    SplitCalls,
    /// The text of a turn that calls becomes a turn before it.
    SplitText,
    /// A result that follows no call becomes a user's turn.
    StrayResults,
    /// Every result becomes a user's turn.
    ResultsAsUser,
    /// Calls become text, in the dialect.
    CallsAsText,
    /// The system messages at the start become one.
    JoinSystems,
    /// A later system message becomes a user's turn where it stands.
    LateSystems,
    /// The system message goes before the user's first words.
    SystemAsUser,
    /// Turns that say nothing go.
    DropEmpty,
    /// Neighbouring turns of one speaker become one.
    MergeTurns,
    /// A word or two stand in for a speaker who has missed a turn.
    FillTurns,
    /// The whole conversation becomes one turn of the user's, which names each speaker.
    OneTurn,
}

impl Repair {
    /// From the one that takes the least liberty to the one that takes the most.
    pub(super) const MILDEST_FIRST: [Self; 14] = [
        Self::RenameCalls,
        Self::WrapArguments,
        Self::JoinSystems,
        Self::SplitCalls,
        Self::LateSystems,
        Self::StrayResults,
        Self::DropEmpty,
        Self::MergeTurns,
        Self::SplitText,
        Self::FillTurns,
        Self::SystemAsUser,
        Self::CallsAsText,
        Self::ResultsAsUser,
        Self::OneTurn,
    ];

    /// What was done, for a warning.
    pub fn description(self) -> &'static str {
        match self {
            Self::WrapArguments => "arguments that are not a JSON object were put in one",
            Self::RenameCalls => "calls were given ids of nine letters and digits",
            Self::SplitCalls => "parallel calls were split into turns",
            Self::SplitText => "text beside a call was made a turn of its own",
            Self::StrayResults => "tool results that follow no call were given as the user's turns",
            Self::ResultsAsUser => "tool results were given as the user's turns",
            Self::CallsAsText => "earlier calls were written as text",
            Self::JoinSystems => "the system messages were joined",
            Self::LateSystems => "later system messages were given as the user's turns, in their places",
            Self::SystemAsUser => "the system message was put before the user's first words",
            Self::DropEmpty => "empty turns were left out",
            Self::MergeTurns => "neighbouring turns of one role were merged",
            Self::FillTurns => "\"Continue.\" or \"OK.\" was added so that the roles alternate",
            Self::OneTurn => "the conversation was written out as one turn of the user's",
        }
    }

    pub(super) fn apply(self, mut turns: Vec<Turn>, dialect: &Dialect, tokenizer: &Tokenizer) -> Vec<Turn> {
        match self {
            Self::WrapArguments => turns.iter_mut().flat_map(|turn| &mut turn.calls).for_each(wrap_arguments),
            Self::RenameCalls => rename_calls(&mut turns),
            Self::SplitCalls => return split_calls(turns),
            Self::SplitText => return turns.into_iter().flat_map(split_text).collect(),
            Self::StrayResults => results_as_user(&mut turns, false),
            Self::ResultsAsUser => results_as_user(&mut turns, true),
            Self::CallsAsText => {
                for turn in turns.iter_mut().filter(|turn| !turn.calls.is_empty()) {
                    let calls = write_calls(&std::mem::take(&mut turn.calls), dialect, tokenizer);
                    turn.content = std::mem::take(&mut turn.content).join("\n", calls);
                }
            }
            Self::JoinSystems => {
                let later = turns.split_off(turns.iter().take_while(|turn| turn.is("system")).count());
                return [merged(turns, |_, _| true), later].concat();
            }
            Self::LateSystems => {
                for turn in turns.iter_mut().skip(1).filter(|turn| turn.is("system")) {
                    *turn =
                        Turn::new("user", Content::from("System message:").join("\n", turn.content.clone()));
                }
            }
            Self::SystemAsUser => system_as_user(&mut turns),
            Self::DropEmpty => {
                let last = turns.pop();
                turns.retain(|turn| !(turn.is_speech() && turn.content.is_blank()));
                turns.extend(last);
            }
            Self::MergeTurns => {
                let alike =
                    |a: &Turn, b: &Turn| a.is_speech() && b.is_speech() && a.is("user") == b.is("user");
                return merged(turns, alike);
            }
            Self::FillTurns => return fill_turns(turns),
            Self::OneTurn => return one_turn(turns),
        }
        turns
    }
}

fn wrap_arguments(call: &mut Value) {
    if arguments(call).is_none() {
        call["function"]["arguments"] = json!({"invalid_json": arguments_text(call)}).to_string().into();
    }
}

fn rename_calls(turns: &mut [Turn]) {
    let short = |id: &Value| match id.as_str().unwrap_or_default() {
        id if id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()) => id.to_owned(),
        id => Sha256::digest(id).iter().take(9).map(|byte| char::from(b'a' + byte % 26)).collect(),
    };
    let mut names = HashMap::new();
    for turn in turns {
        for call in &mut turn.calls {
            let id = short(&call["id"]);
            names.insert(id.clone(), call["function"]["name"].clone());
            call["id"] = id.into();
        }
        if turn.is("tool") {
            let id = short(&turn.fields["tool_call_id"]);
            if let Some(name) = names.get(&id).filter(|_| turn.fields["name"].is_null()) {
                turn.fields["name"] = name.clone();
            }
            turn.fields["tool_call_id"] = id.into();
        }
    }
}

fn split_calls(turns: Vec<Turn>) -> Vec<Turn> {
    let (mut split, mut turns) = (Vec::new(), turns.into_iter().peekable());
    while let Some(mut turn) = turns.next() {
        if turn.calls.len() < 2 {
            split.push(turn);
            continue;
        }
        let mut results: Vec<_> =
            std::iter::from_fn(|| turns.next_if(|next| next.is("tool"))).map(Some).collect();
        let mut places = HashMap::<_, Vec<_>>::new();
        for (place, result) in results.iter().flatten().enumerate().collect::<Vec<_>>().into_iter().rev() {
            places.entry(result.fields["tool_call_id"].to_string()).or_default().push(place);
        }
        for call in std::mem::take(&mut turn.calls) {
            let place = places.get_mut(&call["id"].to_string()).and_then(Vec::pop);
            split
                .push(Turn { calls: vec![call], ..std::mem::replace(&mut turn, Turn::new("assistant", "")) });
            split.extend(place.and_then(|place| results[place].take()));
        }
        split.extend(results.into_iter().flatten());
    }
    split
}

fn split_text(mut turn: Turn) -> Vec<Turn> {
    if turn.calls.is_empty() || turn.content.is_blank() {
        return vec![turn];
    }
    vec![Turn::new("assistant", std::mem::take(&mut turn.content)), turn]
}

fn results_as_user(turns: &mut [Turn], all: bool) {
    let (mut names, mut follows_call) = (HashMap::new(), false);
    for turn in turns {
        names
            .extend(turn.calls.iter().map(|call| (call["id"].to_string(), call["function"]["name"].clone())));
        if !turn.is("tool") {
            follows_call = !turn.calls.is_empty();
        } else if all || !follows_call {
            let name = names.get(&turn.fields["tool_call_id"].to_string()).unwrap_or(&turn.fields["name"]);
            let heading = format!("Result of {}:", name.as_str().unwrap_or("a tool"));
            *turn = Turn::new("user", Content::from(heading).join("\n", std::mem::take(&mut turn.content)));
        }
    }
}

fn system_as_user(turns: &mut Vec<Turn>) {
    match &mut turns[..] {
        [system, user, ..] if system.is("system") && user.is("user") => {
            user.prepend(std::mem::take(&mut system.content));
            turns.remove(0);
        }
        [system, ..] if system.is("system") => system.fields["role"] = "user".into(),
        _ => {}
    }
}

fn merged(turns: Vec<Turn>, belong_together: impl Fn(&Turn, &Turn) -> bool) -> Vec<Turn> {
    let mut merged: Vec<Turn> = Vec::new();
    for turn in turns {
        match merged.last_mut() {
            Some(last) if belong_together(last, &turn) => last.append(turn.content),
            _ => merged.push(turn),
        }
    }
    merged
}

fn fill_turns(turns: Vec<Turn>) -> Vec<Turn> {
    let filler =
        |is_user| if is_user { Turn::new("user", "Continue.") } else { Turn::new("assistant", "OK.") };
    let (mut filled, mut spoken) = (Vec::new(), 0_usize);
    for turn in turns {
        let users_turn = spoken.is_multiple_of(2);
        let is_early_call = spoken == 0 && !turn.calls.is_empty();
        if is_early_call || (turn.is_speech() && turn.is("user") != users_turn) {
            filled.push(filler(users_turn));
            spoken += 1;
        }
        spoken += usize::from(turn.is_speech());
        filled.push(turn);
    }
    if spoken == 0 {
        filled.push(filler(true));
    }
    filled
}

/// A last turn of the assistant's stays, as it may be one to continue.
fn one_turn(mut turns: Vec<Turn>) -> Vec<Turn> {
    let last = turns.pop_if(|turn| turn.is("assistant"));
    let line = |all: Content, turn: Turn| {
        let speaker = Content::from(format!("{}:", turn.fields["role"].as_str().unwrap_or_default()));
        all.join("\n\n", speaker.join(" ", turn.content))
    };
    [Turn::new("user", turns.into_iter().fold(Content::default(), line))].into_iter().chain(last).collect()
}
