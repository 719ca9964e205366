//! Resolves the `$ref`s of a JSON Schema in the same way as the check of the arguments.
//!
//! Use [`References`] in code of your own that walks a function's schema, such as to translate it for a provider.
//!
//! ```
//! use serde_json::json;
//! use tower_toolcall::schema::References;
//!
//! let list = json!({"type": "object", "properties": {"next": {"$ref": "#"}}});
//! assert_eq!(References::new(&list).target(&list["properties"]["next"]), Some(&list));
//! ```

mod nullable;
mod references;

use std::ptr;

use serde_json::{Map, Value};

pub use self::references::References;
pub(crate) use self::{
    nullable::without_nullable,
    references::{REFERENCE_KEYWORDS, local_target},
};

/// A copy of `value` in which `change` has had each object, innermost first, beside its original.
pub(crate) fn rewritten<'a>(value: &'a Value, change: &mut impl FnMut(&'a Value, &mut Map<String, Value>)) -> Value {
    match value {
        Value::Array(items) => items.iter().map(|item| rewritten(item, change)).collect(),
        Value::Object(members) => {
            let mut copy = members.iter().map(|(key, member)| (key.clone(), rewritten(member, change))).collect();
            change(value, &mut copy);
            copy.into()
        }
        scalar => scalar.clone(),
    }
}

/// Every value in a document, itself included.
fn parts(document: &Value) -> impl Iterator<Item = &Value> {
    let mut pending = vec![document];
    std::iter::from_fn(move || {
        let part = pending.pop()?;
        pending.extend(part.as_array().into_iter().flatten().chain(part.as_object().into_iter().flat_map(Map::values)));
        Some(part)
    })
}

/// Tells a subschema from an equal one elsewhere in its document.
fn address(schema: &Value) -> usize {
    ptr::from_ref(schema).addr()
}
