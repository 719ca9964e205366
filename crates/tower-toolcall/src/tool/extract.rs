//! Parameters that the host fills in. None has a JSON Schema, so none can be shown to the model.

use std::ops::Deref;

/// A parameter of a `#[tool]` function that gets a clone of the value given to `with_state`.
///
/// Use it for what all calls share, such as an HTTP client or a database pool. The model never sees it.
///
/// ```
/// use tower_toolcall::{State, Tools, serde_json::json, tool};
///
/// /// A price with tax, in cents.
/// #[tool(read_only)]
/// async fn with_tax(State(percent): State<u64>, cents: u32) -> u64 {
///     u64::from(cents) * (100 + percent) / 100
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), tower_toolcall::Error> {
/// let tools = Tools::new().tool(with_tax::with_state(25));
/// assert_eq!(tools.invoke::<u64>("with_tax", json!({"cents": 400})).await?.into_data(), 500);
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct State<S>(pub S);

/// A parameter of a `#[tool]` function that gets a clone of a value attached with
/// [`Call::with_extension`](crate::Call::with_extension).
///
/// A call without one is `DENIED`, unless the parameter is an `Option<Extension<T>>`.
///
/// ```
/// use tower::ServiceExt;
/// use tower_toolcall::{Call, Extension, serde_json::json, tool};
///
/// #[derive(Clone)]
/// struct Language(&'static str);
///
/// /// The language that the user reads.
/// #[tool(read_only)]
/// async fn language(Extension(chosen): Extension<Language>) -> String {
///     chosen.0.to_owned()
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), tower_toolcall::Error> {
/// let call = Call::new(json!({}).into()).with_extension(Language("Norwegian"));
/// assert_eq!(language::tool().oneshot(call).await?.data(), "Norwegian");
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extension<T>(pub T);

impl<S> Deref for State<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.0
    }
}

impl<T> Deref for Extension<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
