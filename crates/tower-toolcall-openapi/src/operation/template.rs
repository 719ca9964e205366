//! An operation's path, with its placeholders.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

const NOT_IN_A_URL: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'\\').add(b'^').add(b'`').add(b'{').add(b'|').add(b'}');

#[derive(Debug)]
pub(crate) enum Piece {
    Text(String),
    Placeholder(String),
}

#[derive(Debug)]
pub(crate) struct Template {
    pub(crate) path: Vec<Piece>,
    /// The pairs of a query that is written in the path, each with its decoded name.
    pub(crate) query: Vec<(String, Vec<Piece>)>,
}

impl Template {
    /// `is_declared` says whether the operation has a path parameter of some name.
    pub(super) fn new(written: &str, is_declared: impl Fn(&str) -> bool) -> Result<Self, String> {
        let written = written.trim().split('#').next().unwrap_or_default();
        // RFC 6570's `{?a,b}` only repeats what the query parameters say.
        let written = written.split("{?").next().unwrap_or_default();
        let (path, query) = written.split_once('?').unwrap_or((written, ""));
        let segments = path.strip_prefix('/').unwrap_or(path).split('/');
        let braced = segments.map(|segment| match segment.strip_prefix(':').filter(|name| is_declared(name)) {
            Some(name) => format!("/{{{name}}}"),
            None => format!("/{segment}"),
        });
        let path: String = braced.collect();
        if path.split('/').any(is_dots) {
            return Err("its path has a `.` or `..` segment".into());
        }
        let pairs = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| {
            let name = percent_decode_str(pair.split('=').next().unwrap_or_default()).decode_utf8_lossy();
            (name.into_owned(), pieces(pair, &is_declared))
        });
        Ok(Self { path: pieces(&path, &is_declared), query: pairs.collect() })
    }

    pub(super) fn placeholders(&self) -> impl Iterator<Item = &str> {
        let pieces = self.path.iter().chain(self.query.iter().flat_map(|(_, pieces)| pieces));
        pieces.filter_map(|piece| if let Piece::Placeholder(name) = piece { Some(name.as_str()) } else { None })
    }

    /// Takes out a pair such as `q=` or `q={q}`, which only shows where a query parameter goes.
    pub(super) fn make_way_for(&mut self, parameter: &str) {
        self.query.retain(|(name, pieces)| {
            name != parameter || matches!(&pieces[..], [Piece::Text(pair)] if !pair.ends_with('='))
        });
    }
}

/// Whether a segment leads to the same or the parent folder, in any spelling.
pub(crate) fn is_dots(segment: &str) -> bool {
    // Some servers drop what follows a `;` before they resolve the path.
    matches!(percent_decode_str(segment).decode_utf8_lossy().split(';').next(), Some("." | ".."))
}

fn pieces(mut rest: &str, is_declared: &impl Fn(&str) -> bool) -> Vec<Piece> {
    let text =
        |text: &str| (!text.is_empty()).then(|| Piece::Text(utf8_percent_encode(text, NOT_IN_A_URL).to_string()));
    let mut pieces = Vec::new();
    while let Some((before, (name, after))) = rest.split_once('{').and_then(|(a, b)| Some((a, until_closed(b)?))) {
        // Routers write `{+name}`, `{name*}`, `{name=**}` and `{name:int}`.
        let bare = name.split(['=', ':']).next().unwrap_or(name).trim_matches(['+', '*', ' ']);
        pieces.extend(text(before));
        pieces.push(Piece::Placeholder(if is_declared(name) { name } else { bare }.to_owned()));
        rest = after;
    }
    pieces.extend(text(rest));
    pieces
}

/// What stands before and after the brace that closes a placeholder. A pattern such as `id:[0-9]{3}` has its own.
fn until_closed(text: &str) -> Option<(&str, &str)> {
    let mut depth = 1;
    text.split_once(|c: char| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        depth == 0
    })
}
