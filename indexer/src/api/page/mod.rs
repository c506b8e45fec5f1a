//! The status page. Its files hold no data: the browser asks `/v1` for that, with the token.

use axum::{Router, http::header, routing::get};

const SCRIPT: &str = "text/javascript; charset=utf-8";

/// Each file's path, media type and content.
const FILES: [(&str, &str, &str); 9] = [
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
    ("/page/style.css", "text/css; charset=utf-8", include_str!("style.css")),
    ("/page/icon.svg", "image/svg+xml", include_str!("icon.svg")),
    ("/page/main.js", SCRIPT, include_str!("main.js")),
    ("/page/common.js", SCRIPT, include_str!("common.js")),
    ("/page/standing.js", SCRIPT, include_str!("standing.js")),
    ("/page/markets.js", SCRIPT, include_str!("markets.js")),
    ("/page/exchanges.js", SCRIPT, include_str!("exchanges.js")),
    ("/page/chart.js", SCRIPT, include_str!("chart.js")),
];

pub(super) fn has(path: &str) -> bool {
    FILES.iter().any(|(own, ..)| *own == path)
}

pub(super) fn router() -> Router {
    FILES.into_iter().fold(Router::new(), |router, (path, media_type, content)| {
        router.route(path, get(([(header::CONTENT_TYPE, media_type)], content)))
    })
}
