//! An operation as a tool.

mod keyed;
mod response;
mod transport;

use std::{sync::Arc, time::Duration};

use http::HeaderMap;
use tower_toolcall::{Call, Definition, DefinitionError, Effect, Error, ErrorKind, Reply, Tool, layer::from_fn};

pub(crate) use self::transport::Transport;
use crate::{operation::Endpoint, request::keys::check_keys, secrets::Secrets};

/// What the functions of one document share.
pub(crate) struct Upstream {
    pub(crate) transport: Transport,
    pub(crate) headers: HeaderMap,
    pub(crate) secrets: Secrets,
    pub(crate) max_response_bytes: usize,
}

struct Function {
    upstream: Arc<Upstream>,
    definition: Definition,
    endpoint: Endpoint,
}

pub(crate) fn tool(
    definition: Definition,
    endpoint: Endpoint,
    upstream: Arc<Upstream>,
) -> Result<Tool, DefinitionError> {
    let effect = definition.effect();
    let takes_arguments = !endpoint.parameters.is_empty() || endpoint.body.is_some();
    let function = Arc::new(Function { upstream, definition: definition.clone(), endpoint });
    let tool = Tool::try_new(definition, tower::service_fn(move |call| function.clone().call(call)))?.untrusted();
    // A write gets the mark too, so that it is still a sink if the host later declares it a read.
    let tool = if takes_arguments { tool.sends_out() } else { tool };
    if effect == Effect::ReadOnly {
        return Ok(tool);
    }
    // Only from outside the function can its earlier attempts be seen.
    Ok(tool.layer(from_fn(|call: Call, next| async move {
        let is_a_repeat = call.may_have_written();
        next.run(call).await.map_err(|error| if is_a_repeat { after_an_earlier_attempt(error) } else { error })
    })))
}

impl Function {
    async fn call(self: Arc<Self>, call: Call) -> Result<Reply, Error> {
        let Self { upstream, definition, endpoint } = &*self;
        let (arguments, context) = call.into_parts();
        let arguments = arguments.as_value().expect("a function's arguments have been checked");
        check_keys(arguments, definition.parameters()).map_err(Error::nothing_written)?;
        let effect = context.effect().unwrap_or(Effect::Writes);
        let (timeout, writes) = (context.timeout().unwrap_or(Duration::MAX), effect != Effect::ReadOnly);
        let mut request = endpoint.request(arguments, &upstream.headers, writes).map_err(Error::nothing_written)?;
        if let Some(name) = endpoint.key_header.as_ref().filter(|_| writes || endpoint.declares_key) {
            request.headers_mut().insert(name, keyed::key(&context));
        }
        let attempt = |request| async move {
            let response = upstream.transport.send(request, timeout, writes).await?;
            response::accepted(response, &upstream.secrets, timeout).await
        };
        let response = match endpoint.key_header {
            Some(_) if writes => keyed::send(|| attempt(request.clone()), effect, timeout).await?,
            _ => attempt(request).await.map_err(|failure| failure.error)?,
        };
        response::reply(response, &upstream.secrets, upstream.max_response_bytes).await.map_err(Error::after_write)
    }
}

/// A refusal may be the work of the call's own earlier attempt, as when a DELETE finds nothing left.
fn after_an_earlier_attempt(error: Error) -> Error {
    let doubt = match error.kind() {
        ErrorKind::NotFound => "An earlier attempt of this call may have taken effect, and so may have deleted it.",
        ErrorKind::UpstreamError | ErrorKind::Denied => "An earlier attempt of this call may have taken effect.",
        _ => return error,
    };
    let message = format!("{doubt} The last attempt: {}", error.message());
    error.with_message(message)
}
