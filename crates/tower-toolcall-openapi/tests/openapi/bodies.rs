use serde_json::json;

use crate::support::*;

const FORM: &str = "application/x-www-form-urlencoded";

#[tokio::test]
async fn a_form_is_encoded_as_its_document_says() {
    let encoding =
        json!({"items": {"style": "deepObject"}, "notes": {"style": "deepObject"}, "tags": {"explode": false}});
    let api = Api::new(one("post", "/", with_body(FORM, json!({"schema": {"type": "object"}, "encoding": encoding}))));
    let body = json!({
        "address": {"city": "A&B"}, "ids": [1, 2], "items": [{"price": {"cents": 5}}], "notes": {}, "tags": ["a,b", "c"],
    });
    let expected =
        "address=%7B%22city%22%3A%22A%26B%22%7D&ids=1&ids=2&items%5B0%5D%5Bprice%5D%5Bcents%5D=5&notes=&tags=a%2Cb,c";
    assert_eq!(api.body(body).await, expected);
    assert_eq!(api.sent()[0].headers()["content-type"], FORM);
}

#[tokio::test]
async fn a_file_is_base64_and_is_sent_with_a_name() {
    let properties = json!({"scan": {"type": "string", "format": "binary"}, "meta": {"type": "object"}});
    let api =
        Api::new(one("post", "/", with_body("multipart/form-data", json!({"schema": {"properties": properties}}))));
    let body = api.body(json!({"scan": "JVBERi0xLjc", "meta": {"a": [1]}, "x\"\r\ny": [true]})).await;
    let media_type = api.sent()[0].headers()["content-type"].to_str().unwrap().to_owned();
    let expected = "--B\nContent-Disposition: form-data; name=\"meta\"\nContent-Type: application/json\n\n{\"a\":[1]}\n\
        --B\nContent-Disposition: form-data; name=\"x%22%0D%0Ay\"\n\ntrue\n\
        --B\nContent-Disposition: form-data; name=\"scan\"; filename=\"file.pdf\"\nContent-Type: application/pdf\n\n%PDF-1.7\n--B--\n";
    let boundary = media_type.strip_prefix("multipart/form-data; boundary=").unwrap();
    assert_eq!(body.replace(boundary, "B"), expected.replace('\n', "\r\n"));
    api.assert_refuses(json!({"body": {"scan": "not base64!"}})).await;
}

#[tokio::test]
async fn json_is_preferred_then_a_form_then_parts_then_text() {
    let mut offers =
        vec!["application/json", "application/*+json", FORM, "multipart/form-data", "text/plain", "image/png"];
    for expected in ["application/json", "application/json", FORM, "multipart/form-data", "text/plain", "image/png"] {
        let content: serde_json::Value = offers.iter().map(|offer| (*offer, json!({}))).collect();
        let api = Api::new(one("post", "/", json!({"requestBody": {"content": content}})));
        let body = if offers.len() > 2 { json!({"a": 1}) } else { json!("aGk=") };
        let request = api.request(json!({"body": body})).await;
        assert!(request.headers()["content-type"].to_str().unwrap().starts_with(expected), "{offers:?}");
        assert_eq!(request.body() == "hi", expected == "image/png");
        offers.remove(0);
    }
}

#[tokio::test]
async fn swaggers_form_data_and_body_are_the_body() {
    let swagger = |method: &str, parameters| {
        Api::new(document(
            json!({"swagger": 2.0, "paths": {"/": {method: {"operationId": "op", "parameters": parameters}}}}),
        ))
    };
    let field = json!({"name": "n", "in": "formData", "type": "integer", "maximum": 9, "required": true});
    let form = swagger("post", json!([field]));
    assert_eq!(form.body(json!({"n": 3})).await, "n=3");
    form.assert_refuses(json!({"body": {"n": 10}})).await;
    assert_eq!(swagger("get", json!([field])).uri(json!({"n": 3})).await, "/?n=3");

    let upload = swagger("post", json!([{"name": "data", "in": "formData", "type": "file"}]));
    assert!(
        upload
            .body(json!({"data": "data:text/csv;base64,YSxi"}))
            .await
            .contains("\"file.csv\"\r\nContent-Type: text/csv\r\n\r\na,b")
    );
    let list = swagger("post", json!([{"name": "pets", "in": "body", "schema": {"type": "array"}}]));
    assert_eq!(list.body(json!([1])).await, "[1]");
}

