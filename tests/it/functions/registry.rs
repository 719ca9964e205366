use serde_json::json;
use tower_toolcall::{Definition, DefinitionError, Effect, ErrorKind, Tool, Tools};

use crate::support::function_names;

/// A tool that answers with the name that it was made with.
fn named(name: &'static str) -> Tool {
    let definition = Definition::new(name, "Names itself.", json!({"type": "object", "properties": {}}));
    Tool::from_fn(definition.with_effect(Effect::ReadOnly), move |_, _| async move { Ok(name) })
}

fn of(names: &[&'static str]) -> Tools {
    names.iter().copied().map(named).collect()
}

#[tokio::test]
async fn namespaces_keep_functions_of_one_name_apart() {
    let inner = Tools::new().nest("v2", Tools::new().tool(named("second").named("get")));
    let tools = Tools::new().nest("a", of(&["get"])).nest("b", inner);
    assert_eq!(function_names(&tools), ["a-get", "b-v2-get"]);
    assert_eq!(tools.invoke::<String>("a-get", json!({})).await.unwrap().data(), "get");
    assert_eq!(tools.invoke::<String>("b-v2-get", json!({})).await.unwrap().data(), "second");
    assert_eq!(tools.invoke::<String>("get", json!({})).await.unwrap_err().kind(), ErrorKind::UnknownFunction);
}

#[test]
fn the_manifest_is_the_same_in_any_order_of_merging() {
    let (one, other) = (of(&["d", "a"]).merge(of(&["c", "b"])), of(&["b", "c", "d"]).merge(of(&["a"])));
    assert_eq!(function_names(&one), ["a", "b", "c", "d"]);
    assert_eq!(json!(one.manifest()).to_string(), json!(other.manifest()).to_string());
}

#[tokio::test]
async fn a_subset_neither_runs_nor_suggests_the_rest() {
    let all = of(&["list_users", "delete_users"]);
    let subset = all.filter(|definition| definition.name().starts_with("list"));
    assert_eq!(
        subset.invoke::<String>("delete_users", json!({})).await.unwrap_err().kind(),
        ErrorKind::UnknownFunction
    );
    let error = subset.invoke::<String>("remove_users", json!({})).await.unwrap_err();
    assert!(error.message().contains("list_users") && !error.message().contains("delete_users"), "{error}");
    assert_eq!(function_names(&all).len(), 2);
}

#[tokio::test]
async fn a_direct_call_is_checked_on_the_way_in_and_out() {
    let tools = of(&["get"]);
    assert_eq!(tools.invoke::<String>("get", json!({"x": 1})).await.unwrap_err().kind(), ErrorKind::InvalidArguments);
    assert_eq!(tools.invoke::<u8>("get", json!({})).await.unwrap_err().kind(), ErrorKind::Internal);
}

#[test]
#[should_panic(expected = "two functions are named \"get\"")]
fn a_duplicate_name_fails_at_start_up() {
    let _ = of(&["get"]).merge(of(&["get"]));
}

#[test]
#[should_panic(expected = "two functions are named \"a-get\"")]
fn a_namespace_cannot_shadow_a_function() {
    let _ = of(&["a-get"]).nest("a", of(&["get"]));
}

#[test]
#[should_panic(expected = "\"get.all\" is not a legal function name")]
fn an_illegal_name_fails_at_start_up() {
    named("get.all");
}

#[test]
#[should_panic(expected = "is not a legal function name")]
fn a_namespace_counts_towards_the_length_of_a_name() {
    let _ = Tools::new().nest(&"n".repeat(61), of(&["get"]));
}

#[test]
fn a_name_from_outside_is_refused_without_a_panic() {
    assert_eq!(of(&["get"]).try_insert(named("get")), Err(DefinitionError::DuplicateName("get".into())));
}

#[tokio::test]
async fn a_namespace_does_not_lift_a_restriction_by_any_name() {
    for denied in ["erase", "b-erase", "a-b-erase"] {
        let inner = of(&["get", "erase"]).restrict(move |_, function| function.name() != denied);
        let tools = Tools::new().nest("a", Tools::new().nest("b", inner));
        assert_eq!(tools.invoke::<String>("a-b-get", json!({})).await.unwrap().data(), "get");
        assert_eq!(
            tools.invoke::<String>("a-b-erase", json!({})).await.unwrap_err().kind(),
            ErrorKind::UnknownFunction
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_that_is_said_to_write_is_not_repeated() {
    use tower::{ServiceExt, util::MapRequestLayer};
    use tower_toolcall::{Call, layer::RetryLayer};

    use crate::support::{Upstream, call, fail};

    let upstream = Upstream::new([fail(ErrorKind::Transient), fail(ErrorKind::Transient)]);
    let tool = upstream.tool(Effect::ReadOnly).layer(RetryLayer::new()).with_effect(Effect::Writes);
    assert_eq!(tool.clone().oneshot(call(1)).await.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    assert_eq!(upstream.runs(), 1);

    // A call that a layer makes anew does not fall back to the effect that the function was built with.
    let anew = MapRequestLayer::new(|call: Call| Call::new(call.into_input()));
    assert_eq!(tool.layer(anew).oneshot(call(1)).await.unwrap_err().kind(), ErrorKind::Internal);
    assert_eq!(upstream.runs(), 1);
}
