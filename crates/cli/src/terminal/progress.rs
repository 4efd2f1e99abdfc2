//! Signs of life on standard error.

use std::cell::Cell;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use pellucid_engine::Progress;

use super::{Out, Styled, is_quiet, note, numbers};

fn style(layout: &str) -> ProgressStyle {
    ProgressStyle::with_template(layout).expect("it is valid").progress_chars("━╸─")
}

/// It is cleared when it is dropped.
fn new_bar(length: Option<u64>, layout: &str) -> ProgressBar {
    let target = if is_quiet() { ProgressDrawTarget::hidden() } else { ProgressDrawTarget::stderr() };
    let bar = ProgressBar::with_draw_target(length, target);
    bar.with_style(style(layout)).with_finish(ProgressFinish::AndClear)
}

/// A bar for each file on a terminal, and a line for each elsewhere.
pub fn download_progress() -> impl FnMut(Progress<'_>) + Send + 'static {
    let mut current: Option<(String, ProgressBar)> = None;
    move |Progress { file, done, total, .. }| {
        current.take_if(|(name, _)| name != file);
        let (_, bar) = current.get_or_insert_with(|| (file.to_owned(), file_bar(file, done, total)));
        bar.set_length(total);
        bar.set_position(done);
        if done == total && !bar.is_finished() {
            bar.finish_and_clear();
            note(format!("downloaded {file} ({})", numbers::bytes(total)));
        }
    }
}

fn file_bar(file: &str, done: u64, total: u64) -> ProgressBar {
    /// Anything smaller is over before a line about it could be read.
    const WORTH_ANNOUNCING: u64 = 10_000_000;
    const LAYOUT: &str = "{msg} {wide_bar:.cyan/dim} {decimal_bytes}/{decimal_total_bytes}  {decimal_bytes_per_sec}  {eta} left";
    if !Out::stderr().is_terminal() && total.saturating_sub(done) > WORTH_ANNOUNCING {
        note(format!("downloading {file} ({})", numbers::bytes(total)));
    }
    let name = Styled::from(file).on_one_line().render(true, false);
    let bar = new_bar(Some(total), LAYOUT).with_message(name).with_position(done);
    // What an earlier run fetched says nothing of the speed.
    bar.reset_eta();
    bar
}

/// Turns on a terminal until it is dropped. Nothing else may write meanwhile.
pub fn spinner(message: &'static str) -> ProgressBar {
    let spinner = new_bar(None, "{spinner:.cyan} {msg:.dim} {elapsed:.dim}").with_message(message);
    spinner.enable_steady_tick(Duration::from_millis(120));
    spinner
}

/// Does `work` behind a [`spinner`].
pub fn with_spinner<T>(message: &'static str, work: impl FnOnce() -> T) -> T {
    let _spinner = spinner(message);
    work()
}

/// Turns on a terminal until the first report, and is a bar from then until it is dropped.
pub fn work_progress(unit: &'static str) -> impl FnMut(usize, usize) + Send {
    const LAYOUT: &str =
        "{spinner:.cyan} {wide_bar:.cyan/dim} {human_pos} of {human_len} {msg}  {elapsed:.dim}";
    let bar = spinner("running");
    move |done, total| {
        if bar.length().is_none() {
            bar.set_style(style(LAYOUT));
            bar.set_message(unit);
        }
        bar.set_length(total as u64);
        bar.set_position(done as u64);
    }
}

/// Progress through some files, by their bytes: a bar on a terminal, and a line a minute in a log.
pub struct FileProgress {
    bar: ProgressBar,
    lines: u64,
}

impl FileProgress {
    pub fn new() -> Self {
        const LAYOUT: &str = "{spinner:.cyan} {wide_bar:.cyan/dim} {percent:>3}%  {eta} left  {msg:30!.dim}";
        Self { bar: new_bar(Some(1), LAYOUT), lines: 0 }
    }

    pub fn show(&mut self, file: &str, done: u64, total: u64) {
        let minutes = self.bar.elapsed().as_secs() / 60;
        if self.bar.is_hidden() && std::mem::replace(&mut self.lines, minutes) < minutes {
            note(format!("read {} of {}", numbers::bytes(done), numbers::bytes(total)));
        }
        self.bar.set_length(total);
        self.bar.set_position(done);
        self.bar.set_message(Styled::from(file).on_one_line().render(true, false));
    }
}

/// A job's progress and the time left: a bar on a terminal, and a line a minute in a log.
pub struct RowProgress {
    bar: ProgressBar,
    unit: &'static str,
    started: Instant,
    generated: Cell<u32>,
    lines: Cell<u64>,
}

impl RowProgress {
    pub fn new(unit: &'static str) -> Self {
        let bar = new_bar(Some(1), "{spinner:.cyan} {wide_bar:.cyan/dim} {msg}");
        bar.enable_steady_tick(Duration::from_millis(120));
        Self { bar, unit, started: Instant::now(), generated: Cell::new(0), lines: Cell::new(0) }
    }

    /// Stored rows take no time, so the pace is that of the generated ones.
    pub fn show(&self, done: usize, total: usize, is_generated: bool) {
        /// About this many rows are being worked on at any moment, and are on average half done.
        const SIDE_BY_SIDE: f64 = 64.0;
        self.generated.set(self.generated.get().saturating_add(is_generated.into()));
        let elapsed = self.started.elapsed();
        let remaining = total.saturating_sub(done) as f64;
        let under_way = remaining.min(SIDE_BY_SIDE) / 2.0;
        let pace =
            (self.generated.get() > 0).then(|| elapsed.div_f64(f64::from(self.generated.get()) + under_way));
        let left = pace.map(|each| each.mul_f64(remaining - under_way));
        let left = left.map(|left| format!(", {} left", indicatif::HumanDuration(left))).unwrap_or_default();
        let message =
            format!("{} of {} {}{left}", numbers::grouped(done), numbers::grouped(total), self.unit);
        if self.bar.is_hidden() && self.lines.replace(elapsed.as_secs() / 60) < self.lines.get() {
            note(&message);
        }
        self.bar.set_length(total as u64);
        self.bar.set_position(done as u64);
        self.bar.set_message(message);
    }
}
