//! A terminal chat that streams its answers, and shows calls as they happen.
//!
//! `cargo run --example chat` talks to a scripted model.
//! `cargo run --example chat -- --api anthropic --model NAME` talks to a real one.

mod script;

use std::io::{Write, stdout};

use anyhow::Result;
use clap::{Parser, ValueEnum};
use tokio::io::{AsyncBufReadExt, BufReader, stdin};
use tower::Layer;
use tower_toolcall::{
    Agent, Error, Event, Tools,
    layer::RetryLayer,
    model::{Client, Conversation},
    tool,
};

/// Chats with a model that can add, one line at a time, until the input ends.
#[derive(Parser)]
struct Options {
    /// The API, whose server and key are in its vendor's variables, such as OPENAI_BASE_URL and OPENAI_API_KEY
    #[arg(long, value_enum, default_value = "chat", requires = "model")]
    api: Api,
    /// Talk to this model instead of the scripted one
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Api {
    Chat,
    Responses,
    Anthropic,
    Gemini,
}

/// Adds two numbers.
#[tool(read_only)]
async fn add(a: i32, b: i32) -> Result<i64, Error> {
    Ok(i64::from(a) + i64::from(b))
}

#[tokio::main]
async fn main() -> Result<()> {
    let Options { api, model } = Options::parse();
    match (model, api) {
        (Some(model), Api::Chat) => chat(Client::chat_completions(model)).await,
        (Some(model), Api::Responses) => chat(Client::responses(model)).await,
        (Some(model), Api::Anthropic) => chat(Client::anthropic(model)).await,
        (Some(model), Api::Gemini) => chat(Client::gemini(model)).await,
        (None, _) => {
            println!("The model is scripted: it adds the first two numbers in a line, such as \"19 + 23\".");
            let server = script::serve().await;
            chat(Client::chat_completions("scripted").base_url(server.uri())).await
        }
    }
}

/// Fails if the last message got no answer.
async fn chat(client: Client) -> Result<()> {
    let agent = Agent::new(RetryLayer::new().layer(client), Tools::new().tool(add::tool()));
    let (mut lines, mut conversation, mut last) = (BufReader::new(stdin()).lines(), Conversation::new(), Ok(()));
    loop {
        print!("> ");
        stdout().flush()?;
        let Some(line) = lines.next_line().await? else { return last };
        let mut run = agent.run(line).continuing(conversation).stream();
        while let Some(event) = run.next().await {
            show(event)?;
        }
        // A failed run's transcript is kept too, as it says which calls ran.
        (conversation, last) = match run.finish().await {
            Ok(answer) => (answer.into_conversation(), Ok(())),
            Err(error) => (error.conversation().clone(), Err(error.into())),
        };
    }
}

fn show(event: Event) -> Result<()> {
    let text = match event {
        Event::Text(text) => text,
        Event::TextDiscarded(_) => " [discarded]\n".into(),
        Event::CallRequested { name, arguments, .. } => format!("\n  call     {name} {arguments}\n"),
        Event::CallRepaired { repairs, .. } => format!("  repaired {} mistake(s)\n", repairs.len()),
        Event::CallRefused { error, .. } => format!("  refused  {error}\n"),
        Event::CallFinished { envelope, .. } => format!("  result   {}\n", serde_json::to_string(&envelope)?),
        Event::Retrying { cause, wait, .. } => format!("  retrying in {wait:.1?} after {cause}\n"),
        Event::Done { error: Some(error), .. } => format!("\n  failed   {error}\n"),
        Event::Done { .. } => "\n".into(),
        _ => return Ok(()),
    };
    // A model's text must not steer the terminal.
    print!("{}", text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), ""));
    Ok(stdout().flush()?)
}
