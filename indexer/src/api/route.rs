//! A route: its description, its parameters and its handler, in one value.

use std::sync::Arc;

use axum::{
    Router,
    extract::{FromRequestParts, Query, RawPathParams, Request},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::get,
};
use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use schemars::{JsonSchema, Schema, SchemaGenerator};

use super::{
    Api,
    params::{Param, Params},
    problem::{Problem, Result},
    snapshot::Snapshot,
};

/// A request whose parameters have passed their checks.
pub(super) struct Call {
    pub(super) api: Arc<Api>,
    /// Read before any row is, so it never vouches for rows that were not yet there.
    pub(super) snapshot: Arc<Snapshot>,
    pub(super) params: Params,
    pub(super) headers: HeaderMap,
}

impl Call {
    /// The same request against the present snapshot, for one that lasts.
    pub(super) async fn renewed(&self) -> Result<Self> {
        let params = self.params.clone();
        let headers = self.headers.clone();
        Ok(Self { api: self.api.clone(), snapshot: self.api.snapshot().await?, params, headers })
    }
}

type Handler = dyn Fn(Call) -> BoxFuture<'static, Result<Response>> + Send + Sync;
type Describe = dyn Fn(&mut SchemaGenerator) -> Schema + Send + Sync;

pub(super) struct Route {
    pub(super) path: &'static str,
    /// Its name in the OpenAPI document, and so in generated clients.
    pub(super) id: String,
    pub(super) summary: &'static str,
    /// Those that the path names, and those of the query.
    pub(super) params: Vec<Param>,
    pub(super) media_type: &'static str,
    pub(super) reply: Box<Describe>,
    handler: Box<Handler>,
}

impl Route {
    /// A route whose reply is described by its handler's type.
    pub(super) fn new<T: JsonSchema + 'static, F>(
        path: &'static str,
        summary: &'static str,
        params: Vec<Param>,
        handler: fn(Call) -> F,
    ) -> Self
    where
        axum::Json<T>: IntoResponse,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let handler = move |call| handler(call).map_ok(axum::Json);
        Self::described(path, summary, params, SchemaGenerator::subschema_for::<T>, handler)
    }

    pub(super) fn described<F: Future<Output = Result<impl IntoResponse>> + Send + 'static>(
        path: &'static str,
        summary: &'static str,
        params: Vec<Param>,
        reply: impl Fn(&mut SchemaGenerator) -> Schema + Send + Sync + 'static,
        handler: impl Fn(Call) -> F + Send + Sync + 'static,
    ) -> Self {
        let handler = move |call| {
            let reply = handler(call);
            async { reply.await.map(IntoResponse::into_response) }.boxed()
        };
        let reply = Box::new(reply);
        let handler = Box::new(handler);
        let words = path.split('/').skip(2).filter(|word| !word.starts_with('{'));
        let id = words.collect::<Vec<_>>().join("_");
        Self { path, id, summary, params, media_type: "application/json", reply, handler }
    }

    /// For a route whose path has the same words as another's.
    pub(super) fn with_id(self, id: &str) -> Self {
        Self { id: id.to_owned(), ..self }
    }

    pub(super) fn sending(self, media_type: &'static str) -> Self {
        Self { media_type, ..self }
    }

    pub(super) fn mount(self, router: Router, api: &Arc<Api>) -> Router {
        let path = self.path;
        let route = Arc::new(self);
        let api = api.clone();
        let handler = async move |request: Request| {
            let answer = tokio::time::timeout(api.settings.timeout, route.answer(api, request));
            answer.await.unwrap_or_else(|_| Err(Problem::timed_out()))
        };
        router.route(path, get(handler))
    }

    async fn answer(&self, api: Arc<Api>, request: Request) -> Result<Response> {
        let (mut head, _body) = request.into_parts();
        let malformed = |why: String| Problem::new(StatusCode::BAD_REQUEST, why);
        let Query(mut given) = Query::<Vec<(String, String)>>::try_from_uri(&head.uri)
            .map_err(|why| malformed(why.body_text()))?;
        let in_path = RawPathParams::from_request_parts(&mut head, &()).await;
        let in_path = in_path.map_err(|why| malformed(why.body_text()))?;
        given.extend(in_path.iter().map(|(name, text)| (name.to_owned(), text.to_owned())));

        let snapshot = api.snapshot().await?;
        let params = Params::check(&self.params, given, &snapshot, &api.settings)?;
        (self.handler)(Call { api, snapshot, params, headers: head.headers }).await
    }
}
