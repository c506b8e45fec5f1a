//! Runs ClickHouse, Postgres and MinIO for first runs and for tests.
//!
//! A [`Stack`] is a user's own servers, as local programs. [`testing`] hands tests their stores.

mod error;
mod files;
mod process;
mod programs;
mod server;
mod service;
mod stack;
pub mod testing;

pub use error::StackError;
pub use programs::installed_postgres_program;
pub use service::{Endpoints, S3Endpoint, Service};
pub use stack::Stack;
