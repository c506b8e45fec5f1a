//! The pure half: no I/O, clock or randomness.

pub(crate) mod catalogue;
pub(crate) mod cell;
pub(crate) mod checksums;
pub(crate) mod config;
pub(crate) mod entity;
pub(crate) mod field;
pub(crate) mod findings;
pub(crate) mod introspection;
pub(crate) mod key;
pub(crate) mod names;
pub(crate) mod observation;
pub(crate) mod outcome;
pub(crate) mod owner;
pub(crate) mod query;
pub(crate) mod raw;
pub(crate) mod reply;
pub(crate) mod state;
pub(crate) mod status;
pub(crate) mod suggest;
