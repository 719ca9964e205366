//! Serves a function on hyper alone. It reads `PORT`.

use std::{env, net::Ipv4Addr};

use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::net::TcpListener;
use tower_toolcall::{Tools, tool};

/// Counts the words in a text.
#[tool(read_only)]
async fn count_words(
    /// The text, with white space between its words.
    text: String,
) -> usize {
    text.split_whitespace().count()
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let service = TowerToHyperService::new(Tools::new().tool(count_words::tool()).into_http());

    let port = env::var("PORT").map_or(Ok(3000), |port| port.parse())?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    let url = format!("http://{}", listener.local_addr()?);
    println!("Listening on {url}. Try:\n");
    println!(r#"curl {url}/count_words -H 'Content-Type: application/json' -d '{{"text": "to be or not"}}'"#);

    loop {
        let stream = TokioIo::new(listener.accept().await?.0);
        // Without a timer, hyper waits for a request's head for ever.
        tokio::spawn(http1::Builder::new().timer(TokioTimer::new()).serve_connection(stream, service.clone()));
    }
}
