use tower_toolcall::{
    Call, DefinitionError,
    model::Dialect,
    plan::{Dispatcher, RuleError, Rules},
};

use super::*;

#[test]
fn a_registry_is_listed_by_name_and_a_change_leaves_its_clones_alone() {
    let mut tools = reads(["b", "c", "a"]);
    let before = tools.clone();
    assert_eq!(Vec::from_iter(tools.iter().map(|tool| tool.definition().name())), ["a", "b", "c"]);
    assert!(tools.remove("b").is_some() && tools.remove("b").is_none());
    assert_eq!((names(&tools.manifest()), tools.len(), before.len()), (vec!["a", "c"], 2, 3));
    assert!(!tools.is_empty() && Tools::new().is_empty());

    let restricted = before.restrict(|_, function| function.name() != "a");
    assert_eq!(restricted.iter_for(&Call::new(())).count(), 2);
}

#[test]
fn what_comes_from_outside_is_refused_without_a_panic() {
    assert_eq!(reads(["a"]).try_merge(reads(["a"])).unwrap_err(), DefinitionError::DuplicateName("a".into()));
    assert_eq!(Tools::new().try_nest("a b", reads([])).unwrap_err(), DefinitionError::IllegalName("a b".into()));
    assert!(matches!(Tools::new().try_nest(&"n".repeat(63), reads(["a"])), Err(DefinitionError::IllegalName(_))));

    let dispatcher = Dispatcher::new(crowd(200).merge(reads(["refund"])));
    let error = dispatcher.clone().try_rules(Rules::new().max_calls("refnud", 1)).unwrap_err();
    assert!(matches!(&error, RuleError::UnknownFunction { nearest, .. } if nearest[0] == "refund"));
    assert!(error.to_string().len() < 200, "{error}");
    let _ = dispatcher.try_rules(Rules::new().max_calls("later", 1).expecting("later")).unwrap();
}

#[test]
fn a_definition_is_read_as_it_was_written() {
    let definition =
        Definition::new("f", "Does.", json!({"type": "object"})).with_effect(Effect::ReadOnly).with_returns(json!({}));
    assert_eq!(serde_json::from_value::<Definition>(json!(definition)).unwrap(), definition);

    let misspelt = json!({"name": "f", "parameters": {}, "efect": "read_only"});
    assert!(serde_json::from_value::<Definition>(misspelt).unwrap_err().to_string().contains("efect"));
}

#[test]
fn a_changed_definition_is_not_sent_in_its_earlier_form() {
    let schema = |name: &str| json!({"type": "object", "required": [name], "properties": {name: {"type": "string"}}});
    for dialect in [Dialect::ChatCompletions, Dialect::Responses, Dialect::Anthropic, Dialect::Gemini, Dialect::Mcp] {
        for strict in [true, false] {
            let form = |definition: &Definition| dialect.tools_with(std::slice::from_ref(definition), strict, None);
            let first = Definition::new("f", "Old.", schema("a"));
            let before = form(&first);
            let changed = first.clone().with_name("g").with_description("New.").with_parameters(schema("b"));
            assert_eq!(form(&changed), form(&Definition::new("g", "New.", schema("b"))));
            assert_eq!(form(&first), before);
        }
    }
}
