//! Writes the expression that builds a `Tool`.
//!
//! Each use of a user's type goes through one bound of ours, at the type's own span, so that an
//! unusable type is reported once, in our words.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Expr, ExprLit, Ident, Lit, Type, spanned::Spanned};

use crate::{
    function::Function,
    parameter::{Argument, Origin, Parameter},
    types::Passing,
};

/// A variable that cannot hide, or be named by, anything of the user's.
pub(crate) fn local(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

/// What the calls of a tool share, in a variable `shared` that holds an `Arc`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shared {
    Nothing,
    State,
    Receiver,
}

pub(crate) fn tool(function: &Function, callee: &TokenStream, sharing: Shared) -> TokenStream {
    let Function { name, docs, effect, significant_defaults, marks, parameters, output, is_async } = function;
    let (call, arguments, shared, state) = (local("call"), local("arguments"), local("shared"), local("state"));
    let variables: Vec<_> = (0..parameters.len()).map(|index| local(&format!("value{index}"))).collect();

    let schema = schema(parameters);
    // A read does no harm if two of its spellings are taken for two calls.
    let views = parameters.iter().filter(|_| effect != "ReadOnly").filter_map(view);
    let checks = parameters.iter().filter_map(|parameter| read(parameter, &quote!(#arguments)));
    let values = parameters.iter().map(|parameter| value(parameter, &call, &state));
    let passed = parameters.iter().zip(&variables).map(|(parameter, variable)| match parameter.passing {
        Passing::Value => quote!(#variable),
        Passing::Reference => quote!(&#variable),
        Passing::AsRef => quote!(#variable.as_ref()),
        Passing::AsDeref => quote!(#variable.as_deref()),
    });
    let take_state = match (sharing, function.state()) {
        (Shared::Receiver, _) => quote!(let #state = ::std::sync::Arc::clone(&#shared);),
        (_, Some(ty)) => quote!(let #state = <#ty as ::tower_toolcall::__private::SharedState>::for_call(&#shared);),
        (_, None) => quote!(),
    };
    let gets_context = parameters.iter().any(|parameter| matches!(parameter.origin, Origin::Context));
    let receiver = (sharing == Shared::Receiver).then(|| quote!(&#state,));
    let returns = quote_spanned!(output.span()=> ::tower_toolcall::__private::ReturnType::<#output>::PROBE.returns());
    let run = if *is_async {
        let result = local("result");
        quote! {
            let #result = {
                let #result = #callee(#receiver #(#passed),*).await;
                #returns.reply(#result)
            };
            #result.finish(&#call).await
        }
    } else {
        quote!(::tower_toolcall::__private::blocking(&#call, move || #returns.reply(#callee(#receiver #(#passed),*))).await)
    };

    quote!({
        #[allow(unused_imports)]
        use ::tower_toolcall::__private::{AResult as _, NotAResult as _, NotDebug as _};
        ::tower_toolcall::__private::tool(
            ::tower_toolcall::__private::definition(#name, #docs, #schema #(#views)*)
                .with_effect(::tower_toolcall::Effect::#effect)
                #(.with_significant_defaults(#significant_defaults))*
                .with_returns(#returns.schema()),
            |#arguments| {
                #(#checks;)*
                ::core::result::Result::Ok(())
            },
            #gets_context,
            move |#call| {
                #take_state
                async move {
                    #(let #variables = #values;)*
                    #run
                }
            },
        )
        #marks
    })
}

fn as_parameter(ty: &Type) -> TokenStream {
    quote!(<#ty as ::tower_toolcall::__private::Parameter>)
}

/// Reads what the model gave for a parameter, if it gives anything.
fn read(parameter: &Parameter, arguments: &TokenStream) -> Option<TokenStream> {
    let ty = as_parameter(&parameter.ty);
    match &parameter.origin {
        Origin::AllArguments => Some(quote!(#ty::read_all(#arguments)?)),
        Origin::Argument(argument) => {
            let name = &argument.name;
            let read = if argument.options.default.is_some() { quote!(read_if_given) } else { quote!(read) };
            Some(quote!(#ty::#read(#arguments, #name)?))
        }
        Origin::State(_) | Origin::Context => None,
    }
}

/// The same, or else its default.
fn read_or_default(parameter: &Parameter, arguments: &TokenStream) -> Option<TokenStream> {
    let given = read(parameter, arguments)?;
    Some(match &parameter.origin {
        Origin::Argument(argument) if let Some(default) = default(argument, &parameter.ty) => {
            quote!(#given.unwrap_or_else(|| #default))
        }
        _ => given,
    })
}

fn view(parameter: &Parameter) -> Option<TokenStream> {
    let (ty, arguments, read) = (&parameter.ty, local("arguments"), local("value"));
    let value = read_or_default(parameter, &quote!(#arguments))?;
    let name = match &parameter.origin {
        Origin::Argument(argument) => {
            let name = &argument.name;
            quote!(::core::option::Option::Some(#name))
        }
        _ => quote!(::core::option::Option::None),
    };
    let print = quote!(::tower_toolcall::__private::Printer::<#ty>::PROBE.print());
    // Clippy would object to `Ok(..?)` in the user's crate.
    Some(quote!(.view(#name, #print, |#arguments| {
        let #read = #value;
        ::core::result::Result::Ok(#read)
    })))
}

fn value(parameter: &Parameter, call: &Ident, state: &Ident) -> TokenStream {
    let (ty, given) = (&parameter.ty, read_or_default(parameter, &quote!(#call.input())));
    match &parameter.origin {
        Origin::State(_) => quote!(::tower_toolcall::State(#state)),
        Origin::Context => quote!(<#ty as ::tower_toolcall::__private::FromContext>::from_context(&#call)?),
        Origin::Argument(_) | Origin::AllArguments => quote!(#given),
    }
}

fn default(argument: &Argument, ty: &Type) -> Option<TokenStream> {
    Some(match argument.options.default.as_ref()? {
        None => quote!(<#ty as ::core::default::Default>::default()),
        Some(text @ Expr::Lit(ExprLit { lit: Lit::Str(_), .. })) => {
            quote!(<#ty as ::core::convert::From<&str>>::from(#text))
        }
        Some(value) => quote!(::core::convert::identity::<#ty>(#value)),
    })
}

fn schema(parameters: &[Parameter]) -> TokenStream {
    let mut properties = Vec::new();
    for Parameter { ty, origin, .. } in parameters {
        match origin {
            Origin::AllArguments => {
                let ty = as_parameter(ty);
                return quote!(#ty::schema_of_all());
            }
            Origin::Argument(argument) => properties.push(property(argument, ty)),
            Origin::State(_) | Origin::Context => {}
        }
    }
    quote!(::tower_toolcall::__private::Property::schema_of_all([#(#properties),*]))
}

fn property(argument: &Argument, ty: &Type) -> TokenStream {
    let Argument { name, docs, options } = argument;
    let parameter = as_parameter(ty);
    let mut property = quote!(#parameter::property(#name));
    property.extend(docs.iter().map(|docs| quote!(.description(#docs))));
    property.extend(default(argument, ty).map(|default| {
        quote!(.default({
            #[allow(unused_imports)]
            use ::tower_toolcall::__private::{NotSerialize as _, ItemsNotSerialize as _};
            ::tower_toolcall::__private::DefaultValue(#default).shown()
        }))
    }));
    if let Some(range) = &options.range {
        property.extend(range.min.iter().map(|min| quote!(.minimum(#min))));
        property.extend(range.max.iter().map(|max| quote!(.maximum(#max))));
    }
    if let Some(length) = &options.length {
        property.extend(length.min.iter().map(|min| quote!(.min_length(#min))));
        property.extend(length.max.iter().map(|max| quote!(.max_length(#max))));
    }
    property.extend(options.pattern.iter().map(|pattern| quote!(.pattern(#pattern))));
    property
}
