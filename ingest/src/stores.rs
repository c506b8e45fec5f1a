use std::sync::Arc;

use ledgerproof_services::{Postgres, StoreError};

use crate::{
    ClickHouseLake, Pipeline, PipelineOptions, PostgresServed, lake::Lake, served::Served,
};

/// The one builder from settings to pipeline. Nothing connects until it is used.
#[derive(Clone)]
pub struct Stores {
    clickhouse: Option<ClickHouseLake>,
    postgres: Postgres,
    pipeline: Pipeline,
}

impl Stores {
    /// Without `lake_url` there is no lake, and the bucket is read in its place.
    pub fn new(
        lake_url: Option<&str>,
        served_url: &str,
        options: PipelineOptions,
    ) -> Result<Self, StoreError> {
        let clickhouse =
            lake_url.map(|url| ClickHouseLake::new(url, options.workers.clone())).transpose()?;
        let postgres = Postgres::new(served_url)?;
        let lake = clickhouse.clone().map(|store| Lake::new(Arc::new(store)));
        let pipeline = Pipeline::new(
            lake,
            Served::new(Arc::new(PostgresServed::new(postgres.clone()))),
            options,
        );
        Ok(Self { clickhouse, postgres, pipeline })
    }

    /// Brings both schemas up to date, and so shows that both stores can be reached.
    pub async fn migrate(&self) -> Result<(), StoreError> {
        let lake = async {
            match &self.clickhouse {
                Some(clickhouse) => clickhouse.migrate().await,
                None => Ok(()),
            }
        };
        futures::try_join!(lake, self.postgres.migrate()).map(drop)
    }

    pub fn pipeline(&self) -> &Pipeline {
        &self.pipeline
    }

    pub fn clickhouse(&self) -> Option<&ClickHouseLake> {
        self.clickhouse.as_ref()
    }

    pub fn postgres(&self) -> &Postgres {
        &self.postgres
    }
}
