//! The three stores in memory. `stores::contract` holds them to the behaviour of the real ones.

mod bucket;
mod index;
mod lake;
mod served;
mod tables;

use std::sync::Arc;

pub(crate) use self::{
    bucket::{MemoryBucket, StoredObject, objects},
    lake::MemoryLake,
    served::MemoryServed,
    tables::{Rows, Tables},
};
use super::layer::Connections;

/// Empty stores.
pub(crate) fn connect(has_lake: bool) -> Connections {
    let lake = has_lake.then(|| Arc::new(MemoryLake::default()) as _);
    Connections { lake, served: Arc::new(MemoryServed::default()) }
}
