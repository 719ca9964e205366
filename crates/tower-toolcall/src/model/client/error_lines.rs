//! llama.cpp reports a failure in mid-stream on a line that begins `error:`, and then sends `[DONE]`. Server-sent events
//! have no such field, so a parser skips it, and the half that came would pass for a whole reply.

use bytes::Bytes;

const FIELD: &[u8] = b"\nerror:";

/// Rewrites each such line as an `error` event, wherever the chunks divide it.
pub(super) struct ErrorLines {
    /// How much of [`FIELD`] the stream so far ends in.
    matched: usize,
}

impl ErrorLines {
    pub(super) fn new() -> Self {
        Self { matched: 1 }
    }

    pub(super) fn rewrite(&mut self, chunk: Bytes) -> Bytes {
        let (mut rewritten, mut copied) = (Vec::new(), 0);
        for (at, byte) in chunk.iter().enumerate() {
            self.matched = match byte {
                b'\n' | b'\r' => 1,
                _ if FIELD.get(self.matched) == Some(byte) => self.matched + 1,
                _ => 0,
            };
            if self.matched == FIELD.len() {
                rewritten.extend_from_slice(&chunk[copied..=at]);
                rewritten.extend_from_slice(b"\nevent: error\ndata:");
                copied = at + 1;
            }
        }
        if copied == 0 { chunk } else { [&rewritten, &chunk[copied..]].concat().into() }
    }
}
