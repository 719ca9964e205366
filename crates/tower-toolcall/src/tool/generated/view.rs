//! Prints a parameter as the function would get it, so that a key can find the defaults that its schema hides.

use std::{fmt::Debug, marker::PhantomData, sync::Arc};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::Parameters;
use crate::{Arguments, Error, definition::View, definition::declared::may_have_default};

type Print<T> = fn(&T) -> String;

/// Gives a way to print a type if it is `Debug`. An inherent method wins over a trait's.
pub struct Printer<T>(PhantomData<T>);

impl<T> Printer<T> {
    pub const PROBE: Self = Self(PhantomData);
}

impl<T: Debug> Printer<T> {
    pub fn print(&self) -> Option<Print<T>> {
        Some(|value| format!("{value:#?}"))
    }
}

pub trait NotDebug<T> {
    fn print(&self) -> Option<Print<T>> {
        None
    }
}

impl<T> NotDebug<T> for Printer<T> {}

impl View {
    pub(super) fn of<T: DeserializeOwned + JsonSchema>(parameter: Option<&'static str>) -> Self {
        Self { parameter, may_have_default: may_have_default::<T>, print: None }
    }
}

impl Parameters {
    /// `parameter` is `None` for one that holds all the arguments.
    pub fn view<T: 'static>(
        mut self,
        parameter: Option<&'static str>,
        print: Option<Print<T>>,
        read: fn(&Arguments) -> Result<T, Error>,
    ) -> Self {
        if let Some((view, print)) = self.views.iter_mut().find(|view| view.parameter == parameter).zip(print) {
            view.print = Some(Arc::new(move |arguments: &Arguments| read(arguments).ok().as_ref().map(print)));
        }
        self
    }
}
