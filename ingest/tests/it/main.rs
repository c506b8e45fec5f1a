//! The stores and the pipeline, tested through their public interface.

#![allow(clippy::unwrap_used, clippy::panic, reason = "test helpers")]

mod archive;
mod bucket;
mod rollups;
mod simulation;
mod stores;
mod support;
mod workers;
