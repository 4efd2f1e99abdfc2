//! A cell's value as text.

use calamine::{Data, ExcelDateTime};
use serde::{Deserialize, Serialize};

use crate::table::CellType;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Cell {
    /// From 0.
    pub column: u32,
    pub text: String,
    pub r#type: CellType,
}

impl Cell {
    /// `format` is the cell's number format, if that is known.
    pub fn new(column: u32, data: &Data, format: &str) -> Self {
        let (text, r#type) = match data {
            Data::Empty => (String::new(), CellType::Text),
            Data::String(text) => (text.replace("\r\n", "\n").replace('\r', "\n"), CellType::Text),
            Data::Int(value) => number(*value as f64, format),
            Data::Float(value) => number(*value, format),
            Data::Bool(value) => (value.to_string().to_uppercase(), CellType::Bool),
            Data::DateTime(value) => date_or_time(value),
            Data::DateTimeIso(text) => (text.trim_end_matches("T00:00:00").to_owned(), CellType::Date),
            // PT10H30M00S
            Data::DurationIso(text) => {
                (text.replace(['P', 'T', 'S'], "").replace(['H', 'M'], ":"), CellType::Text)
            }
            Data::Error(error) => (error.to_string(), CellType::Text),
        };
        Self { column, text, r#type }
    }
}

fn number(value: f64, format: &str) -> (String, CellType) {
    // A format such as 00000 is how a spreadsheet keeps the leading zeros of a postcode or an article number.
    if format.len() > 1 && format.bytes().all(|byte| byte == b'0') && value.fract() == 0.0 && value >= 0.0 {
        return (format!("{value:0width$}", width = format.len()), CellType::Text);
    }
    // Spreadsheets show 15 digits, so that 0.1 + 0.2 is 0.3.
    let shown = if value.fract() == 0.0 { value } else { format!("{value:.14e}").parse().unwrap_or(value) };
    (shown.to_string(), CellType::Number)
}

fn date_or_time(value: &ExcelDateTime) -> (String, CellType) {
    /// The day after 9999-12-31.
    const END: f64 = 2_958_466.0;
    let days = value.as_f64();
    if !(0.0..END).contains(&days) {
        return number(days, "");
    }
    if value.is_duration() || days < 1.0 {
        let seconds = (days * 86_400.0).round() as u64;
        return (
            format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60),
            CellType::Text,
        );
    }
    let (year, month, day, hour, minute, second, millisecond) = value.to_ymd_hms_milli();
    let time = match (hour, minute, second, millisecond) {
        (0, 0, 0, 0) => String::new(),
        (.., 0) => format!("T{hour:02}:{minute:02}:{second:02}"),
        _ => format!("T{hour:02}:{minute:02}:{second:02}.{millisecond:03}"),
    };
    (format!("{year:04}-{month:02}-{day:02}{time}"), CellType::Date)
}
