//! The actions that can load a run's model, and generate again.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result};
use pellucid_engine::{Choice, Engine, Step, TextBans, request_memory};
use pellucid_problem::{excerpt, listed};
use pellucid_server::{Config, Models};
use pellucid_store::compare::{Change, first_difference};
use pellucid_store::{FieldStep, Run, Store};
use serde_json::{Value, json};

use crate::commands::serve;
use crate::flags::{self, ModelFlags, read_ban_file};
use crate::outcome::{Outcome, Status, bad_input};
use crate::terminal::numbers::{counted, grouped};
use crate::terminal::style::{BAD, BOLD, DIM, GOOD, PLAIN};
use crate::terminal::{Out, Styled, Table, note, quoted, styled, warn};
use crate::views;

/// The model's flags, where the default is not the usual model but the run's own.
#[derive(Debug, clap::Args)]
#[command(mut_arg("model", |flag| {
    flag.env(None).default_value("").hide_default_value(true).help("The model, if it has moved [default: the run's own]")
}))]
struct OwnModel {
    #[command(flatten)]
    flags: ModelFlags,
}

/// Loads a run's model, with any `flags` in place of what it stored.
pub fn load_model_of(run: &Run, flags: &ModelFlags, bans: &[PathBuf]) -> Result<Engine> {
    let mut builder = flags.or_stored(run)?.builder();
    for path in bans {
        builder = builder.ban(read_ban_file(path)?);
    }
    builder.load().with_context(|| format!("cannot load the model of run {}", run.id))
}

#[derive(Debug, clap::Args)]
struct Tracing {
    /// Which of the reply's choices, from 0
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = flags::count)]
    choice: usize,
    /// How many candidates to show
    #[arg(long, value_name = "N", default_value = "10")]
    trace: NonZeroUsize,
    #[command(flatten)]
    model: OwnModel,
}

impl Tracing {
    /// The step at `index`, and its picture.
    fn step(&self, run: &Run, index: usize) -> Result<(Step, Styled)> {
        let engine = load_model_of(run, &self.model.flags, &[])?;
        let step = run.steps(&engine, self.choice, index, self.trace.get())?.swap_remove(index);
        let picture = self.draw(run, &engine, index, &step)?;
        Ok((step, picture))
    }

    /// The least sure step of the value at `pointer`, and its picture.
    fn field(&self, run: &Run, pointer: &str) -> Result<(FieldStep, Styled)> {
        let engine = load_model_of(run, &self.model.flags, &[])?;
        let pointer = if pointer.starts_with('/') { pointer.to_owned() } else { format!("/{pointer}") };
        let found = run.field_step(&engine, self.choice, &pointer, self.trace.get())?;
        let mut picture = Styled::from(format!("{} has confidence {:.3}\n", found.field, found.confidence));
        picture.append(self.draw(run, &engine, found.step - 1, &found.trace)?);
        Ok((found, picture))
    }

    fn draw(&self, run: &Run, engine: &Engine, index: usize, step: &Step) -> Result<Styled> {
        let tokenizer = engine.tokenizer();
        let before =
            engine.detokenize(&run.choice(self.choice)?.token_ids[index.saturating_sub(12)..index])?;
        let mut picture = styled(BOLD, format!("run {}, step {}", run.id, grouped(index + 1)));
        picture.push(DIM, if index > 0 { format!(", after {}\n", quoted(&before)) } else { "\n".to_owned() });
        picture.append(views::distribution(
            step,
            tokenizer.vocab_size(),
            |id| tokenizer.token(id).bytes,
            &Out::stdout(),
        ));
        Ok(picture)
    }
}

/// Show a run, or trace one of its steps again
#[derive(Debug, clap::Args)]
pub struct Show {
    /// The run, or a response that it gave
    id: String,
    /// Trace the reply's Nth token, from 1
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    step: Option<u32>,
    /// Trace the least sure token of a JSON value, as in /amount
    #[arg(long, value_name = "POINTER", conflicts_with = "step")]
    field: Option<String>,
    /// Open it in the explorer, on a free port of this machine, until Ctrl-C
    #[arg(long, conflicts_with_all = ["step", "field", "json"])]
    pub open: bool,
    #[command(flatten)]
    tracing: Tracing,
}

