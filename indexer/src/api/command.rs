//! Routes answered in the process itself, for the commands that print them.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use axum::http::HeaderMap;
use tokio_util::sync::CancellationToken;

use super::{
    Api, Markets, OnePrice, Settings,
    params::{Param, Params},
    problem::{self, Problem},
    route::Call,
    routes::{markets, price},
};
use crate::context::Context;

/// A person can wait longer than a client would.
const TIMEOUT: Duration = Duration::from_mins(5);

type Given = [(&'static str, Option<String>)];

impl Api {
    pub(crate) async fn for_command(context: &Context) -> Result<Arc<Self>> {
        let settings = Settings {
            token: None,
            max_page_rows: u32::MAX,
            timeout: TIMEOUT,
            rpc_upstream: None,
            prices: context.config.prices.clone(),
            tokens: context.config.tokens.clone(),
        };
        Self::open(context.unchecked_stores().await?, None, settings, CancellationToken::new())
            .await
    }

    pub(crate) async fn price(self: Arc<Self>, given: &Given) -> Result<OnePrice> {
        let answer = async { price::price(self.call(&price::params(), given).await?).await };
        answer.await.map_err(Problem::into_failure)
    }

    pub(crate) async fn markets(self: Arc<Self>, given: &Given) -> Result<Markets> {
        let answer = async { markets::markets(self.call(&markets::params(), given).await?).await };
        answer.await.map_err(Problem::into_failure)
    }

    async fn call(self: Arc<Self>, declared: &[Param], given: &Given) -> problem::Result<Call> {
        let given =
            given.iter().filter_map(|(name, text)| Some(((*name).to_owned(), text.clone()?)));
        let snapshot = self.snapshot().await?;
        let params = Params::check(declared, given.collect(), &snapshot, &self.settings)?;
        Ok(Call { api: self, snapshot, params, headers: HeaderMap::new() })
    }
}
