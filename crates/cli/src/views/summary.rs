//! What is said after a reply, and whether it needs attention.

use pellucid_engine::{Choice, FinishReason, Reply, Request, StopCause};
use serde_json::Value;

use crate::flags::PriceFlags;
use crate::terminal::numbers::{cost, counted, grouped, milliseconds, percent};
use crate::terminal::{note, quoted, warn_all};

/// Prints the warnings, and then tokens, time to the first, speed and the seed.
pub fn summarize(reply: &Reply, prices: PriceFlags) {
    warn_all(&reply.warnings);
    if let [choice] = reply.choices.as_slice()
        && is_constrained(reply)
    {
        confidence(choice).into_iter().for_each(note);
    }
    let (usage, timings) = (reply.usage, reply.timings);
    let of_which =
        |count, what| if count > 0 { format!(" ({} {what})", grouped(count)) } else { String::new() };
    let parts = [
        Some(format!(
            "{} in{}, {} out{}",
            counted(usage.prompt_tokens, "token"),
            of_which(usage.cached_tokens, "cached"),
            grouped(usage.completion_tokens),
            of_which(usage.reasoning_tokens, "thinking"),
        )),
        (usage.completion_tokens > 0)
            .then(|| format!("first token in {}", milliseconds(timings.first_token_ms))),
        (timings.decode_tokens_per_s > 0.0).then(|| format!("{:.1} tokens/s", timings.decode_tokens_per_s)),
        prices
            .cost(usage.prompt_tokens, usage.completion_tokens)
            .map(|amount| format!("cost {}", cost(amount))),
        Some(format!("seed {}", reply.seed)),
    ];
    note(parts.into_iter().flatten().collect::<Vec<_>>().join(" · "));
}

/// Says so if the preset in `settings` is ours, and not one that the user asked for.
pub fn mention_fallback(request: &Request, settings: &serde_json::Map<String, Value>) {
    if let Some(preset) = settings.get("preset").and_then(Value::as_str)
        && request.field("preset").is_none()
    {
        let (temperature, top_p) = (&settings["temperature"], &settings["top_p"]);
        note(format!(
            "using --preset {preset} (temperature {temperature}, top-p {top_p}), as no sampler field is set"
        ));
    }
}

fn confidence(choice: &Choice) -> Option<String> {
    /// The rest of a long list is in `--json`.
    const LABELS_SHOWN: usize = 8;
    if let Some(labels) = &choice.labels {
        let mut ranked = Vec::from_iter(labels);
        ranked.sort_by(|a, b| b.1.total_cmp(a.1));
        let shown = ranked
            .iter()
            .take(LABELS_SHOWN)
            .map(|&(label, &share)| format!("{} {}", quoted(label), percent(share)));
        let rest = (ranked.len() > LABELS_SHOWN).then(|| format!("{} more", ranked.len() - LABELS_SHOWN));
        return Some(shown.chain(rest).collect::<Vec<_>>().join(" · "));
    }
    let confidence = choice.confidence.as_ref()?;
    let mut line = format!("confidence {}", percent(confidence.value));
    if let Some((pointer, field)) = confidence.fields.iter().min_by(|a, b| a.1.value.total_cmp(&b.1.value)) {
        line.extend((!pointer.is_empty()).then(|| format!(", lowest at {pointer}")));
        line.extend(field.runner_up.as_ref().map(|token| format!(", where {} came second", quoted(token))));
    }
    Some(line)
}

/// Whether a choice is not what its constraint promised or, under `strict`, was cut at all.
pub fn needs_attention(reply: &Reply, strict: bool) -> bool {
    let must_be_whole = strict || is_constrained(reply);
    reply.choices.iter().any(|choice| {
        let cut = choice.finish_reason == FinishReason::Length || choice.stop_cause == StopCause::Loop;
        choice.closed_early || choice.stop_cause == StopCause::DeadEnd || (cut && must_be_whole)
    })
}

fn is_constrained(reply: &Reply) -> bool {
    let setting = |name| reply.settings.get(name).filter(|value| !value.is_null());
    ["regex", "grammar", "choice", "labels", "quote_from"].into_iter().any(|name| setting(name).is_some())
        || setting("response_format").is_some_and(|format| format["type"] != "text")
        || setting("tool_choice").is_some_and(|choice| choice != "none" && choice != "auto")
}