impl Show {
    /// Serves the run's own model, and adds nothing to the store.
    pub fn open(self, store: Store) -> Outcome {
        let run = store.get(&self.id)?;
        run.choice(self.tracing.choice)?;
        if run.server_bans() > 0 {
            return Err(bad_input(format!(
                "run {} was made under a server's bans, and the explorer could show them",
                run.id
            )));
        }
        let engine = load_model_of(&run, &self.tracing.model.flags, &[])?;
        let mut models = Models::new(request_memory(&engine).clone(), TextBans::default());
        models.add_generator(engine.name().to_owned(), engine, None);
        let config = Config { port: 0, runs: Some(store.into()), ..Config::default() };
        serve::listen(models, config, |url| {
            let page = format!("{url}/#run={}&choice={}", run.id, self.tracing.choice);
            note(format!("the run is at {page}; Ctrl-C ends this"));
            serve::open_browser(&page);
        })
    }

    pub fn run(self, store: &Store, as_json: bool) -> Result<()> {
        let (run, mut out) = (store.get(&self.id)?, Out::stdout());
        if let Some(pointer) = &self.field {
            let (found, picture) = self.tracing.field(&run, pointer)?;
            return if as_json { out.json(&found) } else { out.write(picture) };
        }
        match self.step.map(|step| self.tracing.step(&run, step as usize - 1)).transpose()? {
            Some((step, _)) if as_json => out.json(&step),
            Some((_, picture)) => out.write(picture),
            None if as_json => out.json(&super::to_json(&run)),
            None => out.write(describe(&run)),
        }
    }
}

fn describe(run: &Run) -> Styled {
    let Run { reply, model, .. } = run;
    let mut given = run.request.clone();
    let input =
        ["prompt", "messages"].into_iter().find_map(|name| given.shift_remove(name)).unwrap_or_default();
    let row = match &run.rows[..] {
        [] => String::new(),
        [row] => format!(", for row {row}"),
        rows => format!(", for the rows {}", listed(rows)),
    };
    let options = [("quantize", &model.quantize), ("kv", &model.kv)];
    let options = options.iter().filter_map(|(flag, value)| Some(format!(" --{flag} {}", value.as_ref()?)));
    let lora = model.lora.iter().map(|file| format!(" --lora {file}"));
    let options: String =
        options.chain(lora).chain(model.vector.iter().map(|file| format!(" --vector {file}"))).collect();
    let (usage, timings) = (reply.usage, reply.timings);
    let mut table = Table::new(["", ""]);
    for (name, value) in [
        ("run", run.id.clone()),
        ("made", format!("{} by pellucid {} {}{row}", run.created, run.version, run.source)),
        ("model", format!("{}{options}", model.name)),
        ("fingerprint", reply.fingerprint.clone()),
        ("seed", reply.seed.to_string()),
        ("fields", excerpt(&Value::from(given).to_string(), 300)),
        ("tokens", format!("{} in, {} out", grouped(usage.prompt_tokens), grouped(usage.completion_tokens))),
        (
            "timings",
            format!(
                "first token in {:.0} ms, then {:.1} a second",
                timings.first_token_ms, timings.decode_tokens_per_s
            ),
        ),
    ] {
        table.row([styled(DIM, name), value.into()]);
    }

    let mut text = Styled::from(table);
    let section = |text: &mut Styled, heading: String, body: &Value| {
        text.push(DIM, format!("\n── {heading} ──\n"));
        text.append(body.as_str().map_or_else(|| body.to_string(), str::to_owned) + "\n");
    };
    match input.as_array().filter(|items| items.iter().all(Value::is_object)) {
        Some(messages) => messages.iter().for_each(|it| {
            section(&mut text, it["role"].as_str().unwrap_or_default().into(), &it["content"])
        }),
        None => section(&mut text, "prompt".to_owned(), &run.prompt().into()),
    }
    for choice in &reply.choices {
        if let Some(reasoning) = &choice.reasoning {
            section(&mut text, "thinking".to_owned(), &json!(reasoning));
        }
        let sure = choice
            .confidence
            .as_ref()
            .map(|sure| format!(", confidence {:.3}", sure.value))
            .unwrap_or_default();
        section(
            &mut text,
            format!("choice {}, ended by {}{sure}", choice.index, choice.stop_cause.as_str()),
            &json!(choice.text),
        );
        for call in &choice.tool_calls {
            section(&mut text, format!("call to {}", call.name), &json!(call.arguments));
        }
        if let Some(table) = confidence_by_field(choice) {
            text.push(PLAIN, "\n");
            text.append(table);
        }
    }
    text
}

