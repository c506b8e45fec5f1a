use std::fmt;

use crate::Transient;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// One of the two stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Store {
    Lake,
    Served,
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Lake => "the lake (ClickHouse)",
            Self::Served => "the served tier (Postgres)",
        })
    }
}

/// Why a store did not do as asked. A write that reports failure may still have landed.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{store} at {address} is unreachable")]
    Unreachable {
        store: Store,
        /// Host and port, never credentials.
        address: String,
        #[source]
        cause: Cause,
    },
    /// The store, or a proxy before it, cannot take the request now.
    #[error("{store} is busy")]
    Busy {
        store: Store,
        #[source]
        cause: Cause,
    },
    /// The store rejected the request, and would do so again.
    #[error("{store} refused")]
    Refused {
        store: Store,
        #[source]
        cause: Cause,
    },
    #[error("{store} cannot be used: {why}")]
    Unusable { store: Store, why: String },
    /// The store holds something that nothing here would have written.
    #[error("{store} is damaged: {why}")]
    Damaged { store: Store, why: String },
}

impl StoreError {
    pub fn unreachable(store: Store, address: &str, cause: impl Into<Cause>) -> Self {
        Self::Unreachable { store, address: address.to_owned(), cause: cause.into() }
    }

    pub fn busy(store: Store, cause: impl Into<Cause>) -> Self {
        Self::Busy { store, cause: cause.into() }
    }

    pub fn refused(store: Store, cause: impl Into<Cause>) -> Self {
        Self::Refused { store, cause: cause.into() }
    }
}

/// Each client's `error.rs` says which of its server's errors are `Busy`.
impl Transient for StoreError {
    fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Busy { .. })
    }
}

/// An error and its causes on one line.
pub fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        // Some errors already quote their cause.
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
