//! What the tests of several areas share.

pub(crate) mod deployment;
pub(crate) mod layer;
pub(crate) mod memory;
pub(crate) mod s3;
pub(crate) mod story;
