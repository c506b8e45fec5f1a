//! JSON-RPC's error object.

use std::fmt::Display;

use ledgerproof_ingest::Error;
use ledgerproof_services::StoreError;
use serde::Serialize;

use crate::api::problem::Problem;

pub(super) type Result<T> = std::result::Result<T, RpcError>;

#[derive(Clone, Debug, Serialize)]
pub(super) struct RpcError {
    code: i32,
    message: String,
    /// Text, since the Python SDK takes nothing else here.
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<String>,
}

impl RpcError {
    pub(super) fn not_json(why: impl Display) -> Self {
        Self::new(-32_700, format!("the request is not JSON: {why}"))
    }

    /// Stellar RPC gives this code to a ledger that is out of range, too.
    pub(super) fn invalid_request(why: impl Display) -> Self {
        Self::new(-32_600, why)
    }

    pub(super) fn method_not_found(why: impl Display) -> Self {
        Self::new(-32_601, why)
    }

    pub(super) fn invalid_params(why: impl Display) -> Self {
        Self::new(-32_602, why)
    }

    pub(super) fn internal(why: impl Display) -> Self {
        Self::new(-32_603, why)
    }

    pub(super) fn with_data(self, data: String) -> Self {
        Self { data: Some(data), ..self }
    }

    fn new(code: i32, message: impl Display) -> Self {
        Self { code, message: message.to_string(), data: None }
    }
}

/// A [`Problem`] has logged its cause, and holds only what a client may see.
impl From<Problem> for RpcError {
    fn from(problem: Problem) -> Self {
        Self::internal(problem.detail())
    }
}

impl From<Error> for RpcError {
    fn from(error: Error) -> Self {
        Problem::from(error).into()
    }
}

impl From<StoreError> for RpcError {
    fn from(error: StoreError) -> Self {
        Problem::from(error).into()
    }
}
