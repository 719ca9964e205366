use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use tower::ServiceExt;
use tower_toolcall::{Error, ErrorKind, Reply, Source, tool};

use super::{call, no_arguments};

#[tokio::test]
async fn nothing_is_null() {
    /// Does nothing.
    #[tool(read_only)]
    async fn idle() {}
    assert_eq!(call(&idle::tool(), json!({})).await.unwrap(), Value::Null);
    assert_eq!(idle::tool().definition().returns(), Some(&json!({"type": "null"})));
}

#[tokio::test]
async fn a_result_under_an_alias_fails_even_if_its_error_serializes() {
    #[derive(Serialize, JsonSchema)]
    struct SoldOut;
    impl From<SoldOut> for Error {
        fn from(_: SoldOut) -> Self {
            Error::rejected("Sold out.")
        }
    }
    type Sale = Result<u8, SoldOut>;
    /// Buys a seat.
    #[tool(writes)]
    async fn buy(seat: u8) -> Sale {
        if seat < 10 { Ok(seat) } else { Err(SoldOut) }
    }
    assert_eq!(call(&buy::tool(), json!({"seat": 1})).await.unwrap(), 1);
    assert_eq!(call(&buy::tool(), json!({"seat": 10})).await.unwrap_err().kind(), ErrorKind::Rejected);
    assert_eq!(buy::tool().definition().returns().unwrap()["type"], "integer");
}

#[tokio::test]
async fn an_anyhow_error_is_internal_and_unseen() {
    /// Fails.
    #[tool(read_only)]
    async fn fail() -> anyhow::Result<u8> {
        anyhow::bail!("hunter2")
    }
    let error = call(&fail::tool(), json!({})).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Internal);
    assert!(!error.message().contains("hunter2"));
}

#[tokio::test]
async fn a_reply_keeps_its_source() {
    /// Guesses.
    #[tool(read_only)]
    async fn guess() -> Reply<bool> {
        Reply::new(true).served_from(Source::Fallback)
    }
    /// Passes a guess on.
    #[tool(read_only)]
    async fn relay() -> Result<Reply<bool>, Error> {
        Ok(guess().await)
    }
    for tool in [guess::tool(), relay::tool()] {
        assert_eq!(tool.definition().returns(), Some(&json!({"type": "boolean"})));
        assert_eq!(tool.oneshot(no_arguments()).await.unwrap(), Reply::new(json!(true)).served_from(Source::Fallback));
    }
}

#[test]
fn the_result_schema_describes_what_is_serialized() {
    #[derive(Default, Serialize, JsonSchema)]
    struct Report {
        #[serde(rename(serialize = "out", deserialize = "in"))]
        value: bool,
    }
    /// Reports.
    #[tool(read_only)]
    async fn report() -> Report {
        Report::default()
    }
    let expected = json!({"type": "object", "properties": {"out": {"type": "boolean"}}, "required": ["out"]});
    assert_eq!(report::tool().definition().returns(), Some(&expected));
}

#[tokio::test]
async fn a_write_whose_result_does_not_serialize_says_that_it_happened() {
    /// Moves a piece.
    #[tool(writes)]
    async fn advance() -> BTreeMap<(u8, u8), bool> {
        BTreeMap::from([((1, 2), true)])
    }
    assert_eq!(call(&advance::tool(), json!({})).await.unwrap_err().kind(), ErrorKind::ResultLost);
}
