//! The palette. It reads on light and dark backgrounds, and never needs red told from green.

use anstyle::{Ansi256Color, AnsiColor, Color, Style};
use clap::builder::Styles;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const ACCENT: Style = AnsiColor::Cyan.on_default();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const REMOVED: Style = AnsiColor::Magenta.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();

pub const HELP: Styles = Styles::styled().header(BOLD).usage(BOLD).literal(ACCENT).placeholder(DIM);

/// Black text on a colour of the 256-colour cube.
pub const fn marked(background: u8) -> Style {
    let black = Color::Ansi256(Ansi256Color(16));
    Style::new().fg_color(Some(black)).bg_color(Some(Color::Ansi256(Ansi256Color(background))))
}

/// From unmarked, through yellow, to deep orange. Each step is darker than the last.
pub const HEAT: [Style; 5] = [PLAIN, marked(230), marked(222), marked(215), marked(202)];
/// The same steps in blue, for what works the other way.
pub const AGAINST: [Style; 5] = [PLAIN, marked(195), marked(153), marked(117), marked(75)];
