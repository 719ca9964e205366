use serde_json::{Value, json};
use tower_toolcall::{Effect, Tool, Tools};
use tower_toolcall_openapi::{Functions, OpenApi, OpenApiError};

use crate::support::*;

fn with_paths(paths: Value) -> OpenApi {
    document(json!({"openapi": "3.1.0", "servers": [{"url": "https://shop.test/v1"}], "paths": paths}))
}

fn names(functions: &Functions) -> Vec<&str> {
    functions.operations.iter().map(|operation| operation.name()).collect()
}

#[test]
fn names_are_distinct_and_stay_when_operations_are_added() {
    let long = |ending: &str| json!({"get": {"operationId": format!("{}{ending}", "x".repeat(64))}});
    let mut paths =
        json!({"/a": long("a"), "/b": long("b"), "/c/{id}": {"get": {}}, "/d": {"get": {"operationId": "d.list"}}});
    let before = with_paths(paths.clone()).namespace("shop").build().unwrap();
    let before = names(&before);
    assert!(before[0] != before[1] && before[..2].iter().all(|name| name.len() == 64 && name.starts_with("shop-xxx")));
    assert_eq!(before[2..], ["shop-get_c__id_", "shop-d_list"]);

    (paths["/0"], paths["/c/id"]) = (long("0"), json!({"get": {}}));
    (paths["/e"], paths["/f"]) = (json!({"get": {"operationId": "twice"}}), json!({"get": {"operationId": "twice"}}));
    let after = with_paths(paths).namespace("shop").build().unwrap();
    assert_eq!(after.tools.len(), 8);
    assert!(before.iter().all(|name| names(&after).contains(name)) && after.tools.get("shop-twice").is_none());
}

#[test]
fn the_effect_goes_by_the_method_unless_it_is_corrected() {
    let item: Value =
        ["get", "put", "post", "delete", "head", "patch"].map(|method| (method, json!({}))).into_iter().collect();
    let api = with_paths(json!({"/a": item, "/b": {"get": {}}})).customize(|operation| {
        if operation.path() == "/b" {
            operation.set_effect(Effect::Writes);
        }
    });
    let functions = api.build().unwrap();
    let effects = names(&functions).into_iter().map(|name| functions.tools.get(name).unwrap().definition().effect());
    use Effect::*;
    assert_eq!(Vec::from_iter(effects), [ReadOnly, Idempotent, Writes, Idempotent, ReadOnly, Writes, Writes]);
}

#[test]
fn an_operation_that_cannot_be_converted_is_skipped_with_its_reason() {
    let broken =
        |reference: &str| json!({"post": with_body("application/json", json!({"schema": {"$ref": reference}}))});
    let paths = json!({
        "/a": broken("#/components/schemas/Gone"),
        "/b": broken("https://schemas.invalid/a.json"),
        "/c": {"get": {"parameters": [{"in": "query"}]}},
        "/d": {"get": {"servers": [{"url": "https://files.shop.test"}]}},
        "/e": {"$ref": "#/paths/~1e"},
        "/works": {"get": {"responses": {"200": {"$ref": "#/gone"}}}},
    });
    let functions = with_paths(paths).build().unwrap();
    assert_eq!((names(&functions), functions.skipped.len()), (vec!["get_works"], 5));
    for (skipped, reason) in functions.skipped.iter().zip(["Gone", "not followed", "no name", "another host", "circle"])
    {
        assert!(skipped.reason.contains(reason), "{skipped:?}");
    }
}

#[tokio::test]
async fn the_address_is_the_base_url_or_else_the_documents() {
    let api = |root: Value, own: Value| {
        document(
            json!({"openapi": "3.0.0", "servers": root, "paths": {"/x": {"get": {"operationId": "op", "servers": own}}}}),
        )
    };
    let at = |url: &str| json!([{"url": url, "variables": {"v": {"default": 2}}}]);
    for (api, expected) in [
        (api(at("https://a.test/v{v}/"), json!([])), "https://a.test/v2/x"),
        (api(at("a.test/v1"), json!([])), "https://a.test/v1/x"),
        (api(at("https://a.test/v1"), at("https://a.test/beta")), "https://a.test/beta/x"),
        (api(at("https://a.test/v1"), at("https://b.test")).base_url("http://c.test/?k=1"), "http://c.test/x?k=1"),
        (api(at("/api"), json!([])).fetched_from("http://d.test/docs/api.json?token=1"), "http://d.test/api/x"),
        (api(json!([]), json!([])).fetched_from("http://d.test/docs/api.json"), "http://d.test/x"),
    ] {
        assert_eq!(Api::new(api).uri(json!({})).await, expected);
    }
    assert!(matches!(api(at("/api"), json!([])).tools(), Err(OpenApiError::Setting { name: "base_url", .. })));
}

