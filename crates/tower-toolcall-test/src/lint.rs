use std::fmt;

use serde_json::Value;
use tower_toolcall::{Definition, Tool, Tools, model::Dialect, schema::References};

const MOST_OPENAI_FUNCTIONS: usize = 128;
const LONGEST_ANTHROPIC_PARAMETER: usize = 64;

/// A problem that [`lint()`] found in a registry.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Finding {
    /// The kind of problem.
    pub kind: FindingKind,
    /// The function's name, or `None` if it is about the whole registry.
    pub function: Option<String>,
    /// What is wrong, and what to do.
    pub message: String,
}

/// The kind of a [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FindingKind {
    /// A function or a parameter has no description, so the model has to guess.
    Undescribed,
    /// The provider would refuse the request.
    Rejected,
    /// The provider's strict mode cannot be used. Calls are still checked, and more of them will be wrong.
    NotStrict,
    /// Some results are untrusted and some functions are sinks, so an agent for this registry needs the
    /// [guard](tower_toolcall::Agent::guard_untrusted). The lint cannot see whether it has one.
    NeedsGuard,
}

/// Finds what would confuse a model, or be refused by its provider, if `tools` were sent in `dialect`.
///
/// ```
/// use serde_json::json;
/// use tower_toolcall::{Definition, Tool, Tools, model::Dialect};
///
/// let schema = json!({"type": "object", "properties": {"city": {"type": "string"}}});
/// let today = Tool::from_fn(Definition::new("today", "Today's high.", schema), |_, _| async { Ok(14) });
///
/// let findings = tower_toolcall_test::lint(&Tools::new().tool(today), Dialect::Responses);
/// assert!(findings[0].to_string().starts_with("today: `#/properties/city` has no description"));
/// ```
#[must_use = "assert that there are no findings"]
pub fn lint(tools: &Tools, dialect: Dialect) -> Vec<Finding> {
    let manifest = tools.manifest();
    let mut findings = Vec::new();
    if dialect == Dialect::ChatCompletions && manifest.len() > MOST_OPENAI_FUNCTIONS {
        let message = format!(
            "there are {} functions, and OpenAI takes {MOST_OPENAI_FUNCTIONS}; offer fewer with `Tools::filter`",
            manifest.len()
        );
        findings.push(Finding { kind: FindingKind::Rejected, function: None, message });
    }
    findings.extend(needs_guard(tools));
    let forms = dialect.tools(&manifest).into_iter().zip(dialect.why_not_strict(&manifest));
    for (definition, (sent, why_not_strict)) in manifest.iter().zip(forms) {
        let not_strict = why_not_strict.map(|why| format!("it is not sent in strict mode: {why}"));
        let all = (undescribed(definition).into_iter().map(|message| (FindingKind::Undescribed, message)))
            .chain(illegal_parameters(&sent).map(|message| (FindingKind::Rejected, message)))
            .chain(not_strict.map(|message| (FindingKind::NotStrict, message)));
        findings.extend(all.map(|(kind, message)| Finding { kind, function: Some(definition.name().into()), message }));
    }
    findings
}

fn needs_guard(tools: &Tools) -> Option<Finding> {
    let first = |picks: fn(&Tool) -> bool| tools.iter().find(|tool| picks(tool)).map(|tool| tool.definition().name());
    let message = format!(
        "untrusted text, as from {:?}, could choose a call of a sink, such as {:?}; use `Agent::guard_untrusted`",
        first(Tool::is_untrusted)?,
        first(Tool::is_sink)?,
    );
    Some(Finding { kind: FindingKind::NeedsGuard, function: None, message })
}

/// Only Anthropic, whose form has an `input_schema`, limits the names.
fn illegal_parameters(sent: &Value) -> impl Iterator<Item = String> {
    let is_legal = |name: &str| {
        (1..=LONGEST_ANTHROPIC_PARAMETER).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
    };
    entries(&sent["input_schema"]["properties"]).filter(move |(name, _)| !is_legal(name)).map(|(name, _)| {
        format!(
            "Anthropic refuses a parameter named {name:?}; \
             rename it with 1 to {LONGEST_ANTHROPIC_PARAMETER} ASCII letters, digits, `_`, `.` and `-`"
        )
    })
}

fn undescribed(definition: &Definition) -> Vec<String> {
    let mut messages = Vec::new();
    if definition.description().trim().is_empty() {
        messages.push("it has no description; say what it does and when to call it".to_owned());
    }
    let root = definition.parameters();
    let references = References::new(root);
    visit_properties(root, "#", &mut |path, property| {
        if !is_described(property, &references) {
            messages.push(format!("`{path}` has no description; give it a doc comment, or a `description`"));
        }
    });
    messages
}

fn visit_properties(schema: &Value, path: &str, visit: &mut impl FnMut(&str, &Value)) {
    for keyword in ["properties", "$defs", "definitions"] {
        for (name, inner) in entries(&schema[keyword]) {
            let path = format!("{path}/{keyword}/{}", name.replace('~', "~0").replace('/', "~1"));
            if keyword == "properties" {
                visit(&path, inner);
            }
            visit_properties(inner, &path, visit);
        }
    }
    for keyword in ["items", "prefixItems", "additionalProperties", "allOf", "anyOf", "oneOf"] {
        match &schema[keyword] {
            Value::Array(list) => (list.iter().enumerate())
                .for_each(|(at, inner)| visit_properties(inner, &format!("{path}/{keyword}/{at}"), visit)),
            inner @ Value::Object(_) => visit_properties(inner, &format!("{path}/{keyword}"), visit),
            _ => {}
        }
    }
}

/// The description of a property's type will do, and a property with one value, such as a tag, needs none.
fn is_described(property: &Value, references: &References<'_>) -> bool {
    let has_words = |schema: &Value| schema["description"].as_str().is_some_and(|text| !text.trim().is_empty());
    let says = |schema: &Value| has_words(schema) || references.target(schema).is_some_and(has_words);
    let mut branches = ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|key| property[key].as_array()).flatten();
    let has_one_value =
        property.get("const").is_some() || property["enum"].as_array().is_some_and(|all| all.len() == 1);
    has_one_value || says(property) || branches.any(says)
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.function.iter().try_for_each(|function| write!(f, "{function}: "))?;
        f.write_str(&self.message)
    }
}
