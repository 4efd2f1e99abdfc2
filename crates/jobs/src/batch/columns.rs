//! A spreadsheet's columns: the input's, the status, the output's fields, the labels' shares, the citations and the run's id.

use std::collections::HashSet;

use pellucid_input::table::{CellType, Column, Record, Table};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::row::is_within;
use super::{Cited, Row, fields, pointer_to};
use crate::Job;
use crate::job::as_text;

/// Past this many, fields are data rather than columns, and a row's JSON goes in `output`.
pub(super) const MAX_FIELD_COLUMNS: usize = 256;
/// How many levels of a nested object become columns of a workbook.
const MAX_DEPTH: usize = 4;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Cell {
    pub text: String,
    pub r#type: CellType,
    /// Why a person should look at it.
    pub doubt: Option<String>,
}

/// The columns, as far as they are known.
#[derive(Debug)]
pub(super) struct Columns {
    input: Vec<Column>,
    /// JSON Pointers into the output.
    fields: Vec<String>,
    /// Whether `fields` come from a schema. Otherwise the rows add to them.
    are_declared: bool,
    labels: Vec<String>,
    /// Whether some row's output does not fit `fields`.
    has_whole_output: bool,
    has_citations: bool,
    has_run_id: bool,
    is_workbook: bool,
}

/// A row, while it waits for its columns.
#[derive(Serialize, Deserialize)]
pub(super) struct SpooledRow {
    /// The input's cells, the status and the reasons.
    cells: Vec<Cell>,
    output: Value,
    is_whole: bool,
    /// Each reason for review, with the JSON Pointer that it is about, if it is about one.
    doubts: Vec<(Option<String>, String)>,
    labels: Map<String, Value>,
    /// The support and the citations.
    cited: [Cell; 2],
    run_id: Option<String>,
}

impl Columns {
    /// Only a workbook has columns for nested fields and for the run's id.
    pub fn new(input: &Table, job: &Job, is_workbook: bool) -> Self {
        let format = job.defaults.field("response_format").unwrap_or_default();
        let schema = &format["json_schema"]["schema"];
        let mut fields = declared(vec![schema], schema, "", if is_workbook { MAX_DEPTH } else { 1 });
        fields.truncate(MAX_FIELD_COLUMNS);
        Self {
            input: input.columns().to_vec(),
            are_declared: !fields.is_empty(),
            fields,
            labels: Vec::new(),
            has_whole_output: false,
            has_citations: job.sources.is_some(),
            has_run_id: false,
            is_workbook,
        }
    }

