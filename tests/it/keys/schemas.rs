//! What a schema given at run time makes the same call.

use serde_json::{Value, json};
use tower_toolcall::{Call, CallKey, Definition, Error, Reply, Tool};

use super::{assert_groups, checked, key, taking, tool};

fn with_x(schema: Value) -> Tool {
    taking(json!({"properties": {"x": schema}}))
}

#[test]
fn repairs_and_key_order_change_nothing() {
    let tool = taking(json!({"properties": {"user_id": {"type": "integer"}, "note": {"type": "string"}}}));
    assert_groups(
        &tool,
        &[
            &[r#"{"user_id": 7}"#, "{userId: '7'}", "{note: null, user_id: 7}"],
            &["{user_id: 7, note: ''}", "{note: '', user_id: 7}"],
        ],
    );
}

#[test]
fn a_new_optional_parameter_changes_no_key() {
    let before = taking(json!({"properties": {"a": {}}}));
    let after = taking(json!({"properties": {"a": {}, "b": {"default": 1}}}));
    assert_eq!(key(&before, "{a: 2}"), key(&after, "{a: 2}"));
    assert_eq!(key(&before, "{a: 2}"), key(&after, "{a: 2, b: 1}"));
}

#[test]
fn a_null_that_is_allowed_is_a_value_unless_it_is_the_default() {
    assert_groups(&with_x(json!({"type": ["string", "null"]})), &[&["{}"], &["{x: null}"]]);
    assert_groups(&with_x(json!({"type": "string", "nullable": true})), &[&["{}"], &["{x: null}"]]);
    assert_groups(&with_x(json!({"default": null})), &[&["{}", "{x: null}"]]);
    assert_groups(&with_x(json!({"default": 1})), &[&["{}", "{x: 1}"], &["{x: null}"]]);
}

#[test]
fn an_emptied_object_is_absent_only_if_its_own_default_says_so() {
    let mut options = json!({"properties": {"n": {"default": 1}}});
    assert_groups(&with_x(options.clone()), &[&["{}"], &["{x: {}}", "{x: {n: 1}}"]]);
    options["default"] = json!({"n": 1.0});
    assert_groups(&with_x(options.clone()), &[&["{}", "{x: {}}", "{x: {n: 1}}"], &["{x: {n: 2}}"]]);
    options["default"] = json!({"n": 2});
    assert_groups(&with_x(options), &[&["{}", "{x: {n: 2}}"], &["{x: {}}", "{x: {n: 1}}"]]);
}

#[test]
fn an_entry_of_a_map_and_an_item_of_a_list_are_never_left_out() {
    assert_groups(&with_x(json!({"additionalProperties": {"default": 0}})), &[&["{x: {}}"], &["{x: {a: 0}}"]]);
    assert_groups(&with_x(json!({"items": {"default": 0}})), &[&["{x: []}"], &["{x: [0]}"]]);
}

#[test]
fn the_nearest_default_counts_and_rival_defaults_do_not() {
    let with = |x| taking(json!({"properties": {"x": x}, "$defs": {"One": {"default": 1}}}));
    assert_groups(&with(json!({"$ref": "#/$defs/One"})), &[&["{}", "{x: 1}"], &["{x: 2}"]]);
    assert_groups(&with(json!({"$ref": "#/$defs/One", "default": 2})), &[&["{}", "{x: 2}"], &["{x: 1}"]]);
    assert_groups(&with(json!({"anyOf": [{"$ref": "#/$defs/One"}, {"type": "null"}]})), &[&["{}", "{x: 1}"]]);
    for keyword in ["allOf", "anyOf"] {
        let rivals = with(json!({keyword: [{"$ref": "#/$defs/One"}, {"default": 2}]}));
        assert_groups(&rivals, &[&["{}"], &["{x: 1}"], &["{x: 2}"]]);
    }
}

#[test]
fn branches_that_both_fit_leave_out_only_what_they_agree_on() {
    let branch = |n| json!({"properties": {"n": {"default": n}, "shared": {"default": 0}}});
    assert_groups(
        &with_x(json!({"anyOf": [branch(1), branch(2)]})),
        &[&["{x: {}}", "{x: {shared: 0}}"], &["{x: {n: 1}}", "{x: {n: 1, shared: 0}}"], &["{x: {n: 2}}"]],
    );
}

#[test]
fn a_default_that_chooses_the_branch_is_kept() {
    let pet =
        |kind, lives| json!({"properties": {"kind": {"const": kind, "default": kind}, "lives": {"default": lives}}});
    assert_groups(
        &with_x(json!({"anyOf": [pet("cat", 9), pet("dog", 1)]})),
        &[
            &["{x: {kind: 'cat'}}", "{x: {kind: 'cat', lives: 9}}"],
            &["{x: {kind: 'dog'}}", "{x: {kind: 'dog', lives: 1}}"],
            &["{x: {kind: 'dog', lives: 9}}"],
            &["{x: {}}"],
        ],
    );
    let owner = |pet| json!({"properties": {"pet": pet}});
    assert_groups(
        &with_x(json!({"anyOf": [owner(pet("cat", 9)), owner(pet("dog", 1))]})),
        &[&["{x: {pet: {kind: 'cat'}}}"], &["{x: {pet: {kind: 'dog'}}}"], &["{x: {pet: {}}}"]],
    );
}

#[test]
fn a_uuid_is_the_same_in_either_case_where_the_schema_says_it_is_one() {
    let [lower, upper] = ["{x: '67e55044-10b1-426f-9247-bb680e5fe0c8'}", "{x: '67E55044-10B1-426F-9247-BB680E5FE0C8'}"];
    let uuid = with_x(json!({"format": "uuid"}));
    assert_groups(&uuid, &[&[lower, upper], &["{x: 'abc'}"], &["{x: 'ABC'}"]]);
    assert_eq!(checked(&uuid, upper).canonical(), checked(&uuid, lower));
    assert_groups(&with_x(json!({"type": "string"})), &[&[lower], &[upper]]);
    assert_groups(&with_x(json!({"anyOf": [{"format": "uuid"}, {"type": "string"}]})), &[&[lower], &[upper]]);
}

#[test]
fn a_date_time_is_its_instant_and_its_offset() {
    let tool = with_x(json!({"format": "date-time"}));
    let canonical = |time: &str| checked(&tool, &json!({"x": time}).to_string()).canonical().get("x").cloned();
    for (spellings, one) in [
        (&["T10:00:00Z", "t10:00:00z", " 10:00:00+00:00", "T10:00:00.000-00:00", "T10:00Z"][..], "T10:00:00Z"),
        (&["T12:00:00+02:00", "T12:00:00.0+0200", "T12:00+02"], "T12:00:00+02:00"),
        (&["T12:00:00-02:00"], "T12:00:00-02:00"),
        (&["T10:00:00.50Z", "T10:00:00,5Z"], "T10:00:00.5Z"),
        (&["T10:00:00.0000000001Z"], "T10:00:00.0000000001Z"),
        (&["T10:00:00.000"], "T10:00:00"),
    ] {
        for spelling in spellings {
            assert_eq!(canonical(&format!("2026-03-01{spelling}")), Some(format!("2026-03-01{one}").into()));
        }
    }
    for other in ["", "t", "2026-03-01t10:00:00+é", "2026-03-01t10:00:00Zz", "2026-03-01t10:00.5Z", "2026-03-01t"] {
        assert_eq!(canonical(other), Some(other.into()));
    }
}

fn update(pointer: &str) -> Definition {
    let page = json!({"properties": {"private": {"default": false}, "title": {"default": null}}});
    let schema = json!({
        "properties": {"body": {"$ref": "#/$defs/Page"}, "if": {"$ref": "#/$defs/Page"}},
        "$defs": {"Page": page},
    });
    Definition::new("update", "Changes a page.", schema).with_significant_defaults(pointer)
}

#[test]
fn significant_defaults_are_kept_under_their_pointer_alone() {
    assert_groups(
        &tool(update("/body")),
        &[
            &["{body: {}, if: {}}", "{body: {}, if: {private: false}}"],
            &["{body: {private: false}, if: {}}", "{body: {private: false}, if: {private: false}}"],
            &["{body: {title: null}, if: {}}"],
        ],
    );
    let groups: &[&[&str]] = &[&["{body: {}}", "{body: {title: null}}"], &["{body: {private: false}}"]];
    assert_groups(&tool(update("/body/private")), groups);
    assert_groups(&tool(update("")), &[&["{if: {}}"], &["{if: {private: false}}"]]);
}

#[test]
fn a_pointer_to_no_argument_is_an_error() {
    for (pointer, reason) in
        [("body", "starts with `/`"), ("/bdoy", r#"has no "bdoy"; the nearest fields there are "body""#)]
    {
        let service = tower::service_fn(|_: Call| async { Ok::<_, Error>(Reply::new(Value::Null)) });
        let error = Tool::try_new(update(pointer), service).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

/// Both branches fit at each level, so a walk that remembered nothing would take 2^120 steps.
#[test]
fn a_recursive_union_at_the_greatest_depth_has_a_key() {
    let branch = |own: &str| json!({"properties": {"next": {"$ref": "#"}, "n": {"default": 0}, own: {"default": 1}}});
    let tool = taking(json!({"anyOf": [branch("a"), branch("b")]})).argument_limits(1 << 20, 128);
    let nested = |level: Value| {
        let value = (0..120).fold(json!({}), |next, _| {
            let mut level = level.clone();
            level["next"] = next;
            level
        });
        CallKey::new("act", &tool.check(value.into()).unwrap())
    };
    assert_eq!(nested(json!({"n": 0, "a": 1})), nested(json!({"a": 1})));
    assert_ne!(nested(json!({"n": 0, "a": 1})), nested(json!({})));
}

#[test]
fn defaults_that_lead_to_defaults_end() {
    let endless = taking(json!({"properties": {"next": {"$ref": "#", "default": {"next": {}}}}}));
    assert_groups(&endless, &[&["{}", "{next: {next: {}}}"], &["{next: {}}"]]);
}
