//! Measurements through the `metrics` facade. Without that feature they cost nothing.

#![cfg_attr(not(feature = "metrics"), allow(unused_variables))]

use crate::CallContext;

/// A label with no value is left out.
pub(crate) type Labels<'a> = [(&'static str, Option<&'a str>)];

/// The name of the call's function, or `_none` if it has reached none.
pub(crate) fn function_label(context: &CallContext) -> &str {
    context.function().map_or("_none", |function| function.name())
}

#[cfg(feature = "metrics")]
fn given(labels: &Labels<'_>) -> Vec<metrics::Label> {
    labels.iter().filter_map(|(key, value)| Some(metrics::Label::new(*key, (*value)?.to_owned()))).collect()
}

pub(crate) fn count(name: &'static str, labels: &Labels<'_>) {
    count_many(name, labels, 1);
}

pub(crate) fn count_many(name: &'static str, labels: &Labels<'_>, number: u64) {
    #[cfg(feature = "metrics")]
    metrics::counter!(name, given(labels)).increment(number);
}

pub(crate) fn record(name: &'static str, labels: &Labels<'_>, value: f64) {
    #[cfg(feature = "metrics")]
    metrics::histogram!(name, given(labels)).record(value);
}

pub(crate) fn add(name: &'static str, labels: &Labels<'_>, change: f64) {
    #[cfg(feature = "metrics")]
    metrics::gauge!(name, given(labels)).increment(change);
}