    /// Adds the columns that a row needs.
    pub fn admit(&mut self, record: &Record, row: Row) -> SpooledRow {
        let input = |(index, column): (usize, &Column)| {
            let cell = Cell::of(record.fields.get(&column.key));
            Cell { r#type: record.cell_types.get(index).copied().unwrap_or(cell.r#type), ..cell }
        };
        let mut cells: Vec<_> = self.input.iter().enumerate().map(input).collect();
        let messages: Vec<_> =
            row.reasons.iter().map(|reason| reason.message.replace("\n  ", "; ")).collect();
        let reasons = messages.join(" | ");
        let doubt = (!reasons.is_empty()).then(|| reasons.clone());
        cells.extend([Cell { doubt, ..Cell::of(Some(&json!(row.status))) }, Cell::text(reasons)]);

        if !self.are_declared {
            let names = row.output.as_object().into_iter().flat_map(Map::keys);
            let new: Vec<_> =
                names.map(|name| pointer_to("", name)).filter(|it| !self.fields.contains(it)).collect();
            if self.fields.len() + new.len() <= MAX_FIELD_COLUMNS {
                self.fields.extend(new);
            }
        }
        for label in row.labels.keys() {
            if self.labels.len() < MAX_FIELD_COLUMNS && !self.labels.contains(label) {
                self.labels.push(label.clone());
            }
        }
        let is_whole = !self.have_room_for(&row.output, "");
        self.has_whole_output |= is_whole;
        self.has_run_id |= self.is_workbook && row.run_id.is_some();
        let doubts = row.reasons.into_iter().map(|reason| reason.field).zip(messages);
        let doubts = doubts.filter(|_| row.status == super::Status::Review).collect();
        let cited = row.cited.map(cells_of_citations).unwrap_or_default();
        SpooledRow {
            cells,
            output: row.output,
            is_whole,
            doubts,
            labels: row.labels,
            cited,
            run_id: row.run_id,
        }
    }

    /// Whether the columns show all of `value`, which is at `pointer`.
    fn have_room_for(&self, value: &Value, pointer: &str) -> bool {
        let members = value
            .as_object()
            .filter(|_| pointer.is_empty() || self.fields.iter().any(|it| is_within(it, pointer)));
        value.is_null()
            || self.fields.iter().any(|field| field == pointer)
            || members.is_some_and(|members| {
                members.iter().all(|(name, member)| self.have_room_for(member, &pointer_to(pointer, name)))
            })
    }

    fn has_output(&self) -> bool {
        self.has_whole_output || self.fields.is_empty()
    }

    pub fn header(&self) -> Vec<Cell> {
        let mut header: Vec<_> = self.input.iter().map(|column| column.title.clone()).collect();
        let mut taken: HashSet<_> = header.iter().map(|title| title.trim().to_lowercase()).collect();
        let dotted = |pointer: &String| pointer[1..].replace('/', ".").replace("~1", "/").replace("~0", "~");
        let ours =
            ["status", "reasons"].into_iter().chain(self.has_output().then_some("output")).map(String::from);
        let ours = ours
            .chain(self.fields.iter().map(dotted))
            .chain(self.labels.iter().map(|label| format!("p_{label}")))
            .chain(["support", "citations"].into_iter().filter(|_| self.has_citations).map(String::from))
            .chain(self.has_run_id.then(|| "run_id".to_owned()));
        for mut name in ours {
            while !taken.insert(name.to_lowercase()) {
                name.insert_str(0, "pellucid_");
            }
            header.push(name);
        }
        header.into_iter().map(Cell::text).collect()
    }

    pub fn cells(&self, row: SpooledRow) -> Vec<Cell> {
        let SpooledRow { mut cells, output, is_whole, doubts, labels, cited, run_id } = row;
        let cell_at = |pointer: &str| {
            let is_about = |field: &Option<String>| match field {
                Some(field) => is_within(field, pointer) || is_within(pointer, field),
                None => pointer.is_empty(),
            };
            let own = doubts.iter().filter(|(field, _)| is_about(field)).map(|(_, message)| message.clone());
            Cell { doubt: own.reduce(|a, b| format!("{a}\n{b}")), ..Cell::of(output.pointer(pointer)) }
        };
        cells.extend(self.has_output().then(|| if is_whole { cell_at("") } else { Cell::default() }));
        cells.extend(self.fields.iter().map(|pointer| cell_at(pointer)));
        cells.extend(self.labels.iter().map(|label| Cell::of(labels.get(label))));
        cells.extend(cited.into_iter().filter(|_| self.has_citations));
        cells.extend(self.has_run_id.then(|| Cell::text(run_id.unwrap_or_default())));
        cells
    }
}

fn cells_of_citations(Cited { citations, support }: Cited) -> [Cell; 2] {
    let lines = citations
        .iter()
        .map(|citation| format!("{}: {}", citation.place(), citation.quote.replace('\n', " ")));
    [Cell::of(Some(&json!(support))), Cell::text(Vec::from_iter(lines).join("\n"))]
}

/// The pointers of the properties that `schemas` declare at `outer`, with objects opened `depth` levels down.
fn declared(schemas: Vec<&Value>, root: &Value, outer: &str, depth: usize) -> Vec<String> {
    let parts = fields::parts(schemas, root).filter(|_| depth > 0).unwrap_or_default();
    let properties = || parts.iter().filter_map(|part| part["properties"].as_object());
    let (mut pointers, mut seen) = (Vec::new(), HashSet::new());
    for name in properties().flat_map(Map::keys).filter(|name| seen.insert(*name)) {
        if pointers.len() > MAX_FIELD_COLUMNS {
            break;
        }
        let pointer = pointer_to(outer, name);
        let inner = declared(properties().filter_map(|it| it.get(name)).collect(), root, &pointer, depth - 1);
        pointers.extend(if inner.is_empty() { vec![pointer] } else { inner });
    }
    pointers
}

impl Cell {
    fn text(text: String) -> Self {
        Self { text, ..Self::default() }
    }

    fn of(value: Option<&Value>) -> Self {
        let r#type = match value {
            Some(Value::Number(_)) => CellType::Number,
            Some(Value::Bool(_)) => CellType::Bool,
            _ => CellType::Text,
        };
        Self {
            text: value.filter(|value| !value.is_null()).map(as_text).unwrap_or_default(),
            r#type,
            doubt: None,
        }
    }
}
