//! Serves the files of this folder, which are compiled into the program.

use axum::{Router, http::header, routing::get};

use crate::App;

const FILES: [(&str, &str, &str); 7] = [
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
    ("/style.css", "text/css", include_str!("style.css")),
    ("/main.js", "text/javascript", include_str!("main.js")),
    ("/api.js", "text/javascript", include_str!("api.js")),
    ("/chat.js", "text/javascript", include_str!("chat.js")),
    ("/inbox.js", "text/javascript", include_str!("inbox.js")),
    ("/view.js", "text/javascript", include_str!("view.js")),
];

/// Only these scripts run, no image is fetched from elsewhere, and no other page can frame this one.
const POLICY: &str = "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub fn routes() -> Router<App> {
    FILES.into_iter().fold(Router::new(), |routes, (path, media_type, text)| {
        routes.route(path, get(([(header::CONTENT_TYPE, media_type), (header::CONTENT_SECURITY_POLICY, POLICY)], text)))
    })
}
