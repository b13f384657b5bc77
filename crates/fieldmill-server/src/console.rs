//! The console's files, built into the binary.

use axum::Router;
use axum::http::header;
use axum::routing::get;

const FILES: [(&str, &str, &str); 3] = [
    ("/", "text/html; charset=utf-8", include_str!("../console/index.html")),
    ("/console.css", "text/css; charset=utf-8", include_str!("../console/console.css")),
    ("/console.js", "text/javascript; charset=utf-8", include_str!("../console/console.js")),
];

pub fn router() -> Router {
    FILES.into_iter().fold(Router::new(), |router, (path, media_type, text)| {
        router.route(path, get(async move || ([(header::CONTENT_TYPE, media_type)], text)))
    })
}
