//! The attribute macros of `tower-toolcall`. Use them through that crate, which documents them.

mod attributes;
mod expand;
mod function;
mod parameter;
mod plugin;
mod types;

use proc_macro::TokenStream;
use quote::quote;
use syn::{Error, Item};

/// Lets a model call a function.
#[proc_macro_attribute]
pub fn tool(options: TokenStream, item: TokenStream) -> TokenStream {
    let mut item = syn::parse_macro_input!(item as Item);
    let added = match &mut item {
        Item::Fn(item) => function::expand_free(options.into(), item),
        _ => Err(misplaced("`#[tool]` goes on a function; an `impl` block takes `#[plugin]`")),
    };
    beside(&item, added)
}

/// Lets a model call the methods of one object.
#[proc_macro_attribute]
pub fn plugin(options: TokenStream, item: TokenStream) -> TokenStream {
    let mut item = syn::parse_macro_input!(item as Item);
    let added = match &mut item {
        Item::Impl(item) => plugin::expand(options.into(), item),
        _ => Err(misplaced("`#[plugin]` goes on an `impl` block; a function takes `#[tool]`")),
    };
    beside(&item, added)
}

fn misplaced(message: &str) -> Error {
    Error::new(proc_macro2::Span::call_site(), message)
}

/// The item is kept after an error too, so that its callers do not report errors of their own.
fn beside(item: &Item, added: syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    let added = added.unwrap_or_else(Error::into_compile_error);
    quote!(#item #added).into()
}
