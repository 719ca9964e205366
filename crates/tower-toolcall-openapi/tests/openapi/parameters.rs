use serde_json::{Value, json};
use tower_toolcall::Effect;

use crate::support::*;

fn values() -> [(Value, Value); 3] {
    [
        (json!({"type": "string"}), json!("blue")),
        (json!({"type": "array", "items": {"type": "string"}}), json!(["blue", "black"])),
        (json!({"type": "object"}), json!({"G": 200, "R": 100})),
    ]
}

#[tokio::test]
async fn each_style_is_written_as_in_the_specifications_table() {
    let table = [
        ("path", "simple", false, ["/blue", "/blue,black", "/G,200,R,100"]),
        ("path", "simple", true, ["/blue", "/blue,black", "/G=200,R=100"]),
        ("path", "label", false, ["/.blue", "/.blue,black", "/.G,200,R,100"]),
        ("path", "label", true, ["/.blue", "/.blue.black", "/.G=200.R=100"]),
        ("path", "matrix", false, ["/;c=blue", "/;c=blue,black", "/;c=G,200,R,100"]),
        ("path", "matrix", true, ["/;c=blue", "/;c=blue;c=black", "/;G=200;R=100"]),
        ("query", "form", false, ["/?c=blue", "/?c=blue,black", "/?c=G,200,R,100"]),
        ("query", "form", true, ["/?c=blue", "/?c=blue&c=black", "/?G=200&R=100"]),
        ("query", "spaceDelimited", false, ["/?c=blue", "/?c=blue%20black", "/?c=G%20200%20R%20100"]),
        ("query", "pipeDelimited", false, ["/?c=blue", "/?c=blue%7Cblack", "/?c=G%7C200%7CR%7C100"]),
        ("query", "deepObject", true, ["/?c=blue", "/?c%5B0%5D=blue&c%5B1%5D=black", "/?c%5BG%5D=200&c%5BR%5D=100"]),
        ("header", "simple", false, ["blue", "blue,black", "G,200,R,100"]),
        ("header", "simple", true, ["blue", "blue,black", "G=200,R=100"]),
        ("cookie", "form", false, ["c=blue", "c=blue,black", "c=G,200,R,100"]),
        ("cookie", "form", true, ["c=blue", "c=blue; c=black", "G=200; R=100"]),
    ];
    for (location, style, explode, expected) in table {
        for ((schema, value), expected) in values().into_iter().zip(expected) {
            let parameter = json!({"name": "c", "in": location, "style": style, "explode": explode, "schema": schema});
            let path = if location == "path" { "/{c}" } else { "/" };
            let request =
                Api::new(one("get", path, json!({"parameters": [parameter]}))).request(json!({"c": value})).await;
            let written = match location {
                "header" => request.headers()["c"].to_str().unwrap().to_owned(),
                "cookie" => request.headers()["cookie"].to_str().unwrap().to_owned(),
                _ => request.uri().to_string(),
            };
            assert_eq!(written, expected, "{parameter}");
        }
    }
}

#[tokio::test]
async fn swaggers_collection_formats_are_followed() {
    let formats = [
        (None, "a,b"),
        (Some("ssv"), "a%20b"),
        (Some("tsv"), "a%09b"),
        (Some("pipes"), "a%7Cb"),
        (Some("multi"), "a&c=b"),
    ];
    for (format, expected) in formats {
        let parameter = json!({"name": "c", "in": "query", "type": "array", "items": {"type": "string"}, "collectionFormat": format});
        let paths = json!({"/x": {"get": {"operationId": "op", "parameters": [parameter]}}});
        let api =
            Api::new(document(json!({"swagger": "2.0", "host": "shop.test", "basePath": "/v1/", "paths": paths})));
        assert_eq!(api.uri(json!({"c": ["a", "b"]})).await, format!("https://shop.test/v1/x?c={expected}"));
    }
}

fn text(name: &str, location: &str) -> Value {
    json!({"name": name, "in": location, "schema": {"type": "string"}})
}

