//! The file. A request's lines start with `>`, and its reply's with `<`.
//!
//! A reply is kept as the text that came, since parsing it would lose the order of keys and the digits of numbers.

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, request::Parts};
use serde_json::Value;

use super::{
    secrets::Secrets,
    varying::{Ids, digest_if_bulky},
};

const TITLE: &str = "tower-toolcall cassette, version ";
const VERSION: &str = "1";
const BROKE_OFF: &str = "! the connection failed";

pub(super) struct Exchange {
    pub(super) request: Request,
    /// `None` if no reply came.
    pub(super) reply: Option<Reply>,
}

/// A request without its host, query and headers, which differ between machines and hold the keys.
#[derive(Clone)]
pub(super) struct Request {
    /// The method and the path.
    pub(super) target: String,
    pub(super) body: Value,
}

#[derive(Clone)]
pub(super) struct Reply {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) body: String,
    pub(super) broke_off: bool,
}

impl Request {
    pub(super) fn new(head: &Parts, body: &[u8]) -> Self {
        let body = serde_json::from_slice(body).unwrap_or_else(|_| String::from_utf8_lossy(body).into());
        Self { target: format!("{} {}", head.method, head.uri.path()), body }
    }

    /// The request as a file has it, and the generated ids that were taken out of it.
    pub(super) fn as_stored(&self, secrets: &Secrets) -> (Self, Ids) {
        let (mut body, ids) = (self.body.clone(), Ids::of(&self.body));
        rewrite_texts(&mut body, &|text| digest_if_bulky(text).unwrap_or_else(|| ids.hide(&secrets.hide(text))));
        (Self { target: secrets.hide_in_path(&self.target), body }, ids)
    }
}

fn rewrite_texts(value: &mut Value, rewrite: &impl Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = rewrite(text),
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite_texts(item, rewrite)),
        Value::Object(fields) => fields.values_mut().for_each(|field| rewrite_texts(field, rewrite)),
        _ => {}
    }
}

pub(super) fn write(exchanges: &[Exchange]) -> String {
    let marked = |mark: char, text: &str| -> String {
        let line = |line: &str| if line.is_empty() { format!("{mark}\n") } else { format!("{mark} {line}\n") };
        // In JSON and in a stream of events, every kind of line end means the same.
        text.replace("\r\n", "\n").split(['\n', '\r']).map(line).collect()
    };
    let mut file = format!("{TITLE}{VERSION}\n");
    for Exchange { request, reply } in exchanges {
        file += &format!("\n{}", marked('>', &format!("{}\n{:#}", request.target, request.body)));
        if let Some(Reply { status, headers, body, .. }) = reply {
            let header = |(name, value): (_, &HeaderValue)| Some(format!("{name}: {}\n", value.to_str().ok()?));
            let headers: String = headers.iter().filter_map(header).collect();
            file += &marked('<', &format!("{}\n{headers}\n{body}", status.as_u16()));
        }
        if reply.as_ref().is_none_or(|reply| reply.broke_off) {
            file += &format!("{BROKE_OFF}\n");
        }
    }
    file
}

/// The lines of one exchange, without their marks.
#[derive(Default)]
struct Block<'a> {
    line: usize,
    request: Vec<&'a str>,
    reply: Vec<&'a str>,
    broke_off: bool,
}

/// Gives each exchange with the number of its first line.
pub(super) fn read(file: &str) -> Result<Vec<(usize, Exchange)>, String> {
    let lines = (1..).zip(file.trim_start_matches('\u{feff}').lines());
    let mut lines = lines.filter(|(_, line)| !line.trim().is_empty() && !line.starts_with('#'));
    match lines.next().and_then(|(_, title)| title.trim().strip_prefix(TITLE)) {
        Some(VERSION) => {}
        Some(other) => return Err(format!("it has version {other}, and this release reads version {VERSION}")),
        None => return Err(format!("its first line is not \"{TITLE}{VERSION}\"")),
    }
    let mut blocks = Vec::<Block<'_>>::new();
    for (number, line) in lines {
        let after = |mark| line.strip_prefix(mark).map(without_padding);
        match (after('>'), after('<'), blocks.last_mut().filter(|block| !block.broke_off)) {
            (Some(line), _, Some(block)) if block.reply.is_empty() => block.request.push(line),
            (Some(line), ..) => blocks.push(Block { line: number, request: vec![line], ..Block::default() }),
            (_, Some(line), Some(block)) => block.reply.push(line),
            (.., Some(block)) if line.trim() == BROKE_OFF => block.broke_off = true,
            _ => return Err(format!("line {number} is not part of a request (\">\"), or of a reply to one (\"<\")")),
        }
    }
    let exchange =
        |block: &Block<'_>| block.exchange().map_err(|why| format!("the exchange at line {} {why}", block.line));
    blocks.iter().map(|block| Ok((block.line, exchange(block)?))).collect()
}

/// An empty line ends an event, so spaces that an editor left on one must not count.
fn without_padding(line: &str) -> &str {
    if line.trim().is_empty() { "" } else { line.strip_prefix(' ').unwrap_or(line) }
}

impl Block<'_> {
    fn exchange(&self) -> Result<Exchange, String> {
        let body = serde_json::from_str(&self.request[1..].join("\n"))
            .map_err(|error| format!("has a request that is not JSON: {error} of its body"))?;
        let request = Request { target: self.request[0].trim().into(), body };
        let Some((status, rest)) = self.reply.split_first() else {
            return if self.broke_off { Ok(Exchange { request, reply: None }) } else { Err("has no reply".into()) };
        };
        let status = status.trim().parse().map_err(|_| format!("has {status:?} for a status, such as 200"))?;
        let gap =
            rest.iter().position(|line| line.trim().is_empty()).ok_or("has no empty line before its reply's body")?;
        let header = |line: &str| {
            let (name, value) = line.split_once(':')?;
            Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value.trim()).ok()?))
        };
        let headers = rest[..gap].iter().map(|line| header(line).ok_or_else(|| format!("has {line:?} for a header")));
        let (headers, body) = (headers.collect::<Result<_, _>>()?, rest[gap + 1..].join("\n"));
        Ok(Exchange { request, reply: Some(Reply { status, headers, body, broke_off: self.broke_off }) })
    }
}
