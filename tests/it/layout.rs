//! A module of the core imports only from the rows above it in the table of `docs/architecture.md`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

const PAGE: &str = include_str!("../../docs/architecture.md");
const ROOT: &str = include_str!("../../crates/tower-toolcall/src/lib.rs");

/// The row of each module in the page's table.
fn rows() -> BTreeMap<String, usize> {
    let table =
        PAGE.lines().skip_while(|line| *line != "| modules | job |").skip(2).take_while(|line| !line.is_empty());
    let modules = |line: &'static str| line.split('|').nth(1).unwrap().split('`').skip(1).step_by(2);
    table
        .enumerate()
        .flat_map(|(row, line)| modules(line).map(move |it| (it.trim_end_matches('/').into(), row)))
        .collect()
}

fn tokens(source: &str) -> Vec<TokenTree> {
    source.parse::<TokenStream>().unwrap().into_iter().collect()
}

/// The module that each of the crate's top-level names comes from.
fn homes() -> BTreeMap<String, String> {
    let code: Vec<_> = ROOT.lines().filter(|line| !line.starts_with("//")).collect();
    let mut homes = BTreeMap::new();
    for export in code.join("\n").split("pub use ").skip(1) {
        let path = export.split(';').next().unwrap();
        let mut names = path.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|name| !name.is_empty());
        let home = names.next().unwrap();
        homes.extend(names.map(|name| (name.to_owned(), home.to_owned())));
    }
    homes
}

/// Adds the first name of each path that starts at one of `roots`, except in items that only docs or tests compile.
fn collect(code: &[TokenTree], roots: &[&str], names: &mut BTreeSet<String>) {
    let mut is_skipping = false;
    for (at, token) in code.iter().enumerate() {
        match token {
            TokenTree::Punct(end) if end.as_char() == ';' => is_skipping = false,
            TokenTree::Group(group) if is_skipping => {
                let follows_path = matches!(&code[at - 1], TokenTree::Punct(it) if it.as_char() == ':');
                is_skipping = group.delimiter() != Delimiter::Brace || follows_path;
            }
            TokenTree::Group(group) => {
                is_skipping = ["cfg (doc)", "cfg (test)"].contains(&&*group.stream().to_string());
                collect(&Vec::from_iter(group.stream()), roots, names);
            }
            TokenTree::Ident(root) if !is_skipping && roots.iter().any(|it| root == it) => match code.get(at + 3) {
                _ if !matches!(code.get(at + 1), Some(TokenTree::Punct(it)) if it.as_char() == ':') => {}
                Some(TokenTree::Group(list)) => {
                    let list = Vec::from_iter(list.stream());
                    let paths = list.split(|it| matches!(it, TokenTree::Punct(it) if it.as_char() == ','));
                    names.extend(paths.filter_map(|path| path.first()).map(TokenTree::to_string));
                }
                name => names.extend(name.map(TokenTree::to_string)),
            },
            _ => {}
        }
    }
}

/// The modules on later rows that `source` imports, if it is the file at `path` in the core.
fn forbidden_imports(path: &Path, source: &str) -> Vec<String> {
    let (rows, homes) = (rows(), homes());
    let module = path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
    let own_row = *rows.get(module).unwrap_or_else(|| panic!("add `{module}` to the table in docs/architecture.md"));
    let is_top = path.iter().count() == 1 || path == Path::new(module).join("mod.rs");
    assert!(!source.contains("super::super"), "{}: start a path that leaves the parent at `crate`", path.display());
    let mut names = BTreeSet::new();
    collect(&tokens(source), if is_top { &["crate", "super"] } else { &["crate"] }, &mut names);
    let imported =
        names.iter().map(|name| if rows.contains_key(name) { name } else { homes.get(name).unwrap_or(name) });
    imported.filter(|module| rows.get(*module).is_some_and(|row| *row > own_row)).cloned().collect()
}

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|it| it == "rs")).collect()
}

#[test]
fn no_module_imports_from_a_later_row() {
    let core = Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates/tower-toolcall/src");
    let files = sources(&core);
    assert!(files.len() > rows().len());
    let mut faults = Vec::new();
    for file in files.iter().filter(|file| !file.ends_with("src/lib.rs") && !file.ends_with("tests.rs")) {
        let path = file.strip_prefix(&core).unwrap();
        let imports = forbidden_imports(path, &fs::read_to_string(file).unwrap());
        faults.extend(imports.iter().map(|module| format!("{} imports `{module}`", path.display())));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn an_import_is_found_however_it_is_written() {
    for (source, expected) in [
        ("use crate::plan::Plan;", &["plan"][..]),
        ("use crate::{Call, Tools, model::{Turn, Usage}};", &["tools", "model"]),
        ("use super::Agent;", &["agent"]),
        ("pub(crate) fn f() { let _ = crate::serve::Sse::new(); }", &["serve"]),
        ("#[cfg(doc)] use crate::{Agent, Tool}; use crate::Planner;", &["agent"]),
        ("#[cfg(test)] mod tests { use crate::Agent; } use crate::Tool;", &["tool"]),
        ("/// See [`crate::Agent`].\nuse crate::{Error, kit::Ready};", &[]),
    ] {
        assert_eq!(forbidden_imports(Path::new("layer/mod.rs"), source), expected, "{source}");
    }
}
