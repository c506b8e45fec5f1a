//! The I/O half, and the commands.

mod backfill;
mod check;
mod follow;
pub(crate) mod http;
mod mend;
mod ownership;
mod reconcile;
mod session;
mod source;
mod status;
mod store;
mod sync;
mod walk;
mod writer;

use std::sync::{Mutex, MutexGuard, PoisonError};

use ledgerproof_services::ClickHouse;

pub use self::check::Depth;
use self::{
    http::{Http, MirrorCredentials},
    source::Upstream,
    store::MirrorDatabase,
};
use crate::{
    Error, MirrorConfig,
    model::{
        config::{MirrorSettings, endpoint},
        suggest::Suggestion,
    },
};

/// One source, and the database that mirrors it.
///
/// Every command that asks the source does so before it touches ClickHouse. A command's future may
/// be dropped at any point: the next writer waits out its lease, and finishes what it began.
pub struct Mirror {
    config: MirrorConfig,
    http: Http,
    server: ClickHouse,
}

impl Mirror {
    /// Uses the lake's server, but the database that the file names.
    pub fn new(
        config: MirrorConfig,
        credentials: MirrorCredentials,
        server: ClickHouse,
    ) -> Result<Self, Error> {
        let http = Http::new(&config.url, credentials, &config.settings)?;
        Ok(Self { config, http, server })
    }

    async fn source(&self) -> Result<Upstream<'_>, Error> {
        Upstream::open(&self.http, &self.config.settings).await
    }

    async fn store(&self) -> Result<MirrorDatabase, Error> {
        MirrorDatabase::connect(&self.server, &self.config.settings.database).await
    }
}

/// Asks a source what it serves, and returns the text of a mirror file for all of it.
pub async fn init(
    url: &str,
    chain_id: Option<u32>,
    credentials: MirrorCredentials,
) -> Result<String, Error> {
    let url = endpoint(url).map_err(Error::Usage)?;
    let http = Http::new(&url, credentials, &MirrorSettings::default())?;
    let catalogue = source::introspect(&http).await?;
    for (name, why) in &catalogue.unusable {
        tracing::warn!("{name} is not mirrored: {why}");
    }
    if catalogue.entities.is_empty() {
        let first = catalogue.unusable.first_key_value();
        let why = first.map(|(name, why)| format!("no list of rows is usable. Of {name}: {why}"));
        return Err(Error::Protocol(why.unwrap_or_else(|| "it serves no list of rows".to_owned())));
    }
    let heads = source::heads(&http, catalogue.head_root).await?;
    let chain_id = match (chain_id, heads.as_slice()) {
        (Some(chain), heads) => Some(source::head_of(chain, heads)?.chain),
        (None, []) => None,
        (None, [only]) => Some(only.chain),
        (None, several) => {
            let chains = source::chains(several);
            return Err(Error::Usage(format!("the source indexes {chains}: give --chain-id")));
        }
    };
    let has_one_chain = heads.len() == 1;
    Ok(Suggestion { url: &url, catalogue: &catalogue, chain_id, has_one_chain }.to_string())
}

/// No lock here is held across anything that can fail halfway.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