fn confidence_by_field(choice: &Choice) -> Option<Table> {
    let fields = &choice.confidence.as_ref().filter(|sure| !sure.fields.is_empty())?.fields;
    let document: Value = serde_json::from_str(&choice.text).unwrap_or_default();
    let mut table = Table::new(["field", "value", ">confidence", "runner-up"]);
    for (pointer, sure) in fields {
        let value = document.pointer(pointer).map(|value| excerpt(&value.to_string(), 40));
        let runner_up = sure.runner_up.as_deref().map(quoted).unwrap_or_default();
        table.row([pointer.clone(), value.unwrap_or_default(), format!("{:.3}", sure.value), runner_up]);
    }
    Some(table)
}

/// Generate a run again, and confirm that it comes out the same to the bit
#[derive(Debug, clap::Args)]
pub struct Replay {
    /// The run, or a response that it gave
    id: String,
    /// For a run of `serve --ban-file`: the same file, which a store never holds [repeatable]
    #[arg(long, value_name = "FILE")]
    ban_file: Vec<PathBuf>,
    #[command(flatten)]
    model: OwnModel,
}

impl Replay {
    pub fn run(self, store: &Store, as_json: bool) -> Outcome {
        let (run, mut out) = (store.get(&self.id)?, Out::stdout());
        let replay = run.replay(&load_model_of(&run, &self.model.flags, &self.ban_file)?)?;
        if as_json {
            out.json(&replay)?;
        } else {
            let tokens =
                counted(run.reply.choices.iter().map(|choice| choice.token_ids.len()).sum(), "token");
            out.line(match replay.identical {
                true => styled(GOOD, "identical")
                    .plain(format!(": run {} gave the same {tokens} and figures", run.id)),
                false => {
                    styled(BAD, "different").plain(format!(": run {} did not come out the same", run.id))
                }
            })?;
            out.write(changes(["stored", "now"], replay.differences.iter().chain(&replay.causes)))?;
        }
        Ok(Status::attention_if(!replay.identical))
    }
}

/// Compare two runs: their settings, their JSON fields, and the first token where they part
#[derive(Debug, clap::Args)]
pub struct Diff {
    /// One run
    first: String,
    /// The other
    second: String,
    #[command(flatten)]
    tracing: Tracing,
}

impl Diff {
    pub fn run(self, store: &Store, as_json: bool) -> Result<()> {
        let (first, second, mut out) = (store.get(&self.first)?, store.get(&self.second)?, Out::stdout());
        let choice = self.tracing.choice;
        let sides =
            [(&first, &first.choice(choice)?.token_ids), (&second, &second.choice(choice)?.token_ids)];
        let (index, differences) = (first_difference(sides[0].1, sides[1].1), first.changes_to(&second));
        let fields = first.field_changes_to(&second, choice);
        // One side may have ended there, or its model may be gone; the other is still worth seeing.
        let steps = sides.map(|(run, tokens)| {
            let step = self.tracing.step(run, index.filter(|&index| index < tokens.len())?);
            step.inspect_err(|error| warn(format!("{error:#}"))).ok()
        });
        if as_json {
            let steps = steps.map(|step| step.map(|(step, _)| step));
            let step = index.map(|index| index + 1);
            return out.json(
                &json!({"runs": [first.id, second.id], "changes": differences, "fields": fields, "step": step, "steps": steps}),
            );
        }
        out.write(changes([&first.id, &second.id], &differences))?;
        match &fields {
            Some(fields) if !fields.is_empty() => {
                out.line(format!("the replies differ in {}", counted(fields.len(), "field")))?;
                out.write(changes([&first.id, &second.id], fields))?;
            }
            Some(_) if index.is_some() => {
                out.line("the replies are the same JSON, written with other tokens")?
            }
            _ => {}
        }
        let Some(index) = index else { return out.line("the two replies have the same tokens") };
        out.line(format!("the replies part at step {}", grouped(index + 1)))?;
        for ((run, tokens), step) in sides.into_iter().zip(steps) {
            match step {
                Some((_, picture)) => out.write(Styled::from("\n")).and_then(|()| out.write(picture))?,
                None if index == tokens.len() => out.line(format!("\nrun {} ends before it", run.id))?,
                None => out.line(format!("\nrun {} has the token {} there", run.id, tokens[index]))?,
            }
        }
        Ok(())
    }
}

fn changes<'a>(sides: [&str; 2], changes: impl IntoIterator<Item = &'a Change>) -> Styled {
    let (mut table, mut changes) = (Table::new(["", sides[0], sides[1]]), changes.into_iter().peekable());
    if changes.peek().is_none() {
        return Styled::default();
    }
    let shown =
        |value: &Value| if value.is_null() { "none".to_owned() } else { excerpt(&value.to_string(), 48) };
    changes.for_each(|change| table.row([change.what.clone(), shown(&change.before), shown(&change.after)]));
    table.into()
}
