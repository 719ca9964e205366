//! Makes functions of an OpenAPI document, and prints the requests that calls to them would send. Nothing is sent.
//!
//! The first line says what was made. Then each `{"name", "arguments"}` is answered with its request, or its error.

use std::{
    convert::Infallible,
    io::{BufRead, Write},
    slice,
    sync::mpsc,
};

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Empty, Full};
use serde_json::{Value, json};
use tower_toolcall::{Definition, Envelope, message::Attachment, model::Dialect};
use tower_toolcall_openapi::{Functions, OpenApi};

use crate::schemas::rules;

pub async fn replay(input: impl BufRead, mut output: impl Write) -> Result<()> {
    let path = std::env::args().nth(2).context("usage: replay openapi DOCUMENT < CALLS")?;
    let (record, recorded) = mpsc::channel();
    let transport = tower::service_fn(move |request: Request<Full<Bytes>>| {
        record.send(request).expect("the receiver outlives the tools");
        async { Ok::<_, Infallible>(Response::new(Empty::<Bytes>::new())) }
    });
    let api = OpenApi::from_path(path)?.base_url("http://api.invalid").transport(transport);
    let Functions { tools, operations, skipped, .. } = api.build()?;

    let functions = operations.iter().filter_map(|operation| {
        let definition = tools.get(operation.name())?.definition();
        Some(json!({
            "name": operation.name(),
            "method": operation.method().as_str(),
            "path": operation.path(),
            "description": definition.description(),
            "parameters": definition.parameters(),
            "returns": definition.returns(),
            "bytes": Dialect::Mcp.tools(slice::from_ref(definition))[0].to_string().len(),
            "complaints": complaints(definition),
        }))
    });
    let skipped: Vec<_> = skipped.iter().map(|skipped| format!("{}: {}", skipped.name, skipped.reason)).collect();
    writeln!(output, "{}", json!({"functions": functions.collect::<Value>(), "skipped": skipped}))?;

    for line in input.lines() {
        let call: Value = serde_json::from_str(&line?)?;
        let answer = match tools.invoke::<Value>(call["name"].as_str().unwrap_or_default(), &call["arguments"]).await {
            Ok(_) => described(recorded.try_recv()?).await?,
            Err(error) => json!({"refused": Envelope::from(Err(error)).to_string()}),
        };
        writeln!(output, "{answer}")?;
    }
    Ok(())
}

/// Why any provider would refuse the definition.
fn complaints(definition: &Definition) -> Vec<String> {
    let dialects = [Dialect::ChatCompletions, Dialect::Responses, Dialect::Anthropic, Dialect::Gemini];
    let complaint = |dialect: Dialect| {
        let complaint =
            rules::check(dialect, &dialect.tools_with(slice::from_ref(definition), true, None), None).err()?;
        Some(format!("{dialect:?}: {complaint}"))
    };
    dialects.into_iter().filter_map(complaint).collect()
}

async fn described(request: Request<Full<Bytes>>) -> Result<Value> {
    let (head, body) = request.into_parts();
    let headers = head.headers.iter().map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes())));
    let body = Attachment::new("", body.collect().await?.to_bytes()).to_base64();
    Ok(
        json!({"method": head.method.as_str(), "url": head.uri.to_string(), "headers": headers.collect::<Value>(), "body": body}),
    )
}
