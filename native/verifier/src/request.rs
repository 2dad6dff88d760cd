//! What crosses the C interface, as JSON. `unibpf/toolchain/prevail.py` is the other side.

use std::fmt;

use prevail::cfg::label::Label;
use prevail::crab::ebpf_domain::VerificationError;
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
pub struct Request {
    pub context: Context,
    pub helpers: Vec<Helper>,
    /// An instruction refers to a map by its position here.
    pub maps: Vec<Map>,
    pub strict_division: bool,
    pub require_termination: bool,
    pub log: bool,
    pub limits: Limits,
}

impl Request {
    pub fn changes_map(&self, helper: i32) -> bool {
        self.helpers.iter().any(|each| each.id == helper && each.changes_map)
    }

    pub fn looks_up(&self, helper: i32) -> bool {
        self.helpers.iter().any(|each| each.id == helper && each.looks_up)
    }

    pub fn formats(&self, helper: i32) -> bool {
        self.helpers.iter().any(|each| each.id == helper && each.formats)
    }
}

/// The program type. An absent offset is -1.
#[derive(Deserialize)]
pub struct Context {
    pub privileged: bool,
    pub size: i32,
    pub data: i32,
    pub end: i32,
    pub meta: i32,
}

#[derive(Deserialize)]
pub struct Helper {
    pub id: i32,
    pub arguments: Vec<Argument>,
    pub returns: Returns,
    pub moves_packet: bool,
    pub changes_map: bool,
    pub looks_up: bool,
    pub formats: bool,
    /// Bit N admits map type N. Zero admits all.
    pub map_types: u64,
}

#[derive(Deserialize, Clone, Copy)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Argument {
    Ignored,
    Anything,
    Size,
    SizeOrZero,
    Context,
    Map,
    ProgramMap,
    Key,
    Value,
    Readable,
    ReadableOrNull,
    Writable,
    Unsupported,
    RecordSize,
    Record,
    ValueToFill,
}

#[derive(Deserialize, Clone, Copy)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Returns {
    Integer,
    ValueOrNull,
    IntegerOrNoReturn,
    Unsupported,
    RecordOrNull,
}

#[derive(Deserialize)]
pub struct Map {
    pub map_type: u32,
    pub key_size: u32,
    pub value_size: u32,
    /// A lookup of any index below this succeeds. It is zero unless the map is an array.
    pub length: u32,
    pub read_only: bool,
    pub holds_programs: bool,
    /// For a map of maps, the map whose shape its values have.
    pub inner: Option<usize>,
}

#[derive(Deserialize, Clone, Copy)]
pub struct Limits {
    pub seconds: f64,
    pub memory: usize,
}

#[derive(Serialize, Default)]
pub struct Verdict {
    /// Absent when the program is safe.
    pub finding: Option<Finding>,
    pub memory: usize,
    pub log: String,
}

#[derive(Serialize)]
pub struct Finding {
    pub kind: &'static str,
    pub message: String,
    pub instruction: Option<i32>,
    /// Whether a limit kept the second pass from following a loop to its end.
    pub cut_short: bool,
}

impl Finding {
    pub fn new(kind: &'static str, message: impl ToString, instruction: Option<i32>) -> Self {
        Self { kind, message: message.to_string(), instruction, cut_short: false }
    }

    pub fn at(kind: &'static str, label: &Label) -> Self {
        Self::new(kind, "", Some(label.from))
    }

    pub fn of_prevail(error: VerificationError, label: &Label) -> Self {
        Self::new("unsafe", error.message, Some(label.from))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let place = self.instruction.map(|index| format!("{index}: ")).unwrap_or_default();
        write!(out, "{place}{}", if self.message.is_empty() { self.kind } else { &self.message })
    }
}