#[test]
fn a_bad_setting_is_named_and_not_quoted() {
    let api = || with_paths(json!({"/": {"get": {}}}));
    for (api, setting) in [
        (api().header("X-Key", "hunter2\nX: y"), "header"),
        (api().header("X-Key: hunter2", ""), "header"),
        (api().base_url("shop.test/?key=hunter2"), "base_url"),
        (api().namespace("a b").query("key", "hunter2"), "namespace"),
    ] {
        let shown = format!("{api:?} {0} {0:?}", api.clone().build().unwrap_err());
        assert!(shown.contains(&format!("`{setting}`")) && !shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn functions_are_untrusted() {
    assert!(with_paths(json!({"/": {"get": {}, "put": {}}})).tools().unwrap().iter().all(|tool| tool.is_untrusted()));
}

#[test]
fn a_read_is_a_sink_if_the_model_chooses_any_of_its_request() {
    let with = |name: &str, place: &str| json!({"get": {"parameters": [{"name": name, "in": place}]}});
    let paths = json!({
        "/cookie": with("q", "cookie"),
        "/header": with("q", "header"),
        "/hidden": with("account", "query"),
        "/path/{id}": {"get": {}},
        "/plain": {"get": {}},
        "/query": with("q", "query"),
        "/search": {"post": with_body("application/json", json!({"schema": {"type": "string"}}))},
    });
    let tools = with_paths(paths).hide("account").tools().unwrap().map(|tool| tool.with_effect(Effect::ReadOnly));
    let sinks = |tools: &Tools| {
        let mut names =
            Vec::from_iter(tools.iter().filter(|it| it.is_sink()).map(|it| it.definition().name().to_owned()));
        names.sort();
        names
    };
    assert_eq!(tools.len(), 7);
    assert_eq!(sinks(&tools), ["get_cookie", "get_header", "get_path__id_", "get_query", "post_search"]);
    assert!(sinks(&tools.map(Tool::sends_nothing_out)).is_empty());
}

#[test]
fn a_small_document_cannot_make_schemas_without_end() {
    let item = json!({"get": {"parameters": [{"name": "a", "in": "query", "schema": {"const": "a".repeat(30_000)}}]}});
    let mut paths: Value = (0..1200).map(|n| (format!("/{n}"), json!({"$ref": "#/paths/~1"}))).collect();
    paths["/"] = item;
    let functions = with_paths(paths).build().unwrap();
    assert!(functions.tools.len() > 1000 && functions.skipped[0].reason.contains("limit of 32 MiB"));
}

#[test]
fn a_description_is_short_plain_text() {
    let operation = json!({"summary": "Pay.", "description": format!("<p>Takes <b>n</b> < 5.</p>\n{}", "It goes on. ".repeat(999))});
    let api = Api::new(one("post", "/", operation));
    let description = api.tools.get("op").unwrap().definition().description();
    assert!(description.starts_with("Pay. Takes n < 5. It goes on.") && description.len() <= 1024, "{description}");
}

#[tokio::test]
async fn the_paths_that_azure_lists_apart_are_read() {
    let paths = json!({"/{container}?comp=list": {"get": {"operationId": "op"}}});
    let api = Api::new(document(json!({"swagger": "2.0", "paths": {}, "x-ms-paths": paths})));
    assert_eq!(api.uri(json!({"container": "a"})).await, "/a?comp=list");
}

#[test]
fn a_document_tells_its_title_and_an_operation_its_effect() {
    assert_eq!(document(json!({"openapi": "3.1.0", "info": {"title": "Shop"}, "paths": {}})).title(), Some("Shop"));
    let api = with_paths(json!({"/a": {"get": {}}, "/b": {"put": {}}, "/c": {"post": {}}}));
    assert_eq!(api.title(), None);
    let effects = Vec::from_iter(api.build().unwrap().operations.iter().map(|operation| operation.effect()));
    assert_eq!(effects, [Effect::ReadOnly, Effect::Idempotent, Effect::Writes]);
}

#[test]
fn a_schema_over_the_limit_loses_its_descriptions() {
    let field = json!({"type": "string", "description": "A long story. ".repeat(10)});
    let properties = Value::from_iter((0..20).map(|number| (format!("field_{number}"), field.clone())));
    let body = with_body("application/json", json!({"schema": {"type": "object", "properties": properties}}));
    let schema_of = |api: OpenApi| Api::new(api).schema().to_string();
    assert!(schema_of(one("post", "/", body.clone())).contains("A long story."));
    let cut = schema_of(one("post", "/", body).max_definition_bytes(1500));
    assert!(cut.len() <= 1500 && cut.contains("field_19"), "{cut}");
}
