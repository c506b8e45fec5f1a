//! The local stack, through its public interface and against the real servers.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test's helpers fail by panicking")]

mod lake;
mod stack;
mod support;
mod test_stacks;
