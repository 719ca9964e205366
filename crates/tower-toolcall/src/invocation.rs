use crate::Arguments;

/// A function's name and its arguments: the input of [`Tools`](crate::Tools).
///
/// ```
/// use tower::ServiceExt;
/// use tower_toolcall::{Arguments, Call, ErrorKind, Invocation, Tools};
///
/// # #[tokio::main] async fn main() {
/// let asked = Invocation::new("get_weather", Arguments::from_text(r#"{"city": "Oslo"}"#));
/// let error = Tools::new().oneshot(Call::new(asked).with_caller("acme/ada")).await.unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::UnknownFunction);
/// # }
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Invocation {
    pub(crate) name: String,
    pub(crate) arguments: Arguments,
}

impl Invocation {
    /// Makes a request to run the function `name` with `arguments`.
    pub fn new(name: impl Into<String>, arguments: impl Into<Arguments>) -> Self {
        Self { name: name.into(), arguments: arguments.into() }
    }

    /// The name, as it was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The arguments, as they were given.
    pub fn arguments(&self) -> &Arguments {
        &self.arguments
    }
}
