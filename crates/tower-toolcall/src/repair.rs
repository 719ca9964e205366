use std::fmt;

use serde::{Deserialize, Serialize};

/// A record of one mistake in a call that was corrected, because it could have only one meaning.
///
/// A repair that keeps coming back shows which description needs work.
///
/// ```
/// use serde_json::json;
/// use tower_toolcall::{Definition, Error, RepairKind, Tool};
///
/// let schema = json!({"properties": {"days": {"type": "integer"}}});
/// let forecast = Tool::from_fn(Definition::new("forecast", "Forecasts.", schema), |_, _| async { Ok(()) });
///
/// let checked = forecast.check(json!({"days": "3"}).into())?;
/// let repair = &checked.repairs()[0];
/// assert_eq!((repair.kind(), repair.path()), (RepairKind::FromString, "/days"));
/// # Ok::<_, Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Repair {
    path: String,
    kind: RepairKind,
}

/// What a [`Repair`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RepairKind {
    /// Blank or `null` arguments became `{}`.
    Empty,
    /// A code fence, JSON5 or Python's literals became the JSON that they spell.
    Syntax,
    /// A string became the number, boolean, array or object that it holds.
    FromString,
    /// A number or boolean became its text.
    ToString,
    /// A `null` for an optional property was left out.
    NullLeftOut,
    /// A key became the one that differs only in case and separators.
    Key,
    /// A value became the enum member that differs only in case and separators.
    Member,
    /// The function's name became the one that differs only in case and separators.
    FunctionName,
}

impl Repair {
    /// How many repairs of one call are recorded. All are made.
    pub(crate) const MAX_RECORDED: usize = 256;

    pub(crate) fn new(path: impl Into<String>, kind: RepairKind) -> Self {
        Self { path: path.into(), kind }
    }

    /// A JSON Pointer to the value that was repaired, empty for the call as a whole.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// What was done.
    pub fn kind(&self) -> RepairKind {
        self.kind
    }
}

impl RepairKind {
    /// A short name for logs and metrics, such as `from_string`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Empty => "empty",
            Self::Syntax => "syntax",
            Self::FromString => "from_string",
            Self::ToString => "to_string",
            Self::NullLeftOut => "null_left_out",
            Self::Key => "key",
            Self::Member => "member",
            Self::FunctionName => "function_name",
        }
    }
}

impl fmt::Display for RepairKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Display for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind.fmt(f)?;
        if self.path.is_empty() { Ok(()) } else { write!(f, " at {:?}", self.path) }
    }
}