#[tokio::test]
async fn one_name_in_three_places_is_three_arguments() {
    let mut operation = with_body("application/json", json!({"schema": {"properties": {"id": {"type": "string"}}}}));
    operation["parameters"] = json!([text("id", "path"), text("id", "query"), text("body", "header")]);
    let api = Api::new(one("post", "/things/{id}", operation));
    let request = api.request(json!({"id_path": "a", "id_query": "b", "body_header": "h", "body": {"id": "c"}})).await;
    assert_eq!((request.uri().to_string(), &request.body()[..]), ("/things/a?id=b".into(), &br#"{"id":"c"}"#[..]));
    assert_eq!(request.headers()["body"], "h");
}

#[tokio::test]
async fn an_illegal_name_is_made_legal_and_sent_as_written() {
    let parameters = ["include[]", "include", "Sent<", "Sent>", "$top"].map(|name| text(name, "query"));
    let api = Api::new(one("get", "/", json!({"parameters": parameters})));
    assert_eq!(api.arguments(), ["Sent_gt", "Sent_lt", "include", "include_2", "top"]);
    assert_eq!(
        api.uri(json!({"include_2": "a", "Sent_lt": "b", "top": "c"})).await,
        "/?include%5B%5D=a&Sent%3C=b&%24top=c"
    );
}

#[tokio::test]
async fn a_path_parameter_stays_one_segment_or_is_refused() {
    let api = Api::new(
        one("post", "/files/{id}/copy", json!({"parameters": [text("id", "path")]})).base_url("http://shop.test/v1"),
    );
    for (id, segment) in [("a/b", "a%2Fb"), ("a?b#c", "a%3Fb%23c"), ("é @", "%C3%A9%20%40"), ("50%", "50%25")] {
        assert_eq!(api.uri(json!({"id": id})).await, format!("http://shop.test/v1/files/{segment}/copy"));
    }
    for id in ["", ".", "..", "../admin", "a\\..\\b", "%2e%2e", "..;x", "/"] {
        api.assert_refuses(json!({"id": id})).await;
    }
}

#[tokio::test]
async fn a_slash_can_be_allowed_in_one_parameter() {
    let api = Api::new(one("get", "/{repo}/{+path}", json!({})).customize(|operation| {
        assert!(operation.allow_slash("path") && !operation.allow_slash("other"));
    }));
    assert_eq!(api.uri(json!({"repo": "a/b", "path": "src/a b.rs"})).await, "/a%2Fb/src/a%20b.rs");
    for path in ["a/../b", "/a", "a//b"] {
        api.assert_refuses(json!({"repo": "a", "path": path})).await;
    }
}

#[tokio::test]
async fn a_value_cannot_add_a_header_a_cookie_or_a_parameter() {
    let mut reserved = text("q", "query");
    reserved["allowReserved"] = true.into();
    let filter = json!({"name": "filter", "in": "query", "schema": {"type": "object"}});
    let parameters = json!([text("X-Note", "header"), text("c", "cookie"), text("admin", "query"), reserved, filter]);
    let api = Api::new(one("get", "/", json!({"parameters": parameters})).hide("admin").header("Cookie", "session=1"));
    api.assert_refuses(json!({"X-Note": "a\r\nX-Admin: 1"})).await;
    api.assert_refuses(json!({"filter": {"admin": true}})).await;
    api.assert_refuses(json!({"filter": {"q": "unchecked"}})).await;
    let request = api.request(json!({"c": "a; admin=1", "q": "a/b&admin=1#"})).await;
    assert_eq!(request.headers()["cookie"], "session=1; c=a%3B%20admin%3D1");
    assert_eq!(request.uri(), "/?q=a/b%26admin=1%23");
}

#[tokio::test]
async fn what_the_source_sets_or_hides_is_no_argument() {
    let headers = ["X-Tenant", "X-Key", "Host", "Authorization", "Idempotency-Key"].map(|name| text(name, "header"));
    let query = ["key", "debug", "q"].map(|name| text(name, "query"));
    let mut operation =
        with_body("application/json", json!({"schema": {"required": ["debug"], "properties": {"debug": {}}}}));
    (operation["operationId"], operation["parameters"]) = ("op".into(), [&headers[..], &query].concat().into());
    let schemes = json!({"a": {"type": "apiKey", "in": "header", "name": "x-key"}, "b": {"type": "apiKey", "in": "query", "name": "key"}});
    let api = document(
        json!({"openapi": "3.1.0", "paths": {"/": {"post": operation}}, "components": {"securitySchemes": schemes}}),
    );
    let api = Api::new(api.header("x-tenant", "acme\n").query("key", "a&b").hide("debug"));

    assert_eq!(api.arguments(), ["body", "q"]);
    let request = api.request(json!({"body": {}})).await;
    assert_eq!(
        (request.uri().to_string(), request.headers()["x-tenant"].as_bytes()),
        ("/?key=a%26b".into(), &b"acme"[..])
    );
    api.assert_refuses(json!({"body": {"debug": true}})).await;
}

#[tokio::test]
async fn paths_are_read_as_they_are_really_written() {
    let parameters = json!([text("id", "path"), text("q", "query")]);
    for (path, expected) in [
        ("/a/{id}#second", "/a/7?q=x"),
        ("/a/{id}?uploads&v=2", "/a/7?uploads&v=2&q=x"),
        ("/a/{id}?q={q}", "/a/7?q=x"),
        ("/a/{id}{?q}", "/a/7?q=x"),
        ("a/:id", "/a/7?q=x"),
        ("/a/{id:[0-9]{1,3}}/b", "/a/7/b?q=x"),
        ("/é b/{id}.json", "/%C3%A9%20b/7.json?q=x"),
    ] {
        let api = Api::new(one("get", path, json!({"parameters": parameters})));
        assert_eq!(api.uri(json!({"id": "7", "q": "x"})).await, expected);
    }
}

#[tokio::test]
async fn a_parameter_may_be_json_or_null_or_a_large_number() {
    let json = json!({"name": "f", "in": "query", "content": {"application/json": {"schema": {"type": "object"}}}});
    let number = json!({"name": "n", "in": "query", "schema": {"type": "number", "nullable": true}});
    let api = Api::new(one("get", "/", json!({"parameters": [json, number]})));
    assert_eq!(api.uri(json!({"f": {"a": 1}, "n": null})).await, "/?f=%7B%22a%22%3A1%7D");
    assert_eq!(api.uri(json!({"n": 1e21})).await, "/?n=1000000000000000000000");
}

#[test]
fn a_hidden_name_that_matches_nothing_is_an_error() {
    let properties = json!({"owner": {"properties": {"nested": {}}}, "id": {"readOnly": true}});
    let mut operation = with_body("application/json", json!({"schema": {"properties": properties}}));
    let page = json!({"name": "page", "in": "query", "schema": {"properties": {"size": {}, "sort": {}}}});
    operation["parameters"] = json!([text("is_admin", "query"), text("X-Debug", "header"), page]);
    let api = one("post", "/", operation).base_url("http://shop.test");

    let hiding =
        Api::new(["is_admin", "x-debug", "owner", "id", "size"].into_iter().fold(api.clone(), |api, it| api.hide(it)));
    assert_eq!(hiding.arguments(), ["body", "page"]);
    assert_eq!(hiding.schema()["properties"]["page"]["properties"], json!({"sort": {}}));
    for (name, ending) in [("isAdmin", "did you mean \"is_admin\"?"), ("nested", "at the top of a body")] {
        let error = api.clone().hide(name).build().unwrap_err().to_string();
        assert!(error.starts_with(&format!("`hide` names {name:?}")) && error.ends_with(ending), "{error}");
    }
}

#[tokio::test]
async fn a_key_cannot_set_another_parameter_in_another_spelling() {
    let deep = json!({"name": "deep", "in": "query", "style": "deepObject", "schema": {"type": "object"}});
    let spread = json!({"name": "spread", "in": "query", "schema": {"type": "object"}});
    let api = Api::new(one("get", "/", json!({"parameters": [deep, spread, text("admin", "query")]})).hide("admin"));
    for key in ["Admin", "admin[]", "deep[a]"] {
        api.assert_refuses(json!({"spread": {key: 1}})).await;
    }
    api.assert_refuses(json!({"deep": {"a": [{"b][c": 1}]}})).await;
    assert_eq!(api.uri(json!({"deep": {"admin": 1}, "spread": {"a": 2}})).await, "/?deep%5Badmin%5D=1&a=2");
}

#[tokio::test]
async fn an_empty_list_does_not_turn_into_no_filter() {
    let api = |method: &str, required: bool| {
        let ids = json!({"name": "ids", "in": "query", "required": required, "schema": {"type": "array"}});
        Api::new(one(method, "/", json!({"parameters": [ids]})))
    };
    api("delete", false).assert_refuses(json!({"ids": []})).await;
    api("post", true).assert_refuses(json!({"ids": []})).await;
    assert_eq!(api("get", false).uri(json!({"ids": []})).await, "/");
}

#[tokio::test]
async fn no_write_loses_an_empty_list_however_it_is_written() {
    for (parameter, argument, empty) in [
        (json!({"name": "ids", "in": "query"}), "ids", json!([])),
        (json!({"name": "ids", "in": "cookie"}), "ids", json!([])),
        (json!({"name": "ids[]", "in": "query", "style": "deepObject"}), "ids", json!([])),
        (json!({"name": "filter", "in": "query"}), "filter", json!({"ids": []})),
        (json!({"name": "filter", "in": "query"}), "filter", json!({"ids": [], "state": "open"})),
    ] {
        let api = |method| one(method, "/", json!({"parameters": [parameter]}));
        let arguments = json!({argument: empty});
        let get_that_writes = api("get").customize(|operation| operation.set_effect(Effect::Writes));
        for write in [api("delete"), api("post"), get_that_writes] {
            Api::new(write).assert_refuses(arguments.clone()).await;
        }
        for read in [api("get"), api("post").customize(|operation| operation.set_effect(Effect::ReadOnly))] {
            Api::new(read).call(arguments.clone()).await.unwrap();
        }
    }
    let joined = json!({"name": "ids", "in": "query", "explode": false});
    let deep = json!({"name": "deep", "in": "query", "style": "deepObject"});
    let api = Api::new(one("post", "/", json!({"parameters": [joined, deep]})));
    assert_eq!(api.uri(json!({"ids": [], "deep": {"ids": []}})).await, "/?ids=&deep%5Bids%5D=");
}

#[tokio::test]
async fn a_form_does_not_lose_an_empty_list() {
    let encoding = json!({"filter": {"explode": true}, "json": {"contentType": "application/json"}});
    for media_type in ["application/x-www-form-urlencoded", "multipart/form-data"] {
        let content = json!({"schema": {"type": "object"}, "encoding": encoding});
        let api = Api::new(one("post", "/", with_body(media_type, content)));
        api.assert_refuses(json!({"body": {"ids": []}})).await;
        api.assert_refuses(json!({"body": {"filter": {"ids": []}}})).await;
        assert!(api.body(json!({"json": []})).await.contains("json"));
    }
}
