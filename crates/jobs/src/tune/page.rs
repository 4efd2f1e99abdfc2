//! The report: one HTML file with no script, which fetches nothing. Jinja escapes all that goes into it.

use minijinja::Environment;
use minijinja::value::Serde;
use pellucid_engine::Result;
use serde_json::json;

use super::{Findings, Outcome};
use crate::error::failed;

impl Findings {
    /// The findings on the test set `title`, as a page.
    ///
    /// # Errors
    /// Only if the page's own template is broken.
    pub fn to_html(&self, title: &str) -> Result<String> {
        let scores = self.results.iter().flat_map(|outcome| outcome.interval);
        let differences = self
            .results
            .iter()
            .filter_map(|outcome| outcome.difference)
            .flat_map(|difference| difference.interval);
        let variables = json!({
            "title": title,
            "findings": self,
            "verdict": self.verdict(),
            "names": self.results.iter().map(Outcome::name).collect::<Vec<_>>(),
            "score_axis": [scores.clone().fold(0.0, f64::min).floor(), scores.fold(1.0, f64::max).ceil()],
            "reach": (differences.map(f64::abs).fold(0.01, f64::max) * 10.0).ceil() / 10.0,
        });
        let mut environment = Environment::new();
        environment.add_filter("fixed", |value: f64, decimals: usize| format!("{value:.decimals$}"));
        environment.add_filter("signed", |value: f64| format!("{value:+.3}").replace('-', "−"));
        environment.add_filter("percent", |share: f64| format!("{:.0}%", 100.0 * share));
        // The name's ending turns escaping on.
        let page = environment.render_named_str("page.html", include_str!("page.html"), Serde(&variables));
        page.map_err(|error| failed(format!("the report could not be drawn: {error}")))
    }
}
