use std::borrow::Cow;

use super::{Reader, cut_off};
use crate::check::fault::Fault;

impl<'a> Reader<'a> {
    #[inline]
    pub(super) fn string(&mut self) -> Result<Cow<'a, str>, Fault> {
        match self.plain_string() {
            Some(string) => Ok(string.into()),
            None => self.any_string().map(Cow::Owned),
        }
    }

    /// Most strings are in double quotes and have nothing to unescape.
    #[inline]
    fn plain_string(&mut self) -> Option<&'a str> {
        let rest = self.rest().strip_prefix('"')?;
        let end = rest.bytes().position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))?;
        (rest.as_bytes()[end] == b'"').then(|| {
            self.at += end + 2;
            &rest[..end]
        })
    }

    fn any_string(&mut self) -> Result<String, Fault> {
        let quote = self.text.as_bytes()[self.at];
        if quote == b'\'' {
            self.loosen("double quotes")?;
        }
        self.at += 1;
        let mut string = String::new();
        loop {
            let rest = self.rest();
            let run =
                rest.bytes().position(|byte| byte == quote || byte == b'\\' || byte < b' ').ok_or_else(cut_off)?;
            self.at += run;
            let stop = rest.as_bytes()[run];
            if stop == quote {
                self.at += 1;
                return Ok(if string.is_empty() { rest[..run].to_owned() } else { string + &rest[..run] });
            }
            string.push_str(&rest[..run]);
            if stop == b'\\' {
                string.extend(self.escape()?);
            } else {
                self.loosen("an escape such as `\\n`")?;
                string.push(stop.into());
                self.at += 1;
            }
        }
    }

    /// The character that an escape stands for. One that continues a line stands for none.
    fn escape(&mut self) -> Result<Option<char>, Fault> {
        let letter = self.rest()[1..].chars().next().ok_or_else(cut_off)?;
        if matches!(letter, '\'' | 'v' | '0' | 'x' | '\n' | '\r' | '\u{2028}' | '\u{2029}') {
            self.loosen("a JSON escape")?;
        }
        self.at += 1 + letter.len_utf8();
        Ok(Some(match letter {
            '"' | '\'' | '\\' | '/' => letter,
            'b' => '\u{8}',
            'f' => '\u{c}',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\u{b}',
            '0' if !self.peek().is_some_and(|next| next.is_ascii_digit()) => '\0',
            'x' => char::from(self.hex(2, letter)? as u8),
            'u' => self.unicode()?,
            '\n' | '\u{2028}' | '\u{2029}' => return Ok(None),
            '\r' => {
                self.eat("\n");
                return Ok(None);
            }
            _ => return Err(unknown_escape(letter)),
        }))
    }

    fn unicode(&mut self) -> Result<char, Fault> {
        let first = self.hex(4, 'u')?;
        let is_high = (0xd800..0xdc00).contains(&first);
        let second = if is_high && self.eat("\\u") { Some(self.hex(4, 'u')?) } else { None };
        match char::decode_utf16([first].into_iter().chain(second)).next() {
            Some(Ok(c)) => Ok(c),
            _ if matches!(self.rest(), "" | "\\") => Err(cut_off()),
            _ => Err(Fault::new(format!("the escape \\u{first:04x} is half of a pair; write the character itself"))),
        }
    }

    fn hex(&mut self, digits: usize, letter: char) -> Result<u16, Fault> {
        let mut code = 0;
        for _ in 0..digits {
            let digit =
                char::from(self.peek().ok_or_else(cut_off)?).to_digit(16).ok_or_else(|| unknown_escape(letter))?;
            code = code * 16 + digit as u16;
            self.at += 1;
        }
        Ok(code)
    }
}

fn unknown_escape(letter: char) -> Fault {
    let letter = letter.escape_debug();
    Fault::new(format!("\\{letter} is not a JSON escape here; for a backslash write two, as in \\\\{letter}"))
}
