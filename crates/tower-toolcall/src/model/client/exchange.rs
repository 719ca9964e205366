//! One request to a model, and the turn that comes of it.

use std::time::Duration;

use bytes::Bytes;
use http::{Uri, header::CONTENT_TYPE};
use serde_json::{Value, value::RawValue};
use tracing::Span;

use super::{Config, body, transport};
use crate::{
    Call, Error, ErrorKind,
    conversation::Native,
    model::{
        Finish, Profile, Prompt, Turn, Usage,
        markup::{WrittenCalls, drop_reasoning},
        provider::{Encoded, Request, failure},
    },
    util::digest,
};

impl Config {
    /// `billed` is set to what the server reported, whatever comes of the reply.
    pub(super) async fn exchange(&self, call: &Call<Prompt>, span: &Span, billed: &mut Usage) -> Result<Turn, Error> {
        let secret = self.credential.secret().await.map_err(|error| self.without_secrets(error, None))?;
        let secret = secret.as_deref();
        self.ask(call, secret, span, billed).await.map_err(|error| self.without_secrets(error, secret))
    }

    async fn ask(
        &self,
        call: &Call<Prompt>,
        secret: Option<&str>,
        span: &Span,
        billed: &mut Usage,
    ) -> Result<Turn, Error> {
        let (prompt, profile, origin) = (call.input(), self.profile(), self.origin()?);
        ensure_functions_fit(prompt, &profile)?;
        let streaming = profile.streams && self.streaming.unwrap_or(call.wants_text());
        let request = Request { streaming, origin: &origin, ..self.request(prompt, &profile) };
        let Encoded { mut body, tools, headers, mut decoder } = self.provider.encode(&request)?;
        self.extra_body.iter().for_each(|extra| merge(&mut body, extra));
        let has_own_tools = self.extra_body.iter().chain([&body]).any(|fields| fields.get("tools").is_some());
        let text = with_tools(prompt.output_order.write(&body), tools.filter(|_| !has_own_tools));
        drop(body);

        let mut post = http::Request::post(self.url(&request)?).header(CONTENT_TYPE, "application/json");
        post = headers.into_iter().fold(post, |post, (name, value)| post.header(name, value));
        if let Some((name, value)) = secret.map(|secret| self.header_for(secret)).transpose()? {
            post = post.header(name, value);
        }
        let mut post = post.body(Bytes::from(text).into()).map_err(Error::internal)?;
        post.headers_mut().extend(self.headers.clone());

        // A reply that is not streamed is silent until it is whole.
        let stall_timeout = if streaming { self.stall_timeout } else { Duration::MAX };
        let (head, reply) = self.transport.send(post, stall_timeout).await?.into_parts();
        let chunks = transport::chunks(reply, stall_timeout);
        if !head.status.is_success() {
            // The status stands even if its body breaks off.
            let said = transport::start_of(chunks, failure::MAX_BYTES).await.unwrap_or_default();
            return Err(self.provider.decode_error(head.status, &head.headers, &said));
        }
        let saw_end = body::read(chunks, &head.headers, &mut *decoder, call, span).await;
        *billed = decoder.usage();
        let (mut turn, state) = decoder.finish(saw_end?)?;
        drop_reasoning(&mut turn.text);
        if profile.calls_in_text
            && turn.calls.is_empty()
            && let Some(WrittenCalls { start, calls: Some(calls) }) = WrittenCalls::find(&turn.text, &prompt.tools)
        {
            turn.text.truncate(start);
            turn.calls = calls;
        }
        if turn.finish == Finish::Complete && turn.is_empty() {
            return Err(Error::new(ErrorKind::Transient, "The model's reply was empty."));
        }
        (turn.model, turn.native) = (Some(self.model.clone()), Some(Native { origin, state }));
        Ok(turn)
    }

    fn profile(&self) -> Profile {
        let base = self.base_url.trim().parse::<Uri>().unwrap_or_default();
        let mut profile = Profile::of(base.host().unwrap_or_default(), &self.model);
        self.adjustments.iter().for_each(|adjust| adjust(&mut profile));
        profile
    }

    fn request<'a>(&'a self, prompt: &'a Prompt, profile: &'a Profile) -> Request<'a> {
        Request {
            prompt,
            model: &self.model,
            profile,
            settings: prompt.settings.or(self.settings),
            strict: self.strict,
            streaming: false,
            extra_body: &self.extra_body,
            origin: "",
        }
    }

    /// Stands for the API, the server and the model, whether the reply is streamed or not. Stored turns hold it.
    fn origin(&self) -> Result<String, Error> {
        let url = self.plain_url()?;
        Ok(digest([url.host().unwrap_or_default(), &url.port_u16().unwrap_or(0).to_string(), url.path(), &self.model]))
    }

    /// The address of a request for a whole reply, without its query.
    pub(super) fn endpoint(&self) -> Option<String> {
        self.plain_url().ok()?.to_string().split('?').next().map(str::to_owned)
    }

    fn plain_url(&self) -> Result<Uri, Error> {
        self.url(&self.request(&Prompt::default(), &self.profile()))
    }

    fn url(&self, request: &Request<'_>) -> Result<Uri, Error> {
        let given = self.base_url.trim();
        let (base, query) = given.split_once('?').unwrap_or((given, ""));
        let mut url = self.provider.url(base.trim_end_matches('/'), request);
        if !query.is_empty() {
            url = format!("{url}{}{query}", if url.contains('?') { '&' } else { '?' });
        }
        url.parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https"))).ok_or_else(|| {
            Error::new(ErrorKind::Misconfigured, "The model's base URL is not a URL such as http://127.0.0.1:8080/v1.")
        })
    }
}

fn ensure_functions_fit(prompt: &Prompt, profile: &Profile) -> Result<(), Error> {
    let offered = prompt.tools.len();
    let Some(most) = profile.max_functions.filter(|most| offered > *most) else { return Ok(()) };
    let message = format!(
        "This model takes at most {most} functions, and {offered} were offered. Offer fewer for each run, split them \
         among sub-agents, or raise `Profile::max_functions` if the server takes more."
    );
    Err(Error::new(ErrorKind::Misconfigured, message))
}

/// Adds the field to the text of an object.
fn with_tools(body: String, tools: Option<Box<RawValue>>) -> String {
    let (Some(tools), Some(open)) = (tools, body.strip_suffix('}')) else { return body };
    [open, if open == "{" { "" } else { "," }, r#""tools":"#, tools.get(), "}"].concat()
}

/// JSON Merge Patch: objects merge, and `null` removes.
fn merge(body: &mut Value, patch: &Value) {
    let (Value::Object(fields), Value::Object(patches)) = (&mut *body, patch) else { return body.clone_from(patch) };
    for (key, patch) in patches {
        if patch.is_null() {
            fields.remove(key);
        } else {
            merge(fields.entry(key).or_insert(Value::Null), patch);
        }
    }
}
