//! What the indexer and the feeds share: clients for outside services, and one way to retry them.

mod address;
mod clickhouse;
mod error;
mod first_contact;
pub mod http;
mod lock;
mod postgres;
mod retry;
pub mod s3;
pub mod schema;
pub mod statement;
pub mod text;

pub(crate) use self::address::StoreUrl;
pub use self::{
    address::{DEFAULT_DATABASE, is_loopback},
    clickhouse::{ClickHouse, Connection, TransferError},
    error::{Store, StoreError, describe},
    lock::locked,
    postgres::{Postgres, TLS_ADVICE, connect_options, read_record, select_list},
    retry::{Failure, Retrier, Retry, Transient},
};
