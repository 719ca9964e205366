//! Decides where each parameter's value comes from.

use proc_macro2::TokenStream;
use syn::{Attribute, Error, Pat, PatType, Result, Type, ext::IdentExt};

use crate::{
    attributes::{ArgOptions, docs, named},
    types::{self, Passing},
};

pub(crate) struct Parameter {
    /// The owned type that is read.
    pub(crate) ty: Type,
    pub(crate) passing: Passing,
    pub(crate) origin: Origin,
}

pub(crate) enum Origin {
    /// `State<S>`, with its `S`.
    State(Box<Type>),
    Context,
    /// `#[args]`.
    AllArguments,
    Argument(Box<Argument>),
}

pub(crate) struct Argument {
    pub(crate) name: String,
    pub(crate) docs: Option<TokenStream>,
    pub(crate) options: ArgOptions,
}

/// Whether the compiler would refuse this attribute on a parameter.
pub(crate) fn is_ours(attribute: &Attribute) -> bool {
    ["doc", "arg", "args"].iter().any(|name| attribute.path().is_ident(name))
}

pub(crate) fn parse_all<'a>(inputs: impl Iterator<Item = &'a PatType>) -> Result<Vec<Parameter>> {
    let mut parameters: Vec<Parameter> = Vec::new();
    for input in inputs {
        let parameter = Parameter::parse(input)?;
        if let Some(conflict) = parameters.iter().find_map(|earlier| conflict(&earlier.origin, &parameter.origin)) {
            return Err(Error::new_spanned(&input.pat, conflict));
        }
        parameters.push(parameter);
    }
    Ok(parameters)
}

fn conflict(earlier: &Origin, later: &Origin) -> Option<&'static str> {
    use Origin::{AllArguments, Argument, State};
    match (earlier, later) {
        (State(_), State(_)) => Some("a tool has one `State`: put both values in a struct or a tuple"),
        (Argument(a), Argument(b)) => (a.name == b.name)
            .then_some("the model would see two parameters of this name: change one with `#[arg(rename = \"..\")]`"),
        (AllArguments | Argument(_), AllArguments | Argument(_)) => {
            Some("`#[args]` takes all of the model's arguments: move the others into that struct")
        }
        _ => None,
    }
}

impl Parameter {
    fn parse(input: &PatType) -> Result<Self> {
        if let Some(cfg) = named(&input.attrs, "cfg").next() {
            return Err(Error::new_spanned(cfg, "put `#[cfg]` on the whole function, not on a parameter of a tool"));
        }
        if let Some(span) = types::find_impl_trait(&input.ty) {
            return Err(Error::new(span, "a tool has one schema, so it cannot be generic: name a concrete type"));
        }
        let (ty, passing) = types::owned(&input.ty);
        let origin = Origin::of(input, &ty)?;
        if matches!(origin, Origin::Argument(_) | Origin::AllArguments) && types::borrows(&ty) {
            let message = "this borrow cannot be made from the model's arguments: \
                use an owned type, or a plain `&T`, `&str` or `&[T]`";
            return Err(Error::new_spanned(&input.ty, message));
        }
        Ok(Self { ty, passing, origin })
    }
}

impl Origin {
    fn of(input: &PatType, ty: &Type) -> Result<Self> {
        let arg = named(&input.attrs, "arg").next();
        if let Some(args) = named(&input.attrs, "args").next() {
            if arg.is_some() || args.meta.require_path_only().is_err() {
                let message = "`#[args]` takes no options: put serde's and schemars' attributes on the struct's fields";
                return Err(Error::new_spanned(arg.unwrap_or(args), message));
            }
            return Ok(Self::AllArguments);
        }
        // `#[arg]` marks a type of the user's that is named like one of ours.
        if arg.is_none() {
            if let Some(state) = types::argument_of(ty, "State") {
                return Ok(Self::State(Box::new(state.clone())));
            }
            if types::is_injected(ty) {
                return Ok(Self::Context);
            }
        }
        let options = ArgOptions::parse(&input.attrs)?;
        let name = match (&options.rename, &*input.pat) {
            (Some(name), _) => name.value(),
            (None, Pat::Ident(binding)) => binding.ident.unraw().to_string().trim_start_matches('_').to_owned(),
            (None, _) => String::new(),
        };
        if name.is_empty() {
            let message = "the model needs a name for this parameter: \
                use a plain name, `#[arg(rename = \"..\")]`, or `#[args]` if it holds all the arguments";
            return Err(Error::new_spanned(&input.pat, message));
        }
        Ok(Self::Argument(Box::new(Argument { name, docs: docs(&input.attrs), options })))
    }
}
