//! Reads `#[tool(..)]`, `#[arg(..)]` and doc comments.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{
    Attribute, Error, Expr, ExprLit, Ident, Lit, LitStr, Meta, Result, Token, meta::ParseNestedMeta, parse::Parser,
};

pub(crate) struct ToolOptions {
    /// A variant of `Effect`.
    pub(crate) effect: Ident,
    pub(crate) name: Option<LitStr>,
    pub(crate) significant_defaults: Vec<LitStr>,
    /// Calls of the methods of `Tool` that have the names of the keys.
    pub(crate) marks: TokenStream,
}

impl ToolOptions {
    pub(crate) fn parse(tokens: TokenStream, attribute: Span) -> Result<Self> {
        const EFFECTS: [(&str, &str); 3] =
            [("read_only", "ReadOnly"), ("idempotent", "Idempotent"), ("writes", "Writes")];
        let (mut effect, mut name, mut significant_defaults) = (None, None, Vec::new());
        let (mut trust, mut sends_out, mut takes_untrusted) = (None, None, Vec::<LitStr>::new());
        let parser = syn::meta::parser(|meta| {
            if meta.path.is_ident("name") {
                return set_once(&mut name, meta.value()?.parse()?, &meta);
            }
            if meta.path.is_ident("significant_defaults") {
                return meta.value()?.parse().map(|pointer| significant_defaults.push(pointer));
            }
            if meta.path.is_ident("untrusted") || meta.path.is_ident("trusted") {
                return match trust.replace(meta.path.clone()) {
                    Some(_) => Err(meta.error("a tool is either `untrusted` or `trusted`: keep one")),
                    None => Ok(()),
                };
            }
            if meta.path.is_ident("sends_out") {
                return set_once(&mut sends_out, meta.path.clone(), &meta);
            }
            if meta.path.is_ident("takes_untrusted") {
                return meta.value()?.parse().map(|pointer| takes_untrusted.push(pointer));
            }
            let Some((_, variant)) = EFFECTS.iter().find(|(key, _)| meta.path.is_ident(key)) else {
                return Err(meta.error("unknown key: use `read_only`, `idempotent`, `writes`, `name = \"..\"`, `significant_defaults = \"..\"`, `untrusted`, `trusted`, `sends_out` or `takes_untrusted = \"..\"`"));
            };
            match effect.replace(Ident::new(variant, Span::call_site())) {
                Some(_) => Err(meta.error("a tool has one effect: keep the most cautious one that is true")),
                None => Ok(()),
            }
        });
        parser.parse2(tokens)?;
        let missing = "say what this function does to the world, which decides whether it may be retried:\n\
            `#[tool(read_only)]` if it changes nothing,\n\
            `#[tool(idempotent)]` if running it twice is the same as running it once,\n\
            `#[tool(writes)]` otherwise";
        let flags = trust.into_iter().chain(sends_out);
        let marks = quote!(#(.#flags())* #(.takes_untrusted([#takes_untrusted]))*);
        Ok(Self { marks, effect: effect.ok_or_else(|| Error::new(attribute, missing))?, name, significant_defaults })
    }
}

#[derive(Default)]
pub(crate) struct ArgOptions {
    /// `Some(None)` is a bare `default`.
    pub(crate) default: Option<Option<Expr>>,
    pub(crate) range: Option<Bounds>,
    pub(crate) length: Option<Bounds>,
    pub(crate) pattern: Option<Expr>,
    pub(crate) rename: Option<LitStr>,
}

impl ArgOptions {
    pub(crate) fn parse(attributes: &[Attribute]) -> Result<Self> {
        let mut options = Self::default();
        for attribute in named(attributes, "arg").filter(|attribute| !matches!(attribute.meta, Meta::Path(_))) {
            attribute.parse_nested_meta(|meta| options.add(&meta))?;
        }
        Ok(options)
    }

    fn add(&mut self, meta: &ParseNestedMeta<'_>) -> Result<()> {
        match meta.path.get_ident().map(Ident::to_string).as_deref() {
            Some("default") if meta.input.peek(Token![=]) => {
                set_once(&mut self.default, Some(meta.value()?.parse()?), meta)
            }
            Some("default") => set_once(&mut self.default, None, meta),
            Some("range") => set_once(&mut self.range, Bounds::parse(meta)?, meta),
            Some("length") => set_once(&mut self.length, Bounds::parse(meta)?, meta),
            Some("pattern") => set_once(&mut self.pattern, meta.value()?.parse()?, meta),
            Some("rename") => set_once(&mut self.rename, meta.value()?.parse()?, meta),
            _ => Err(meta.error("unknown key: use `default`, `range`, `length`, `pattern` or `rename`")),
        }
    }
}

#[derive(Default)]
pub(crate) struct Bounds {
    pub(crate) min: Option<Expr>,
    pub(crate) max: Option<Expr>,
}

impl Bounds {
    fn parse(meta: &ParseNestedMeta<'_>) -> Result<Self> {
        const USAGE: &str = "name the bounds, as in `(min = 1, max = 14)`; either may be left out";
        let mut bounds = Self::default();
        let list = meta.input.cursor().group(proc_macro2::Delimiter::Parenthesis);
        if list.is_none_or(|(inside, ..)| inside.ident().is_none()) {
            return Err(meta.error(USAGE));
        }
        meta.parse_nested_meta(|bound| match bound.path.get_ident() {
            Some(key) if key == "min" => set_once(&mut bounds.min, bound.value()?.parse()?, &bound),
            Some(key) if key == "max" => set_once(&mut bounds.max, bound.value()?.parse()?, &bound),
            _ => Err(bound.error(USAGE)),
        })?;
        Ok(bounds)
    }
}

fn set_once<T>(slot: &mut Option<T>, value: T, meta: &ParseNestedMeta<'_>) -> Result<()> {
    match slot.replace(value) {
        Some(_) => Err(meta.error("this key is given twice: remove one")),
        None => Ok(()),
    }
}

pub(crate) fn named<'a>(attributes: &'a [Attribute], name: &'a str) -> impl Iterator<Item = &'a Attribute> {
    attributes.iter().filter(move |attribute| attribute.path().is_ident(name))
}

/// An expression for the text of the doc comments, which may hold `include_str!`, unless they are blank.
pub(crate) fn docs(attributes: &[Attribute]) -> Option<TokenStream> {
    let lines: Vec<_> =
        named(attributes, "doc").filter_map(|doc| Some(&doc.meta.require_name_value().ok()?.value)).collect();
    let is_blank =
        |line: &&Expr| matches!(line, Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) if text.value().trim().is_empty());
    (!lines.iter().all(is_blank)).then(|| quote!(::core::concat!(#(#lines, "\n"),*)))
}
