//! Doc comments as descriptions.

/// Joins the lines that were broken only to fit the page. Paragraphs, lists, tables, headings and
/// fenced code keep their lines.
pub(crate) fn unwrap_lines(docs: &str) -> String {
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let margin = docs.lines().filter(|line| !line.trim().is_empty()).map(indent).min().unwrap_or(0);
    let mut text = String::new();
    let (mut in_code, mut may_continue) = (false, false);
    for line in docs.lines() {
        let words = line.trim();
        let is_fence = words.starts_with("```");
        let stands_alone = in_code || is_fence || words.is_empty() || words.starts_with(['#', '|']);
        if may_continue && !stands_alone && !starts_item(words) {
            text.push(' ');
            text.push_str(words);
        } else {
            text.push('\n');
            text.push_str(line.get(margin..).unwrap_or(words).trim_end());
        }
        in_code ^= is_fence;
        may_continue = !stands_alone;
    }
    text.trim().to_owned()
}

fn starts_item(line: &str) -> bool {
    let marker = line.split(' ').next().unwrap_or(line);
    let is_number = |digits: &str| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    matches!(marker, "-" | "*" | "+" | ">") || marker.strip_suffix(['.', ')']).is_some_and(is_number)
}
