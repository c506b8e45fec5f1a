//! The page. Its files hold no data: the browser asks `/v1` for that, with the token.

use axum::{Router, http::header, routing::get};

macro_rules! script {
    ($name:literal) => {
        (concat!("/page/", $name), "text/javascript; charset=utf-8", include_str!($name))
    };
}

/// Each file's path, media type and content.
const FILES: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
    ("/page/style.css", "text/css; charset=utf-8", include_str!("style.css")),
    ("/page/icon.svg", "image/svg+xml", include_str!("icon.svg")),
    script!("account.js"),
    script!("asset.js"),
    script!("assets.js"),
    script!("basis.js"),
    script!("candles.js"),
    script!("chart.js"),
    script!("common.js"),
    script!("events.js"),
    script!("exchanges.js"),
    script!("ledger.js"),
    script!("main.js"),
    script!("markets.js"),
    script!("parts.js"),
    script!("ranges.js"),
    script!("search.js"),
    script!("standing.js"),
    script!("trades.js"),
    script!("transaction.js"),
];

pub(super) fn has(path: &str) -> bool {
    FILES.iter().any(|(own, ..)| *own == path)
}

pub(super) fn router() -> Router {
    FILES.iter().fold(Router::new(), |router, &(path, media_type, content)| {
        router.route(path, get(([(header::CONTENT_TYPE, media_type)], content)))
    })
}
