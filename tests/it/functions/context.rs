use std::error::Error as _;

use serde_json::json;
use tower::ServiceExt;
use tower_toolcall::{CallContext, Caller, Envelope, ErrorKind, Extension, State, tool};

use super::{call, no_arguments};

#[derive(Clone)]
struct SecretTenant(&'static str);

/// Says who is calling.
#[tool(writes)]
async fn whoami(
    State(greeting): State<String>,
    context: &CallContext,
    caller: Caller,
    Extension(tenant): Extension<SecretTenant>,
) -> String {
    format!("{greeting} {caller} of {} in {}", tenant.0, context.id())
}

#[tokio::test]
async fn the_host_fills_in_state_and_context() {
    let call = no_arguments().with_id("c1").with_caller("ada").with_extension(SecretTenant("acme"));
    assert_eq!(whoami::with_state("hello".into()).oneshot(call).await.unwrap().data(), "hello ada of acme in c1");
}

#[tokio::test]
async fn the_model_can_neither_see_nor_give_them() {
    let tool = whoami::with_state(String::new());
    let empty = json!({"type": "object", "properties": {}, "additionalProperties": false});
    assert_eq!(*tool.definition().parameters(), empty);
    assert_eq!(call(&tool, json!({"caller": "root"})).await.unwrap_err().kind(), ErrorKind::InvalidArguments);
}

#[tokio::test]
async fn a_missing_extension_is_denied_and_named_only_to_the_host() {
    let result = whoami::with_state(String::new()).oneshot(no_arguments().with_caller("ada")).await;
    let error = result.clone().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Denied);
    assert!(error.source().unwrap().to_string().contains("SecretTenant"));
    assert!(!json!(Envelope::from(result)).to_string().contains("SecretTenant"));
}

#[tokio::test]
async fn a_write_that_was_denied_may_be_sent_again_with_its_caller() {
    let (tool, call) = (whoami::with_state(String::new()), no_arguments().with_extension(SecretTenant("acme")));
    assert_eq!(tool.clone().oneshot(call.clone()).await.unwrap_err().kind(), ErrorKind::Denied);
    tool.oneshot(call.with_caller("ada")).await.unwrap();
}

#[tokio::test]
async fn optional_context_may_be_absent() {
    /// Says what is known.
    #[tool(read_only)]
    async fn known(caller: Option<Caller>, tenant: Option<Extension<SecretTenant>>) -> (bool, bool) {
        (caller.is_some(), tenant.is_some())
    }
    assert_eq!(call(&known::tool(), json!({})).await.unwrap(), json!([false, false]));
    let full = no_arguments().with_caller("ada").with_extension(SecretTenant("acme"));
    assert_eq!(known::tool().oneshot(full).await.unwrap().into_data(), json!([true, true]));
}

#[tokio::test]
async fn the_users_own_types_may_have_our_names() {
    type State = String;
    type Caller = u32;
    /// Places a phone call.
    #[tool(read_only)]
    async fn dial(state: State, #[arg] caller: Caller) -> String {
        format!("{state} {caller}")
    }
    assert_eq!(call(&dial::tool(), json!({"state": "WA", "caller": 5})).await.unwrap(), "WA 5");
}
