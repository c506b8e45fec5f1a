//! What every request passes through: the bearer token, and the headers that stop a browser from
//! running a reply as markup.

use anyhow::Result;
use axum::{
    extract::{Request, State},
    http::{HeaderValue, Method, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use ledgerproof_core::Hash;

use super::{page, problem::Problem, rpc};

use crate::exit::ensure_usage;

/// An orchestrator's probes carry no token.
const PROBES: [&str; 2] = ["/healthz", "/readyz"];

/// The page runs only its own files, and cannot turn a string into markup.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'";

/// A token's hash. The time that comparing hashes takes says nothing of the token.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Token(Hash);

impl Token {
    pub(crate) fn new(secret: &str) -> Result<Self> {
        let secret = secret.trim();
        ensure_usage!(
            !secret.is_empty() && secret.bytes().all(|byte| byte.is_ascii_graphic()),
            "the token must be one or more printable ASCII characters, with no spaces"
        );
        Ok(Self(Hash::of([secret])))
    }

    fn of(request: &Request) -> Option<Self> {
        let credentials = request.headers().get(header::AUTHORIZATION)?.to_str().ok()?;
        let (scheme, secret) = credentials.split_once(' ')?;
        if scheme.eq_ignore_ascii_case("bearer") { Self::new(secret).ok() } else { None }
    }
}

pub(super) async fn guard(
    State(token): State<Option<Token>>,
    request: Request,
    next: Next,
) -> Response {
    let path = request.uri().path();
    let is_rpc = path == rpc::PATH;
    // A browser's preflight carries no token.
    let is_preflight = is_rpc && request.method() == Method::OPTIONS;
    let is_open = token.is_none() || page::has(path) || PROBES.contains(&path) || is_preflight;
    // Otherwise any page that the operator opens could read the stores and spend the upstream's quota.
    let is_from_stranger =
        is_rpc && token.is_none() && request.headers().contains_key(header::ORIGIN);
    let mut response = if is_from_stranger {
        let why = "a web page may call /rpc only if the server has a --token";
        Problem::new(StatusCode::FORBIDDEN, why).into_response()
    } else if is_open || Token::of(&request) == token {
        next.run(request).await
    } else {
        let problem = Problem::new(StatusCode::UNAUTHORIZED, "send `Authorization: Bearer TOKEN`");
        ([(header::WWW_AUTHENTICATE, "Bearer")], problem).into_response()
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    if is_rpc {
        let any_origin = HeaderValue::from_static("*");
        response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, any_origin);
    }
    response
}
