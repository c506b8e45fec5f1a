//! Running a user's own SQL.

use std::ops::ControlFlow;

use ledgerproof_core::table::Json;

/// Takes a statement's result as it arrives. Hashes come as hex, other bytes as base64, times as
/// RFC 3339, and numbers that JSON cannot hold exactly as strings.
pub trait ResultSink: Send {
    /// Called once and first, unless the statement returns no result.
    fn columns(&mut self, names: Vec<String>);

    fn row(&mut self, values: Vec<Json>) -> ControlFlow<()>;
}

/// Keeps the rows.
impl ResultSink for Vec<Vec<Json>> {
    fn columns(&mut self, _names: Vec<String>) {}

    fn row(&mut self, values: Vec<Json>) -> ControlFlow<()> {
        self.push(values);
        ControlFlow::Continue(())
    }
}

/// An integer of up to 64 bits as a number, and anything else as a string.
pub fn integer(text: &str) -> Json {
    let signed = text.parse::<i64>().map(Json::from);
    signed.or_else(|_| text.parse::<u64>().map(Json::from)).unwrap_or_else(|_| text.into())
}
