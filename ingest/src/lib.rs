//! Moves Stellar ledgers from a bucket to ClickHouse and Postgres.

pub mod bucket;
