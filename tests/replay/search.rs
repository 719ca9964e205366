use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use tower_toolcall::{Call, Search, Tools};

use crate::recording::{Described, register};

#[derive(Deserialize)]
pub struct Given {
    pub tools: Vec<Described>,
    pub queries: Vec<String>,
}

pub async fn replay(given: Given) -> Result<Value> {
    let (tools, _) = register(given.tools)?;
    Ok(json!({"found": found(&Search::new(), &tools, &given.queries).await?}))
}

/// The names that each query finds.
pub async fn found(search: &Search, tools: &Tools, queries: &[String]) -> Result<Vec<Vec<String>>> {
    let mut lists = Vec::new();
    for query in queries {
        let functions = search.find(tools, query, &Call::new(())).await?;
        lists.push(functions.iter().map(|function| function.name().to_owned()).collect());
    }
    Ok(lists)
}
