//! A catalogue that is made from others follows them.

use tower_toolcall::{Catalogue, DefinitionError, plan::Dispatcher};

use super::*;
use crate::support::{code_of, function_names};

#[test]
fn a_merge_follows_its_source_and_leaves_out_a_name_that_is_taken() {
    let source = Catalogue::new(reads(["b"]));
    let all = Catalogue::new(reads(["a"])).merge(source.clone());
    assert_eq!(function_names(&all.snapshot()), ["a", "b"]);
    source.replace(reads(["a", "c"]));
    assert_eq!(function_names(&all.snapshot()), ["a", "c"]);
    assert_eq!(all.skipped().len(), 1);
}

#[tokio::test]
async fn a_filter_and_a_map_apply_to_functions_that_come_later() {
    let source = Catalogue::default();
    let view = source.filter(|function| function.name() != "hidden").map(Tool::needs_approval);
    source.replace(reads(["hidden", "shown"]));
    assert_eq!(function_names(&view.snapshot()), ["shown"]);
    assert_eq!(code_of(view.snapshot().invoke::<Value>("shown", json!({})).await), "APPROVAL_REQUIRED");
    assert_eq!(code_of(source.snapshot().invoke::<Value>("shown", json!({})).await), "OK");
}

#[test]
fn an_illegal_namespace_is_an_error() {
    let nest = |namespace| Catalogue::default().try_nest(namespace, reads(["find"]));
    assert_eq!(function_names(&nest("crm").unwrap().snapshot()), ["crm-find"]);
    assert!(matches!(nest("my crm"), Err(DefinitionError::IllegalName { .. })));
}

#[test]
fn a_snapshot_of_a_dispatcher_stops_following_its_catalogue() {
    let live = Dispatcher::from(Catalogue::new(reads(["old"])));
    let fixed = live.snapshot();
    live.catalogue().unwrap().replace(reads(["new"]));
    assert_eq!([live.tools(), fixed.tools()].map(|tools| function_names(&tools)), [["new"], ["old"]]);
    assert!(fixed.catalogue().is_none());
}
