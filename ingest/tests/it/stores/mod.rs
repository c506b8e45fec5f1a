//! The pipeline on ClickHouse and Postgres.

mod by_index;
mod commits;
mod contract;
mod follow;
mod idle;
mod incidents;
mod index;
mod lake;
mod long_history;
mod outages;
mod reader;
mod replies;
mod retention;
mod schemas;
mod settings;
mod staleness;
mod values;
