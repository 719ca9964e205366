//! Turns text into the terms that are indexed and searched for.

use rust_stemmers::{Algorithm, Stemmer};

/// Anything longer is no English word, and the stemmer may take quadratic time over it.
const MAX_STEMMED_BYTES: usize = 64;

/// The stem of each word.
pub(super) fn terms(text: &str) -> impl Iterator<Item = String> {
    let stemmer = Stemmer::create(Algorithm::English);
    let stem = move |word: String| if word.len() > MAX_STEMMED_BYTES { word } else { stemmer.stem(&word).into_owned() };
    words(text).map(str::to_lowercase).map(stem)
}

/// Splits `snake_case` and `camelCase` too. In a script that has no spaces, each character is a word.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|c: char| !c.is_alphanumeric());
        let mut last = rest.chars().next()?;
        let ends_before = |&(at, c): &(usize, char)| {
            let last = std::mem::replace(&mut last, c);
            // The `S` of `HTTPServer` begins a word, and the `L` of `URLs` does not.
            let begins_word = || {
                rest[at..].chars().skip(1).take_while(|c| c.is_lowercase()).take(2).ne(['s'])
                    && rest[at..].chars().nth(1).is_some_and(char::is_lowercase)
            };
            !c.is_alphanumeric()
                || is_unspaced(c)
                || is_unspaced(last)
                || (c.is_uppercase() && (!last.is_uppercase() || begins_word()))
        };
        let end = rest.char_indices().skip(1).find(ends_before).map_or(rest.len(), |(at, _)| at);
        let word;
        (word, rest) = rest.split_at(end);
        Some(word)
    })
}

/// Thai, kana, Han and Hangul.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{0E00}'..='\u{0E7F}' | '\u{3040}'..='\u{30FF}' | '\u{3400}'..='\u{9FFF}' | '\u{AC00}'..='\u{D7AF}')
}

/// The sentences of `text`, of which the last has all that is left after `most`.
pub(super) fn sentences(text: &str, most: usize) -> impl Iterator<Item = &str> {
    let mut follows_stop = false;
    text.splitn(most, move |c: char| {
        let is_after_stop = std::mem::replace(&mut follows_stop, matches!(c, '.' | '?' | '!' | ';'));
        (is_after_stop && c.is_whitespace()) || matches!(c, '\n' | '。' | '？' | '！' | '；')
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_split_however_they_are_spelt() {
        let split: Vec<_> = words("crm-getHTTPServer_listURLs, s3Bucket 天气api").collect();
        assert_eq!(split, ["crm", "get", "HTTP", "Server", "list", "URLs", "s3", "Bucket", "天", "气", "api"]);
    }

    #[test]
    fn what_is_too_long_for_a_word_is_not_stemmed() {
        let long = "ay".repeat(40) + "ing";
        assert_eq!(Vec::from_iter(terms(&format!("Paying {long}"))), ["pay", &long]);
    }

    #[test]
    fn a_dot_within_a_word_ends_no_sentence() {
        assert_eq!(
            Vec::from_iter(sentences("Read a.txt. Mail it! Stop. Now", 3)),
            ["Read a.txt.", "Mail it!", "Stop. Now"]
        );
    }
}
