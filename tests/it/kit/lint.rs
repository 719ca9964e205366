use serde_json::{Value, json};
use tower_toolcall::{Definition, Tool, Tools, model::Dialect, tool};
use tower_toolcall_test::{Finding, FindingKind, lint};

fn function(name: &str, description: &str, properties: Value) -> Tool {
    let schema = json!({"type": "object", "properties": properties, "additionalProperties": false});
    Tool::from_fn(Definition::new(name, description, schema), |_, _| async { Ok(()) })
}

fn findings(tools: impl IntoIterator<Item = Tool>, dialect: Dialect, kind: FindingKind) -> Vec<String> {
    let all = lint(&tools.into_iter().collect(), dialect);
    all.iter().filter(|finding| finding.kind == kind).map(Finding::to_string).collect()
}

#[test]
fn a_documented_function_has_no_findings() {
    /// How to travel.
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    #[serde(tag = "by")]
    enum Mode {
        Foot,
        Rail,
    }

    /// Finds a route.
    #[tool(read_only)]
    async fn route(
        /// The destination.
        to: String,
        mode: Mode,
    ) -> Result<String, tower_toolcall::Error> {
        Ok(format!("{to} {}", matches!(mode, Mode::Rail)))
    }

    for dialect in [Dialect::ChatCompletions, Dialect::Responses, Dialect::Anthropic] {
        assert_eq!(lint(&Tools::new().tool(route::tool()), dialect), []);
    }
}

#[test]
fn a_missing_description_is_found_at_any_depth() {
    let stop = json!({"type": "object", "properties": {"a/b": {"type": "string", "description": " "}}});
    let tool = function("route", "", json!({"stops": {"type": "array", "description": "In order.", "items": stop}}));
    assert_eq!(
        findings([tool], Dialect::Responses, FindingKind::Undescribed),
        [
            "route: it has no description; say what it does and when to call it",
            "route: `#/properties/stops/items/properties/a~1b` has no description; give it a doc comment, or a `description`",
        ]
    );
}

#[test]
fn a_schema_that_is_not_strict_is_told_where_and_what_to_do() {
    let tool = function("tag", "Tags.", json!({"labels": {"description": "Anything."}}));
    assert!(findings([tool.clone()], Dialect::Mcp, FindingKind::NotStrict).is_empty());
    assert_eq!(
        findings([tool], Dialect::Responses, FindingKind::NotStrict),
        ["tag: it is not sent in strict mode: at `#/properties/labels`: the value has no type; give it one"]
    );
}

#[test]
fn a_providers_limits_are_found_one_past_them_and_for_it_alone() {
    let many = |count: usize| (0..count).map(|at| function(&format!("f{at:03}"), "Does it.", json!({})));
    for (dialect, kind, most) in
        [(Dialect::ChatCompletions, FindingKind::Rejected, 128), (Dialect::Anthropic, FindingKind::NotStrict, 20)]
    {
        assert_eq!([most, most + 1].map(|count| findings(many(count), dialect, kind).len()), [0, 1]);
    }
    let odd = || [function("find", "Finds.", json!({"filter[name]": {"type": "string"}, "a.b-c": {"type": "string"}}))];
    let [found] = &findings(odd(), Dialect::Anthropic, FindingKind::Rejected)[..] else { panic!("not one finding") };
    assert!(found.contains("\"filter[name]\"; rename it"));
    assert!(findings(odd(), Dialect::Responses, FindingKind::Rejected).is_empty());
}
