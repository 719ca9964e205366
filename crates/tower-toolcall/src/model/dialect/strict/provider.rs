//! Which bounds each strict mode can say.

use serde_json::Value;

use crate::model::dialect::patterns::is_plain;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::model::dialect) enum Provider {
    OpenAi,
    Anthropic,
}

const FORMATS: [&str; 9] = ["date-time", "date", "time", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];

impl Provider {
    pub(super) fn takes(self, keyword: &str, value: &Value) -> bool {
        let text = value.as_str().unwrap_or_default();
        match keyword {
            "type" | "title" | "description" => true,
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" | "maxItems" => {
                self == Self::OpenAi
            }
            "minItems" => self == Self::OpenAi || *value == 0 || *value == 1,
            "format" => FORMATS.contains(&text) || (self == Self::Anthropic && text == "uri"),
            "pattern" => is_plain(text),
            _ => false,
        }
    }

    /// Whether this can be the name of a property or the member of an enum.
    pub(super) fn takes_literal(self, text: &str) -> bool {
        self == Self::Anthropic || !text.contains(['"', '\n'])
    }
}
