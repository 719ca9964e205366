//! Makes an operation's request from checked arguments. Whatever they hold stays a value, in its own place.

mod body;
pub(crate) mod keys;
mod style;

use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue, Method, Request,
    header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, COOKIE},
};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use tower_toolcall::{Error, ErrorKind, Problem};

use self::{keys::may_set, style::Escape};
use crate::{
    operation::{
        Endpoint,
        parameter::{Format, Location, Parameter, Style},
        template::{Piece, is_dots},
    },
    text::escaped,
};

impl Endpoint {
    /// `headers` are those of every request.
    pub(crate) fn request(
        &self,
        arguments: &Value,
        headers: &HeaderMap,
        writes: bool,
    ) -> Result<Request<Bytes>, Error> {
        let in_pairs = self.given(Location::Query, arguments).chain(self.given(Location::Cookie, arguments));
        for (parameter, value) in in_pairs.filter(|(parameter, _)| writes || parameter.is_required) {
            if style::loses_a_list(&parameter.name, value, parameter.format) {
                return Err(list_is_lost(&[&parameter.argument]));
            }
        }
        let mut request = Request::new(Bytes::new());
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = self.url(arguments)?.parse().map_err(|_| {
            Error::from(ErrorKind::InvalidArguments)
                .with_problems([Problem::new("the arguments are too long for a URL")])
        })?;
        *request.headers_mut() = self.headers(arguments, headers.clone())?;
        if let Some((declared, value)) = self.body.as_ref().zip(arguments.get("body")) {
            let (media_type, bytes) = body::encode(declared, value, &|name| self.withholds(Location::Body, name))?;
            request.headers_mut().insert(CONTENT_TYPE, media_type.parse().map_err(Error::internal)?);
            *request.body_mut() = bytes.into();
        }
        // Some servers refuse a POST that does not say that it is empty.
        if !request.body().is_empty() || matches!(self.method, Method::POST | Method::PUT | Method::PATCH) {
            let length = request.body().len().into();
            request.headers_mut().insert(CONTENT_LENGTH, length);
        }
        Ok(request)
    }

    fn withholds(&self, location: Location, key: &str) -> bool {
        self.withheld.iter().any(|(at, withheld)| *at == location && may_set(key, withheld))
    }

