//! What `/metrics` reports.

use pellucid_engine::{Reply, Stats};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

pub(crate) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// What the server counts itself. The engine's figures are read when they are asked for.
pub(crate) struct Metrics {
    responses: Family<[(&'static str, String); 2], Counter>,
    choices: Family<[(&'static str, &'static str); 2], Counter>,
    cancelled: Counter,
    prompt_tokens: Counter,
    cached_tokens: Counter,
    completion_tokens: Counter,
    queue_seconds: Histogram,
    first_token_seconds: Histogram,
    decode_tokens_per_second: Histogram,
}

impl Default for Metrics {
    fn default() -> Self {
        let seconds = || Histogram::new(exponential_buckets(0.005, 2.0, 16));
        Self {
            responses: Family::default(),
            choices: Family::default(),
            cancelled: Counter::default(),
            prompt_tokens: Counter::default(),
            cached_tokens: Counter::default(),
            completion_tokens: Counter::default(),
            queue_seconds: seconds(),
            first_token_seconds: seconds(),
            decode_tokens_per_second: Histogram::new(exponential_buckets(1.0, 2.0, 13)),
        }
    }
}

impl Metrics {
    pub fn count_response(&self, route: String, status: u16) {
        self.responses.get_or_create(&[("route", route), ("status", status.to_string())]).inc();
    }

    pub fn count_cancelled(&self) {
        self.cancelled.inc();
    }

    pub fn count_reply(&self, reply: &Reply) {
        for choice in &reply.choices {
            let labels = [
                ("finish_reason", choice.finish_reason.as_str()),
                ("stop_cause", choice.stop_cause.as_str()),
            ];
            self.choices.get_or_create(&labels).inc();
        }
        self.prompt_tokens.inc_by(reply.usage.prompt_tokens as u64);
        self.cached_tokens.inc_by(reply.usage.cached_tokens as u64);
        self.completion_tokens.inc_by(reply.usage.completion_tokens as u64);
        self.queue_seconds.observe(reply.timings.queue_ms / 1e3);
        if reply.usage.completion_tokens > 0 {
            self.first_token_seconds.observe(reply.timings.first_token_ms / 1e3);
        }
        if reply.timings.decode_tokens_per_s > 0.0 {
            self.decode_tokens_per_second.observe(reply.timings.decode_tokens_per_s);
        }
    }

    /// The text that Prometheus scrapes.
    pub fn render(&self, stats: &Stats) -> Result<String, std::fmt::Error> {
        let mut registry = Registry::with_prefix("pellucid");
        for (name, help, value) in [
            ("requests_queued", "Requests that no forward pass has reached yet", stats.queued),
            ("sequences_waiting", "Sequences that hold no KV pages: new or preempted", stats.waiting),
            ("sequences_running", "Sequences that hold KV pages", stats.running),
            ("kv_pages_used", "KV pages that sequences hold", stats.kv_pages_used),
            ("kv_pages_cached", "KV pages kept only for their prefix", stats.kv_pages_cached),
            ("kv_pages_limit", "KV pages that the memory budget allows", stats.kv_pages_total),
            ("request_memory_used_bytes", "Memory that is set aside for requests", stats.request_bytes_used),
            (
                "request_memory_limit_bytes",
                "Memory that the budget for requests allows",
                stats.request_bytes_total,
            ),
            (
                "requests_waiting_for_memory",
                "Requests that wait for room in that budget",
                stats.waiting_for_memory,
            ),
        ] {
            registry.register(name, help, ConstGauge::new(value as i64));
        }
        for (name, help, value) in [
            ("forward_passes", "Forward passes", stats.passes),
            ("computed_tokens", "Positions that forward passes computed", stats.computed_tokens),
            ("preemptions", "Times that a sequence gave up its pages", stats.preemptions),
            ("cancelled_requests", "Requests whose client left before the end", self.cancelled.get()),
            ("prompt_tokens", "Prompt tokens of finished requests", self.prompt_tokens.get()),
            (
                "cached_tokens",
                "Those prompt tokens that came from the prefix cache",
                self.cached_tokens.get(),
            ),
            ("completion_tokens", "Tokens generated for finished requests", self.completion_tokens.get()),
        ] {
            registry.register(name, help, ConstCounter::new(value));
        }
        for (name, help, histogram) in [
            ("queue_seconds", "Time from arrival to the first forward pass", &self.queue_seconds),
            ("first_token_seconds", "Time from arrival to the first token", &self.first_token_seconds),
            ("decode_tokens_per_second", "Each request's speed of decoding", &self.decode_tokens_per_second),
        ] {
            registry.register(name, help, histogram.clone());
        }
        registry.register("http_responses", "Responses, by route and status", self.responses.clone());
        registry.register("choices", "Finished choices, by how they ended", self.choices.clone());
        let mut text = String::new();
        encode(&mut text, &registry)?;
        Ok(text)
    }
}
