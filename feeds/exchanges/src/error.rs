use std::time::Duration;

use ledgerproof_services::{StoreError, Transient};

use crate::{Pair, Unreadable, Venue};

#[derive(Debug, thiserror::Error)]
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
    /// No later trade ends this stretch, so it is no listed gap yet.
    #[error(
        "{venue} {pair}: it has no trade in the time that it keeps, so any since {since} are unknown"
    )]
    OutOfReach { venue: Venue, pair: Pair, since: jiff::Timestamp },
    #[error("ecb: it has given no rates from {first} to {last}")]
    MissingRates { first: jiff::civil::Date, last: jiff::civil::Date },
    /// A setting or a file is of no use.
    #[error("{0}")]
    Unusable(String),
    #[error(transparent)]
    File(#[from] std::io::Error),
}

impl Transient for Error {
    /// A store that refuses may be full, or failing over.
    fn is_transient(&self) -> bool {
        match self {
            Self::Store(error) => !matches!(error, StoreError::Unusable { .. }),
            Self::Unavailable { .. }
            | Self::Limited { .. }
            | Self::Unreadable { .. }
            | Self::OutOfReach { .. } => true,
            Self::Refused { .. }
            | Self::MissingRates { .. }
            | Self::Unusable(_)
            | Self::File(_) => false,
        }
    }
}

impl Error {
    /// A refusal of what the venue has accepted before is an outage, as during maintenance.
    pub(crate) fn into_outage_if(self, was_accepted: bool) -> Self {
        match self {
            Self::Refused { venue, why } if was_accepted => Self::Unavailable { venue, why },
            other => other,
        }
    }
}
