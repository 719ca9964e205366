//! Gets what can be had from a message that is not valid JSON.

/// The text with U+FFFD for each byte that is not UTF-8, and for each escape that is half of a surrogate pair.
///
/// JavaScript writes such halves when it cuts a string short, and Python when a file's name is not UTF-8.
pub(super) fn mend(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut mended, mut rest) = (String::with_capacity(text.len()), &*text);
    while let Some(at) = rest.find('\\') {
        mended.push_str(&rest[..at]);
        rest = &rest[at..];
        let (kept, len) = match unit(rest) {
            Some(0xD800..=0xDBFF) if matches!(unit(&rest[6..]), Some(0xDC00..=0xDFFF)) => (&rest[..12], 12),
            Some(0xD800..=0xDFFF) => ("\u{FFFD}", 6),
            _ if rest.starts_with("\\\\") => ("\\\\", 2),
            _ => ("\\", 1),
        };
        mended.push_str(kept);
        rest = &rest[len..];
    }
    mended + rest
}

/// Finds out what a message is from its outermost members. It is given the bytes in pieces, and keeps only a few.
#[derive(Default)]
pub(super) struct Outline {
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    /// The start of the member that is being read, without spaces.
    member: Vec<u8>,
    id: Option<u64>,
    has_reply_member: bool,
    has_method: bool,
}

impl Outline {
    pub(super) fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.is_in_string ^= byte == b'"' && !self.is_escaped;
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'\\' => self.is_escaped = true,
                b'{' | b'[' if !self.is_in_string => self.depth += 1,
                b'}' | b']' | b',' if !self.is_in_string => {
                    if self.depth == 1 {
                        self.end_member();
                    }
                    self.depth = self.depth.saturating_sub(usize::from(byte != b','));
                }
                _ if self.depth == 1 && self.member.len() < 32 && !byte.is_ascii_whitespace() => self.member.push(byte),
                _ => {}
            }
        }
    }

    fn end_member(&mut self) {
        match String::from_utf8_lossy(&self.member).split_once(':') {
            Some((r#""id""#, id)) => self.id = id.trim_matches('"').parse().ok(),
            Some((r#""jsonrpc""# | r#""result""#, _)) => self.has_reply_member = true,
            Some((r#""method""#, _)) => self.has_method = true,
            _ => {}
        }
        self.member.clear();
    }

    /// If the message is a reply, the id that it has, if any was found.
    pub(super) fn reply(mut self) -> Option<Option<u64>> {
        // An id that the end of the message has cut short could be that of another request.
        let id = self.id;
        self.end_member();
        ((self.has_reply_member || id.is_some()) && !self.has_method).then_some(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_halves_of_pairs_are_replaced() {
        for (given, read) in [
            (r#""a\ud83d""#, "a\u{FFFD}"),
            (r#""\ude00\ud83d\n""#, "\u{FFFD}\u{FFFD}\n"),
            (r#""\ud83d\uD83D\uDE00""#, "\u{FFFD}😀"),
            (r#""\\ud83d é\u00e9""#, r"\ud83d éé"),
        ] {
            assert_eq!(serde_json::from_str::<String>(&mend(given.as_bytes())).unwrap(), read);
        }
        assert_eq!(mend(b"\\u\xff\\"), "\\u\u{FFFD}\\");
    }

    #[test]
    fn only_the_outermost_id_of_a_reply_is_found() {
        for (message, reply) in [
            (r#"{"result": {"id": 1, "a": "\",\"id\":2,", "b": NaN}, "id": "3"}"#, Some(Some(3))),
            (r#"{"jsonrpc": "2.0", "id": 4, "result": {"cut"#, Some(Some(4))),
            (r#"{"result": {}, "id": 1"#, Some(None)),
            (r#"{"jsonrpc": "2.0", "id": 5, "method": "ping", "params": NaN}"#, None),
            (r#"{"id": 6, oops"#, Some(Some(6))),
            ("{ jsonrpc: '2.0', id: 7, result: {} }", None),
        ] {
            let mut outline = Outline::default();
            message.as_bytes().chunks(3).for_each(|piece| outline.feed(piece));
            assert_eq!(outline.reply(), reply, "{message}");
        }
    }
}