    /// The parameters in one location that have a value. `null` is none.
    fn given<'a>(
        &'a self,
        location: Location,
        arguments: &'a Value,
    ) -> impl Iterator<Item = (&'a Parameter, &'a Value)> {
        let here = self.parameters.iter().filter(move |parameter| parameter.location == location);
        here.map(|parameter| (parameter, &arguments[&parameter.argument])).filter(|(_, value)| !value.is_null())
    }

    fn url(&self, arguments: &Value) -> Result<String, Error> {
        let path = self.filled(&self.template.path, arguments, true)?;
        // Two values, or a value and the text beside it, may make such a segment together.
        if path.split('/').any(is_dots) {
            return Err(Error::invalid_argument("", "these values would lead to another path"));
        }
        let mut query = Vec::new();
        for (_, pieces) in &self.template.query {
            query.push(self.filled(pieces, arguments, false)?);
        }
        query.extend(self.pairs(Location::Query, arguments)?);
        query.extend(self.address.query.iter().map(|(name, value)| format!("{}={}", escaped(name), escaped(value))));
        Ok(format!("{}{path}{}{}", self.address.prefix(), if query.is_empty() { "" } else { "?" }, query.join("&")))
    }

    fn filled(&self, pieces: &[Piece], arguments: &Value, is_path: bool) -> Result<String, Error> {
        let fill = |piece: &Piece| match piece {
            Piece::Text(text) => Ok(text.clone()),
            Piece::Placeholder(name) => {
                let parameter = self.parameters.iter().find(|it| it.location == Location::Path && it.name == *name);
                let parameter = parameter.ok_or_else(|| Error::internal("a placeholder has no parameter"))?;
                let text = style::single(name, &arguments[&parameter.argument], parameter.format, Escape::Percent);
                if is_path { in_path(parameter, text) } else { Ok(text) }
            }
        };
        pieces.iter().map(fill).collect()
    }

    fn pairs(&self, location: Location, arguments: &Value) -> Result<Vec<String>, Error> {
        let mut all = Vec::new();
        for (parameter, value) in self.given(location, arguments) {
            check_nested_keys(&[&parameter.argument], value, parameter.format)?;
            for (name, value) in style::pairs(&parameter.name, value, parameter.format, Escape::Percent) {
                // An exploded object's keys are names of their own, and so could set what is hidden or is checked elsewhere.
                let is_declared = || {
                    let mut others = self.parameters.iter().filter(|other| other.name != parameter.name);
                    others.any(|other| other.location == location && may_set(&name, &other.name))
                };
                if name != parameter.name && (self.withholds(location, &name) || is_declared()) {
                    return Err(name_is_taken(&[&parameter.argument], &name));
                }
                all.push(format!("{}={value}", escaped(&name)));
            }
        }
        Ok(all)
    }

    fn headers(&self, arguments: &Value, mut headers: HeaderMap) -> Result<HeaderMap, Error> {
        if let Some(accept) = &self.accept {
            headers.entry(ACCEPT).or_insert_with(|| accept.clone());
        }
        for (parameter, value) in self.given(Location::Header, arguments) {
            let text = style::single(&parameter.name, value, parameter.format, Escape::Nothing);
            let value = HeaderValue::from_str(&text).map_err(|_| {
                let reason = "this goes in a header, so it cannot have a line break or another control character";
                Error::invalid_argument(pointer(&[&parameter.argument]), reason)
            })?;
            headers.insert(parameter.name.parse::<HeaderName>().map_err(Error::internal)?, value);
        }
        let cookies = self.pairs(Location::Cookie, arguments)?;
        if !cookies.is_empty() {
            let own = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes);
            let all = own.chain(cookies.iter().map(String::as_bytes)).collect::<Vec<_>>().join(&b"; "[..]);
            let mut all = HeaderValue::from_bytes(&all).map_err(Error::internal)?;
            all.set_sensitive(true);
            headers.insert(COOKIE, all);
        }
        Ok(headers)
    }
}

/// Refuses a value that could lead to another path, also on a server that decodes `%2F` before it routes.
fn in_path(parameter: &Parameter, escaped: String) -> Result<String, Error> {
    let refuse = |reason| Err(Error::invalid_argument(pointer(&[&parameter.argument]), reason));
    let plain = percent_decode_str(&escaped).decode_utf8_lossy();
    if plain.split(['/', '\\']).any(is_dots) {
        refuse("this is part of a path, so it cannot be or contain the segment `.` or `..`")
    } else if plain.chars().all(|c| c == '/') {
        refuse("this is part of a path, so it cannot be empty")
    } else if !parameter.allows_slash {
        Ok(escaped)
    } else if plain.split('/').any(str::is_empty) {
        refuse("this is part of a path, so it cannot start or end with `/`, or contain `//`")
    } else {
        Ok(escaped.replace("%2F", "/"))
    }
}

/// In a `deepObject`, the key `a][b` would set a nested value that no schema has seen.
fn check_nested_keys(at: &[&str], value: &Value, format: Format) -> Result<(), Error> {
    match value {
        _ if format.style != Style::DeepObject => Ok(()),
        Value::Array(items) => items.iter().try_for_each(|item| check_nested_keys(at, item, format)),
        Value::Object(members) => members.iter().try_for_each(|(key, member)| {
            if key.contains(['[', ']']) {
                let reason = format!("the key {key:?} cannot have `[` or `]`; give a nested object instead");
                return Err(Error::invalid_argument(pointer(at), reason));
            }
            check_nested_keys(at, member, format)
        }),
        _ => Ok(()),
    }
}

/// A list of no ids would be sent as no filter at all.
fn list_is_lost(keys: &[&str]) -> Error {
    let reason =
        "an empty list cannot be sent here, and the API would act as if it were left out; give at least one item";
    Error::invalid_argument(pointer(keys), reason)
}

fn name_is_taken(keys: &[&str], name: &str) -> Error {
    Error::invalid_argument(
        pointer(keys),
        format!("the key {name:?} cannot be used here, as it names another parameter"),
    )
}

fn pointer(keys: &[&str]) -> String {
    keys.iter().map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1"))).collect()
}
