//! HyperCore node output, checked against a Protobuf contract and kept in Iceberg.
//!
//! [`Normaliser`] is the pure half: lines in, Arrow batches out. [`NodeFiles`] and [`Warehouse`]
//! are the half that does I/O.

#![allow(unexpected_cfgs, reason = "typetag's macro names systems that rustc does not know")]

mod contract;
mod decode;
mod error;
mod files;
mod gates;
mod ingest;
mod normalise;
mod warehouse;

pub use self::{
    contract::{Stream, Table},
    error::Error,
    files::{DEFAULT_MAX_LINE_BYTES, NodeFiles},
    ingest::{IngestOptions, Ingested},
    normalise::{Mode, Normaliser, Rows},
    warehouse::{Warehouse, WarehouseOptions},
};
