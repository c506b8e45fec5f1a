//! Mirrors a Hasura or Envio GraphQL API into ClickHouse.
//!
//! Such a source changes and deletes rows in place, counts nothing, and caps its pages without
//! saying so. The mirror rests on four rules:
//!
//! 1. Only an empty page ends a walk, and only the source orders ids.
//! 2. A watermark is read before its walk, and saved after the walk's rows.
//! 3. The raw log is written first and is the truth. The typed tables are replayed from it.
//! 4. A row is deleted only after a finished walk, once the source has denied its very id.
//!
//! `model` is pure. `io` talks to the source and to ClickHouse.

mod error;
mod io;
mod model;

pub use self::{
    error::Error,
    io::{Depth, Mirror, http::MirrorCredentials, init},
    model::{
        catalogue::LeftOut,
        config::MirrorConfig,
        outcome::{Counts, EntityCounts, MassDeletion, MirrorOutcome, WriteMode},
        query::Blocks,
        status::{EntityHealth, EntityStatus, MirrorStatus, SourceHealth},
    },
};
