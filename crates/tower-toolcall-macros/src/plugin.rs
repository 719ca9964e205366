//! Implements `Plugin` for an `impl` block.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{Attribute, Error, ImplItem, ImplItemFn, ItemImpl, Meta, ReceiverKind, Result, Signature, spanned::Spanned};

use crate::{
    attributes::{ToolOptions, named},
    expand::{self, Shared, local},
    function::{Function, strip},
};

pub(crate) fn expand(options: TokenStream, item: &mut ItemImpl) -> Result<TokenStream> {
    // Every method is stripped before any error is returned.
    let methods: Vec<_> = item.items.iter_mut().filter_map(take_tool).collect();
    if !options.is_empty() {
        return Err(Error::new_spanned(
            options,
            "`#[plugin]` takes no options: give it a namespace with `Tools::nest`",
        ));
    }
    if let Some((path, _)) = &item.trait_ {
        return Err(Error::new_spanned(path, "`#[plugin]` goes on the type's own `impl` block, not on a trait's"));
    }
    if methods.is_empty() {
        return Err(Error::new(Span::call_site(), "this plugin has no tools: mark a method with `#[tool(..)]`"));
    }
    let registrations = methods.into_iter().collect::<Result<Vec<_>>>()?;
    let (generics, _, bounds) = item.generics.split_for_impl();
    let (ty, tools) = (&item.self_ty, local("tools"));
    Ok(quote! {
        #[automatically_derived]
        #[allow(deprecated)]
        impl #generics ::tower_toolcall::Plugin for #ty #bounds {
            fn to_tools(self: &::std::sync::Arc<Self>) -> ::tower_toolcall::Tools {
                let #tools = ::tower_toolcall::Tools::new();
                #(#registrations)*
                #tools
            }
        }
    })
}

/// The statement that registers a method, if it is marked as a tool.
fn take_tool(item: &mut ImplItem) -> Option<Result<TokenStream>> {
    let ImplItem::Fn(method) = item else { return None };
    let is_mark = |attribute: &mut Attribute| attribute.path().segments.last().is_some_and(|last| last.ident == "tool");
    let marks: Vec<_> = method.attrs.extract_if(.., is_mark).collect();
    let (mark, more) = marks.split_first()?;
    let signature = strip(&mut method.sig);
    Some(match more.first() {
        Some(second) => Err(Error::new_spanned(second, "a method takes one `#[tool]`: remove this one")),
        None => register(mark, method, &signature),
    })
}

fn register(mark: &Attribute, method: &ImplItemFn, signature: &Signature) -> Result<TokenStream> {
    let options = match &mark.meta {
        Meta::Path(_) => TokenStream::new(),
        meta => meta.require_list()?.tokens.clone(),
    };
    let function = Function::parse(ToolOptions::parse(options, mark.path().span())?, &method.attrs, signature)?;
    if let Some(state) = function.state() {
        return Err(Error::new_spanned(state, "a plugin's state is `&self`: make this a field"));
    }
    let (ident, tools, shared) = (&signature.ident, local("tools"), local("shared"));
    let callee = quote!(Self::#ident);
    let tool = match signature.receiver() {
        None => expand::tool(&function, &callee, Shared::Nothing),
        Some(receiver) if matches!(receiver.kind, ReceiverKind::Reference(_, _, None)) => {
            let tool = expand::tool(&function, &callee, Shared::Receiver);
            quote!({ let #shared = ::std::sync::Arc::clone(self); #tool })
        }
        Some(receiver) => {
            let message = "calls run at the same time, so a tool takes `&self`: keep what changes in a `Mutex`";
            return Err(Error::new_spanned(receiver, message));
        }
    };
    let conditions = named(&method.attrs, "cfg");
    Ok(quote!(#(#conditions)* let #tools = #tools.tool(#tool);))
}
