use std::time::Duration;

use ledgerproof_ingest::StoreError;

use crate::{Unreadable, Venue};

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Store(#[from] StoreError),
    /// Asking again would not help.
    #[error("{venue} refused: {why}")]
    Refused { venue: Venue, why: String },
    #[error("{venue} is unavailable: {why}")]
    Unavailable { venue: Venue, why: String },
    #[error("{venue} asks for a pause of {wait:?}")]
    Limited { venue: Venue, wait: Duration },
    #[error("{venue} sent what cannot be read")]
    Unreadable {
        venue: Venue,
        #[source]
        cause: Unreadable,
    },
    /// A setting or a file is of no use.
    #[error("{0}")]
    Unusable(String),
    #[error(transparent)]
    File(#[from] std::io::Error),
}

impl Error {
    /// Whether it may go away by itself. A store that refuses may be full, or failing over.
    pub(crate) fn is_passing(&self) -> bool {
        match self {
            Self::Store(error) => !matches!(error, StoreError::Unusable { .. }),
            Self::Unavailable { .. } | Self::Limited { .. } | Self::Unreadable { .. } => true,
            Self::Refused { .. } | Self::Unusable(_) | Self::File(_) => false,
        }
    }
}