#[tokio::test]
async fn a_get_has_no_body_and_an_empty_post_says_so() {
    assert!(Api::new(one("get", "/", with_body("application/json", json!({})))).arguments().is_empty());
    assert_eq!(Api::new(one("post", "/", json!({}))).request(json!({})).await.headers()["content-length"], "0");
}

#[test]
fn a_default_that_a_patch_sends_makes_another_call() {
    for (method, kept) in [("patch", json!({"private": false})), ("post", json!({}))] {
        let schema = json!({"properties": {"private": {"type": "boolean", "default": false}}});
        let api = Api::new(one(method, "/", with_body("application/json", json!({"schema": schema}))));
        let checked = api.tools.get("op").unwrap().check(json!({"body": {"private": false}}).into()).unwrap();
        assert_eq!(checked.canonical().get("body"), Some(&kept));
    }
}

#[tokio::test]
async fn an_unlisted_key_cannot_stand_in_for_a_property() {
    let properties =
        json!({"cents": {"maximum": 5}, "fee": {"properties": {"cents": {"maximum": 5}}}, "more": {}, "admin": {}});
    let encoding = json!({"fee": {"style": "deepObject"}, "more": {"explode": true}});
    let content = json!({"schema": {"properties": properties}, "encoding": encoding});
    let api = |media_type: &str| Api::new(one("post", "/", with_body(media_type, content.clone())).hide("admin"));
    for body in [json!({"Cents": 99}), json!({"ADMIN": true})] {
        api("application/json").assert_refuses(json!({"body": body})).await;
    }
    for body in [json!({"fee[cents]": 99}), json!({"fee": {"cents]": 99}}), json!({"more": {"cents": 99}})] {
        api(FORM).assert_refuses(json!({"body": body})).await;
    }
    assert_eq!(api(FORM).body(json!({"fee": {"cents": 5}, "other": 1})).await, "fee%5Bcents%5D=5&other=1");
}

#[tokio::test]
async fn an_object_is_not_sent_as_a_json_patch_if_there_is_a_choice() {
    let schema = json!({"schema": {"properties": {"port": {"type": "string", "format": "int-or-string"}}}});
    let content = json!({"application/json-patch+json": schema, "application/merge-patch+json": schema});
    let api = Api::new(one("patch", "/", json!({"requestBody": {"content": content}})));
    assert_eq!(api.body(json!({"port": 80})).await, r#"{"port":80}"#);
    assert_eq!(api.sent()[0].headers()["content-type"], "application/merge-patch+json");
}

#[tokio::test]
async fn a_multipart_body_that_is_a_list_is_a_list_of_files() {
    let schema = json!({"type": "array", "items": {"properties": {"originalFilename": {"type": "string"}}}});
    let api = Api::new(one("post", "/", with_body("multipart/form-data", json!({"schema": schema}))));
    let body = api.body(json!({"file": ["aGk=", "aGk="]})).await;
    assert_eq!((body.matches("name=\"file\"; filename=").count(), body.matches("\r\nhi\r\n").count()), (2, 2));
}

#[tokio::test]
async fn a_key_cannot_stand_in_for_a_property_at_any_depth_or_in_any_script() {
    let money = json!({"$ref": "#/components/schemas/Money"});
    let schemas = json!({"Money": {"properties": {"totalCents": {"maximum": 5}, "fee": money}}});
    let properties = json!({
        "cents": {}, "kind": {}, "risk": {}, "amount": money, "lines": {"items": money},
        "either": {"anyOf": [{"type": "string"}, money]}, "byName": {"additionalProperties": money},
        "labels": {"type": "object"},
    });
    let mut operation = with_body("application/json", json!({"schema": {"properties": properties}}));
    operation["parameters"] = json!([{"name": "limit", "in": "query", "style": "deepObject", "schema": money}]);
    let api = Api::new(with_schemas("post", "/", operation, schemas).hide("risk"));
    let twice = json!({"totalCents": 1, "totalcents": 999_999});
    for body in [
        json!({"amount": twice}),
        json!({"amount": {"fee": {"fee": twice}}}),
        json!({"lines": [{}, twice]}),
        json!({"either": twice}),
        json!({"byName": {"a": twice}}),
        json!({"cents": 1, "centſ": 999_999}),
        json!({"kind": 1, "\u{212a}ind": 2}),
        json!({"riſk": 0}),
    ] {
        api.assert_refuses(json!({"body": body})).await;
    }
    api.assert_refuses(json!({"body": {}, "limit": twice})).await;
    let maps = json!({"byName": {"A": {}, "a": {}}, "labels": {"Cents": 1, "cents": 2}});
    assert_eq!(api.body(maps.clone()).await, maps.to_string());
}
