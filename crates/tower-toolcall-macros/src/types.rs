//! What can be told from the way that a type is written.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::ToTokens;
use syn::{GenericArgument, PathArguments, PathSegment, Type, parse_quote_spanned, spanned::Spanned};

/// How the owned value that was read is handed to the function.
#[derive(Clone, Copy)]
pub(crate) enum Passing {
    Value,
    Reference,
    /// `Option<&T>`.
    AsRef,
    /// `Option<&str>` and `Option<&[T]>`.
    AsDeref,
}

/// The type to read for a parameter of type `ty`.
pub(crate) fn owned(ty: &Type) -> (Type, Passing) {
    if let Some(target) = referent(ty) {
        return (buffer_for(target).unwrap_or_else(|| target.clone()), Passing::Reference);
    }
    let Some(target) = argument_of(ty, "Option").and_then(referent) else { return (ty.clone(), Passing::Value) };
    let (owned, passing) =
        buffer_for(target).map_or_else(|| (target.clone(), Passing::AsRef), |buffer| (buffer, Passing::AsDeref));
    (parse_quote_spanned!(ty.span()=> ::core::option::Option<#owned>), passing)
}

fn referent(ty: &Type) -> Option<&Type> {
    match ungrouped(ty) {
        Type::Reference(reference) if reference.mutability.is_none() && reference.lifetime.is_none() => {
            Some(&reference.elem)
        }
        _ => None,
    }
}

fn buffer_for(ty: &Type) -> Option<Type> {
    match ungrouped(ty) {
        Type::Slice(syn::TypeSlice { elem, .. }) => Some(parse_quote_spanned!(ty.span()=> ::std::vec::Vec<#elem>)),
        _ => is_plain(ty, "str").then(|| parse_quote_spanned!(ty.span()=> ::std::string::String)),
    }
}

/// Whether the value comes from the call's context. One that is missed here, such as an alias,
/// fails to compile: none of these types has a schema.
pub(crate) fn is_injected(ty: &Type) -> bool {
    let inner = argument_of(ty, "Option").unwrap_or(ty);
    is_plain(ty, "CallContext") || is_plain(inner, "Caller") || argument_of(inner, "Extension").is_some()
}

/// The `T` of `name<T>`.
pub(crate) fn argument_of<'a>(ty: &'a Type, name: &str) -> Option<&'a Type> {
    let PathArguments::AngleBracketed(list) = &last_segment(ty, name)?.arguments else { return None };
    match list.args.first() {
        Some(GenericArgument::Type(argument)) if list.args.len() == 1 => Some(argument),
        _ => None,
    }
}

fn is_plain(ty: &Type, name: &str) -> bool {
    last_segment(ty, name).is_some_and(|segment| segment.arguments.is_none())
}

fn last_segment<'a>(ty: &'a Type, name: &str) -> Option<&'a PathSegment> {
    let Type::Path(path) = ungrouped(ty) else { return None };
    path.path.segments.last().filter(|segment| segment.ident == name)
}

/// A type that came through `macro_rules!` is wrapped in an invisible group.
fn ungrouped(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => ungrouped(&group.elem),
        Type::Paren(paren) => ungrouped(&paren.elem),
        _ => ty,
    }
}

pub(crate) fn find_impl_trait(ty: &impl ToTokens) -> Option<Span> {
    find(ty.to_token_stream(), |token| matches!(token, TokenTree::Ident(word) if word == "impl"))
}

pub(crate) fn borrows(ty: &Type) -> bool {
    let is_borrow = |token: &TokenTree| match token {
        TokenTree::Punct(mark) => mark.as_char() == '&',
        TokenTree::Ident(lifetime) => lifetime == "_",
        _ => false,
    };
    find(ty.to_token_stream(), is_borrow).is_some()
}

fn find(tokens: TokenStream, wanted: fn(&TokenTree) -> bool) -> Option<Span> {
    tokens.into_iter().find_map(|token| match token {
        TokenTree::Group(group) => find(group.stream(), wanted),
        token => wanted(&token).then(|| token.span()),
    })
}
