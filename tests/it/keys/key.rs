//! The key itself, and the arguments that it is made from.

use serde_json::json;
use tower_toolcall::{Arguments, CallKey};

use super::{assert_groups, checked, key, taking};

#[test]
fn the_digest_never_changes() {
    let key = CallKey::new("pay", &json!({"b": "é", "a": [5.0, 0.5, null, true]}).into());
    assert_eq!(key.to_string(), "pay:b8002f879515a3dee2c0c85ad18cd365");
    assert_eq!(CallKey::new("pay", &Arguments::from_text("{a")).fingerprint(), "db1bd824dc7fcc0a5a22ee96e92e4453");
}

#[test]
fn a_key_is_stored_as_one_string() {
    for function in ["pay", "", "naïve:name"] {
        let key = CallKey::new(function, &json!({"amount": 5}).into());
        assert_eq!(key.function(), function);
        assert_eq!(json!(key), json!(format!("{function}:{}", key.fingerprint())));
        assert_eq!(serde_json::from_value::<CallKey>(json!(key)).unwrap(), key);
    }
    for broken in ["", "pay", "pay:12", &"0".repeat(32), &format!("pay:{}", "é".repeat(16))] {
        assert!(serde_json::from_value::<CallKey>(json!(broken)).is_err(), "{broken}");
    }
}

#[test]
fn the_fingerprint_is_of_the_arguments_alone() {
    let [pay, refund] = ["pay", "refund"].map(|function| CallKey::new(function, &json!({"amount": 5}).into()));
    assert_ne!(pay, refund);
    assert_eq!(pay.fingerprint(), refund.fingerprint());
}

#[test]
fn unchecked_json_is_compared_by_value_and_unread_text_by_its_text() {
    let of = |arguments: Arguments| CallKey::new("act", &arguments);
    assert_eq!(of(json!({"a": 5.0, "b": 1}).into()), of(json!({"b": 1, "a": 5}).into()));
    assert_ne!(of(json!({"a": null}).into()), of(json!({}).into()));
    assert_eq!(of(Arguments::from_text("{}")), of(Arguments::from_text("{}")));
    assert_ne!(of(Arguments::from_text("{}")), of(Arguments::from_text("{ }")));
    assert_eq!(Arguments::from(json!([5.0, -0.0, 0.5, 1e30])).canonical(), json!([5, 0, 0.5, 1e30]).into());
}

#[test]
fn numbers_are_compared_by_value() {
    for schema in [json!({"type": "number"}), json!({"type": "number", "default": 7}), json!({})] {
        assert_groups(
            &taking(json!({"properties": {"n": schema}})),
            &[
                &["{n: 100}", "{n: 1e2}", "{n: 100.0}"],
                &["{n: 0}", "{n: -0.0}"],
                &["{n: 0.5}", "{n: 5e-1}"],
                &["{n: 9007199254740992}"],
                &["{n: 9007199254740993}"],
                &["{n: 18446744073709551614}"],
                &["{n: 18446744073709551615}"],
                &["{n: 1e40}"],
                &["{n: 1e41}"],
            ],
        );
    }
}

#[test]
fn arguments_have_the_key_of_the_tool_that_checked_them_last() {
    let [five, six] = [5, 6].map(|default| taking(json!({"properties": {"n": {"default": default}}})));
    let arguments = checked(&five, "{n: 5}");
    assert_eq!(CallKey::new("act", &arguments), key(&five, "{}"));
    let again = six.check(arguments).unwrap();
    assert_eq!(CallKey::new("act", &again), key(&six, "{n: 5}"));
    assert_ne!(CallKey::new("act", &again), key(&six, "{}"));
}

#[test]
fn the_canonical_form_has_the_key_and_is_checked_before_it_can_run() {
    let tool = taking(json!({"properties": {"n": {"default": 5}}, "minProperties": 1}));
    let canonical = checked(&tool, "{n: 5}").canonical();
    assert_eq!(canonical, json!({}).into());
    assert_eq!(CallKey::new("act", &canonical), key(&tool, "{n: 5}"));
    assert!(tool.check(canonical).is_err());
}
