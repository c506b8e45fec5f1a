//! Moves Stellar ledgers from a bucket to ClickHouse and Postgres.
//!
//! Each of the three stores stands behind a narrow trait. The protocols that keep their data whole
//! are written once above those traits, in [`lake`] and [`served`], and the [`Pipeline`] drives them.

pub mod accounts;
mod anchor;
pub mod archive;
pub mod bucket;
mod clickhouse;
mod error;
pub mod lake;
mod pipeline;
mod postgres;
mod prove;
pub mod reader;
pub mod served;
pub mod state;
mod stores;
mod workers;

pub use self::{
    anchor::Anchor,
    clickhouse::{ClickHouseLake, cluster_schema},
    error::Error,
    pipeline::{
        Anchors, BucketHealth, Digest, Estimate, FillReport, Floors, Follow, Hazard, Ingest,
        LedgersByStore, Pipeline, PipelineOptions, Progress, ProgressSnapshot, Pruner, Rebuild,
        RebuildPlan, Requests, Retention, SourceCache, SourcePlan, TableDigest, TableHasher,
        WindowHasher,
    },
    postgres::PostgresServed,
    prove::{ProveError, prove},
    stores::Stores,
    workers::Workers,
};
