//! What the indexer and the feeds share: clients for outside services, and one way to retry them.

mod address;
mod error;
pub mod http;
mod retry;
pub mod s3;
pub mod text;

pub use self::{
    address::{StoreUrl, is_loopback, unsupported_option},
    error::{Store, StoreError, describe},
    retry::{Retry, Transient},
};
