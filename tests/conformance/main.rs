//! Serves the tools that the official MCP conformance suite calls, on a free port, and prints its URL.

use tokio::net::TcpListener;
use tower_toolcall::{CallContext, Error, Progress, Tools, tool};
use tower_toolcall_mcp::{Content, Server};

/// The suite looks at the media type, and does not decode the bytes.
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n";

/// Gives text.
#[tool(read_only)]
async fn test_simple_text() -> String {
    "Some text.".into()
}

/// Gives an image.
#[tool(read_only)]
async fn test_image_content() -> Content {
    Content::new().image(PNG, "image/png")
}

/// Gives a sound.
#[tool(read_only)]
async fn test_audio_content() -> Content {
    Content::new().audio(b"RIFF\x04\0\0\0WAVE", "audio/wav")
}

/// Gives a document.
#[tool(read_only)]
async fn test_embedded_resource() -> Content {
    Content::new().text_resource("test://document", "A document.", "text/plain")
}

/// Gives text, an image and a document.
#[tool(read_only)]
async fn test_multiple_content_types() -> Content {
    Content::new().text("Two more follow.").image(PNG, "image/png").text_resource(
        "test://data",
        "{}",
        "application/json",
    )
}

/// Fails.
#[tool(read_only)]
async fn test_error_handling() -> Result<String, Error> {
    Err(Error::rejected("This always fails."))
}

/// Reports progress three times.
#[tool(read_only)]
async fn test_tool_with_progress(context: CallContext) -> String {
    for done in [0, 50, 100] {
        context.report_progress(Progress::new(done).of(100)).await;
    }
    "Done.".into()
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let tools = Tools::from_iter([
        test_simple_text::tool(),
        test_image_content::tool(),
        test_audio_content::tool(),
        test_embedded_resource::tool(),
        test_multiple_content_types::tool(),
        test_error_handling::tool(),
        test_tool_with_progress::tool(),
    ]);
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}/mcp", listener.local_addr()?);
    axum::serve(listener, axum::Router::new().nest_service("/mcp", Server::new(tools).into_http())).await
}
