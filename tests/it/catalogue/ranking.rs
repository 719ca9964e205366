use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use tower_toolcall::{
    Call, Catalogue, Error, ErrorKind, Search,
    search::{Query, Ranker},
};

use super::*;

async fn find(search: &Search, tools: &Tools, query: &str) -> Vec<String> {
    let found = search.find(tools, query, &Call::new(())).await.unwrap();
    names(&found).into_iter().map(Into::into).collect()
}

fn described<'a>(functions: impl IntoIterator<Item = (&'a str, &'a str)>) -> Tools {
    functions.into_iter().map(|(name, description)| function(name, description, Effect::ReadOnly)).collect()
}

#[tokio::test]
async fn a_function_is_found_by_its_name_its_description_or_a_parameter() {
    let schema = json!({"properties": {"body": {"properties": {"postCode": {"description": "Of the recipient."}}}}});
    let ship = Tool::from_fn(Definition::new("ship", "", schema), |_, _| async { Ok(()) });
    let tools =
        described([("crm-listInvoices", ""), ("sky", "Forecasts rain."), ("tianqi", "查询城市天气"), ("_", "")]);
    let (tools, search) = (tools.tool(ship), Search::new());
    let cases = [
        ("listing an INVOICE", "crm-listInvoices"),
        ("is it raining?", "sky"),
        ("今天的天气", "tianqi"),
        ("post code", "ship"),
        ("recipients", "ship"),
        (" _ ", "_"),
    ];
    for (query, name) in cases {
        assert_eq!(find(&search, &tools, query).await, [name], "{query}");
    }
    for query in ["", "?!", "zebra"] {
        assert!(find(&search, &tools, query).await.is_empty(), "{query}");
    }
    let error = search.find(&tools, &"rain ".repeat(1000), &Call::new(())).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArguments);
}

#[tokio::test]
async fn each_sentence_of_a_query_gets_a_result() {
    let mails = [("a", "Send mail draft."), ("b", "Send mail draft."), ("c", "Book flight.")];
    let tools = described(mails).merge(crowd(20));
    assert_eq!(find(&Search::new().max_results(2), &tools, "Send mail draft. Book flight.").await, ["a", "c"]);
    assert_eq!(find(&Search::new().max_results(2), &tools, "Send mail draft, book flight.").await, ["a", "b"]);
}

#[tokio::test]
async fn hidden_functions_change_no_result() {
    let words = ["order", "refund", "list", "mail", "send", "file"];
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut text = || Vec::from_iter((0..random.usize(1..6)).map(|_| words[random.usize(..words.len())])).join(" ");
        let all: Tools = (0..24).map(|at| function(&format!("f{at}"), &text(), Effect::ReadOnly)).collect();
        let is_shown = |function: &Definition| function.name().len() == 2;
        let (alone, among_hidden) = (all.filter(is_shown), all.restrict(move |_, function| is_shown(function)));
        let search = Search::new();
        for query in [text(), format!("{}. {}", text(), text()), "f12".into()] {
            assert_eq!(find(&search, &among_hidden, &query).await, find(&search, &alone, &query).await, "{seed}");
        }
    }
}

/// Fails at its first index, and then gives every place twice, backwards, with some that do not exist.
struct Careless(Arc<AtomicUsize>);

impl Ranker for Careless {
    type Index = usize;

    async fn index(&self, functions: &[Definition]) -> Result<usize, Error> {
        if self.0.fetch_add(1, SeqCst) == 0 { Err(ErrorKind::Transient.into()) } else { Ok(functions.len()) }
    }

    async fn rank(&self, count: &usize, _: Query<'_>) -> Result<Vec<usize>, Error> {
        Ok((0..count + 2).rev().flat_map(|place| [place; 2]).collect())
    }
}

#[tokio::test]
async fn a_ranker_indexes_each_snapshot_once_and_cannot_show_what_is_hidden() {
    let indexed = Arc::new(AtomicUsize::new(0));
    let search = Search::with_ranker(Careless(indexed.clone())).max_results(2);
    let catalogue = Catalogue::new(reads(["a", "b", "c", "hidden"])).restrict(|_, it| it.name() != "hidden");
    search.find(&catalogue.snapshot(), "x", &Call::new(())).await.unwrap_err();
    for _ in 0..3 {
        assert_eq!(find(&search.clone(), &catalogue.snapshot(), "x").await, ["c", "b"]);
    }
    assert_eq!(indexed.load(SeqCst), 2);

    catalogue.replace(reads(["d"]));
    assert_eq!((find(&search, &catalogue.snapshot(), "x").await, indexed.load(SeqCst)), (vec!["d".into()], 3));
}
