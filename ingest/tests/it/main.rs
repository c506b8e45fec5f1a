//! The stores and the pipeline, tested through their public interface.

#![allow(clippy::unwrap_used, clippy::panic, reason = "test helpers")]

mod bucket;
mod simulation;
mod rollups;
mod stores;
mod support;
