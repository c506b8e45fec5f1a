#![allow(clippy::unwrap_used, clippy::panic, reason = "test helpers")]

mod http;
mod retry;
