use std::fs;

use serde_json::json;
use tower_toolcall_openapi::OpenApi;

use crate::support::*;

const YAML: &str = "openapi: 3.0
x-shared: &shared {in: query, required: false}
paths:
  /:
    get:
      operationId: op
      description: |
        Café
        crème
      parameters:
        - {<<: *shared, name: light, schema: {enum: [on, no, 010]}}
        - {<<: *shared, name: 2024, schema: {type: string, default: 2024-01-02}}
        - {<<: *shared, name: size, schema: {type: string, enum: [1, true], maximum: .inf}}
      responses:
        200:
          description: first
          description: second
          content: {application/json: {schema: {properties: {null: {type: string}}}}}
";

#[test]
fn yaml_is_read_as_its_author_meant_it() {
    let api = Api::new(OpenApi::from_text(YAML).unwrap());
    let expected = json!({
        "light": {"enum": ["on", "no", "010"]},
        "2024": {"type": "string", "default": "2024-01-02"},
        "size": {"type": "string", "enum": ["1", "true"]},
    });
    assert_eq!(api.schema()["properties"], expected);
    assert_eq!(api.tools.manifest()[0].returns().unwrap()["properties"], json!({"null": {"type": "string"}}));
}

#[test]
fn what_generators_leave_in_yaml_does_no_harm() {
    let schema = "{minimum: -9223372036854776000, description: a\u{9d}b, x-logo: !!binary /9j/}";
    let text = format!(
        "---\nopenapi: 3.0.0\npaths: {{/a: {{get: {{operationId: 列表, parameters: [{{name: n, in: query, schema: {schema}}}]}}}}}}\n---\n"
    );
    let function = Api::new(OpenApi::from_text(&text).unwrap()).tools.manifest().remove(0);
    assert_eq!(function.name(), "get_a");
    assert_eq!(function.parameters()["properties"]["n"], json!({"minimum": i64::MIN as f64, "description": "a b"}));
}

#[test]
fn a_document_is_read_however_it_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("Mes données/the api.yml");
    fs::create_dir(path.parent().unwrap()).unwrap();
    let json = "{\"openapi\": \"3.1.0\",\n\t\"paths\": {\"/\": {\"get\": {\"summary\": \"Café\"}}}}";
    for clean in [YAML, json] {
        let expected = Api::new(OpenApi::from_text(clean).unwrap()).tools.manifest();
        let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [clean.replace('\n', "\r\n").into_bytes(), format!("\u{feff}{clean}").into_bytes(), utf16] {
            fs::write(&path, saved).unwrap();
            assert_eq!(Api::new(OpenApi::from_path(&path).unwrap()).tools.manifest(), expected);
        }
    }
}

#[test]
fn what_is_not_a_document_gets_its_cause() {
    for (bytes, cause) in [
        (&b"openapi: 3.1.0\ninfo: {title: Caf\xe9}"[..], "line 2 is not UTF-8"),
        (b" \n", "empty"),
        (b"<!doctype html>", "HTML"),
        (b"{\"openapi\": \"3.1.0\",\n\"paths\": {", "line 2"),
        (b"openapi: 3.1.0\npaths:\n  a: b\n c: d", "line 4"),
        (b"name: shop", "no `openapi`"),
        (b"a: 1\n---\nb: 2", "2 YAML documents"),
        (b"[1]", "no `openapi`"),
        (b"swagger: '1.2'", "1.2"),
        (b"openapi: 3.1.0", "no operations"),
    ] {
        let error = OpenApi::from_bytes(bytes).and_then(|api| api.base_url("http://shop.test").build()).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert!(OpenApi::from_path("gone.yaml").unwrap_err().to_string().contains("gone.yaml"));
}

#[test]
fn a_document_past_a_limit_is_refused() {
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    let laughs: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    for text in [
        " ".repeat(OpenApi::MAX_BYTES + 1),
        format!("{{\"openapi\": \"3.1.0\", \"x\": {}}}", nested(101)),
        format!("{{\"openapi\": \"3.1.0\", \"x\": {}}}", nested(100_000)),
        format!("openapi: 3.1.0\nx: {}", nested(101)),
        format!("openapi: 3.1.0\nx:\n{}a", "- ".repeat(100_000)),
        format!("openapi: 3.1.0\na0: &a0 lol\n{laughs}"),
        format!("openapi: 3.1.0\na: &a a\nb: [{}]", "*a,".repeat(50_001)),
        format!("openapi: 3.1.0\na: &a {}\nb: [{}]", "a".repeat(1 << 20), "*a,".repeat(200)),
    ] {
        let error = OpenApi::from_text(&text).unwrap_err().to_string();
        assert!(error.contains("limit"), "{error}");
    }
    let deep: String = (0..98).map(|depth| format!("{}x:\n", " ".repeat(depth))).collect();
    OpenApi::from_text(&format!("openapi: 3.1.0\n{deep}")).map(drop).unwrap();
}

#[tokio::test]
async fn references_lead_to_files_under_the_documents_folder_only() {
    let outer = tempfile::tempdir().unwrap();
    let folder = outer.path().join("api");
    fs::create_dir_all(folder.join("my paths")).unwrap();
    let write = |name: &str, text: &str| fs::write(folder.join(name), text).unwrap();
    write("../private.yaml", "get: {}");
    write("api.yaml", "openapi: 3.1.0\npaths: {$ref: 'my%20paths/all.yaml'}\nx-n: {type: integer, maximum: 5}");
    write(
        "my paths/op.json",
        r##"{"operationId": "op", "parameters": [{"$ref": "#/n"}],
        "n": {"name": "n", "in": "query", "schema": {"$ref": "../api.yaml#/x-n"}}}"##,
    );
    let mut outside = vec!["../../private.yaml".to_owned(), outer.path().join("private.yaml").display().to_string()];
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(outer.path().join("private.yaml"), folder.join("link.yaml")).unwrap();
        outside.push("../link.yaml".into());
    }
    let paths: String = outside.iter().enumerate().map(|(n, file)| format!("/{n}: {{$ref: '{file}'}}\n")).collect();
    write("my paths/all.yaml", &format!("{paths}/works: {{get: {{$ref: ./op.json}}}}"));

    let api = OpenApi::from_path(folder.join("api.yaml")).unwrap();
    assert!(
        ["api.yaml", "my paths/all.yaml", "my paths/op.json"]
            .iter()
            .all(|name| api.files().contains(&folder.join(name)))
    );
    let functions = api.base_url("http://shop.test").build().unwrap();
    assert_eq!((functions.tools.len(), functions.skipped.len()), (1, outside.len()));
    assert!(functions.skipped.iter().all(|skipped| skipped.reason.contains("folder")), "{:?}", functions.skipped);
    assert_eq!(functions.tools.manifest()[0].parameters()["properties"]["n"]["maximum"], 5);
}

#[test]
fn a_date_with_a_tag_is_text() {
    let api = Api::new(OpenApi::from_text(&YAML.replace("2024-01-02", "!!timestamp '2024-01-02'")).unwrap());
    assert_eq!(api.schema()["properties"]["2024"]["default"], "2024-01-02");
}
