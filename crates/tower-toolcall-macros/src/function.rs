//! Checks a function's signature, and adds the struct that stands beside a free function.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{
    Attribute, Error, FnArg, Ident, ItemFn, LitStr, Result, ReturnType, Safety, Signature, Type, ext::IdentExt,
    parse_quote_spanned,
};

use crate::{
    attributes::{ToolOptions, docs},
    expand::{self, Shared, local},
    parameter::{self, Origin, Parameter},
    types::find_impl_trait,
};

pub(crate) struct Function {
    pub(crate) name: String,
    pub(crate) docs: TokenStream,
    pub(crate) effect: Ident,
    pub(crate) significant_defaults: Vec<LitStr>,
    pub(crate) marks: TokenStream,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) output: Type,
    pub(crate) is_async: bool,
}

impl Function {
    pub(crate) fn parse(options: ToolOptions, attributes: &[Attribute], signature: &Signature) -> Result<Self> {
        let ident = &signature.ident;
        if !signature.generics.params.is_empty() {
            let message = "a tool has one schema, so it cannot be generic: name concrete types and elide lifetimes";
            return Err(Error::new_spanned(&signature.generics, message));
        }
        if let Safety::Unsafe(keyword) = &signature.safety {
            return Err(Error::new_spanned(
                keyword,
                "a model cannot keep a safety contract: wrap this in a safe function",
            ));
        }
        if let Some(span) = find_impl_trait(&signature.output) {
            let message = "the result's schema needs a named type: write it out, with `async fn` for a future";
            return Err(Error::new(span, message));
        }
        let undocumented = "a tool needs a description: add a `///` comment that tells the model what it is for";
        let inputs = signature.inputs.iter().filter_map(|input| match input {
            FnArg::Typed(input) => Some(input),
            FnArg::Receiver(_) => None,
        });
        Ok(Self {
            name: match options.name {
                Some(name) => legal_name(name.value(), name.span())?,
                None => legal_name(ident.unraw().to_string(), ident.span())?,
            },
            docs: docs(attributes).ok_or_else(|| Error::new(ident.span(), undocumented))?,
            effect: options.effect,
            significant_defaults: options.significant_defaults,
            marks: options.marks,
            parameters: parameter::parse_all(inputs)?,
            output: match &signature.output {
                ReturnType::Type(_, output) => (**output).clone(),
                ReturnType::Default => parse_quote_spanned!(ident.span()=> ()),
            },
            is_async: signature.asyncness.is_some(),
        })
    }

    /// The `S` of its `State<S>`.
    pub(crate) fn state(&self) -> Option<&Type> {
        self.parameters.iter().find_map(|parameter| match &parameter.origin {
            Origin::State(state) => Some(&**state),
            _ => None,
        })
    }
}

fn legal_name(name: String, span: Span) -> Result<String> {
    if (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-') {
        return Ok(name);
    }
    Err(Error::new(
        span,
        "providers refuse this name: give a `name = \"..\"` of 1 to 64 ASCII letters, digits, `_` and `-`",
    ))
}

/// Takes our attributes off the parameters, and returns the signature as it was written.
pub(crate) fn strip(signature: &mut Signature) -> Signature {
    let written = signature.clone();
    for input in &mut signature.inputs {
        if let FnArg::Typed(input) = input {
            input.attrs.retain(|attribute| !parameter::is_ours(attribute));
        }
    }
    written
}

pub(crate) fn expand_free(options: TokenStream, item: &mut ItemFn) -> Result<TokenStream> {
    let signature = strip(&mut item.sig);
    if let Some(receiver) = signature.receiver() {
        return Err(Error::new_spanned(
            receiver,
            "a method can be a tool only in a plugin: put `#[plugin]` on its `impl` block",
        ));
    }
    let function = Function::parse(ToolOptions::parse(options, Span::call_site())?, &item.attrs, &signature)?;
    let (visibility, ident) = (&item.vis, &signature.ident);
    let (state, shared) = (local("state"), local("shared"));
    let constructor = match function.state() {
        Some(ty) => {
            let tool = expand::tool(&function, &quote!(#ident), Shared::State);
            quote! {
                /// The function as a tool. Each call gets a clone of `state`.
                #visibility fn with_state(#state: #ty) -> ::tower_toolcall::Tool {
                    let #shared = ::std::sync::Arc::new(#state);
                    #tool
                }
            }
        }
        None => {
            let tool = expand::tool(&function, &quote!(#ident), Shared::Nothing);
            quote! {
                /// The function as a tool.
                #visibility fn tool() -> ::tower_toolcall::Tool { #tool }
            }
        }
    };
    let summary = format!("Makes a tool of the function `{}`.", ident.unraw());
    Ok(quote! {
        #[doc = #summary]
        #[allow(non_camel_case_types, dead_code)]
        #[derive(::core::clone::Clone, ::core::marker::Copy, ::core::fmt::Debug)]
        #visibility struct #ident {}

        #[allow(deprecated)]
        impl #ident {
            #[must_use]
            #constructor
        }
    })
}
