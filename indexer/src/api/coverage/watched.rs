//! Whether what a request names is watched. If it is not, it has no rows whatever happened.

use ledgerproof_core::{
    ContractId, Party,
    project::{SourceSettings, Watch},
    served::ServedTable,
    sources,
};

use super::{Basis, Question};
use crate::api::{
    params::Params,
    problem::{Problem, Result},
    route::Call,
    snapshot::Source,
};

const ADDRESS_FILTERS: [&str; 3] = ["to_address", "from_address", "account"];

/// Whether a source has rows for all that is asked about. A stream is of what is watched, unless it
/// looks for a memo.
pub(super) fn is_watched(call: &Call, question: &Question, name: &str, source: &Source) -> bool {
    let settings = &source.settings;
    let otherwise = if question.sources.is_some() && call.params.text("memo").is_none() {
        !settings.watches_nothing()
    } else {
        settings.watch == Watch::All
    };
    !sources::watches_assets(name)
        || emitter(call, name).map_or(otherwise, |asset| settings.watch.covers(&asset))
        || first_unwatched(&call.params, settings).any(|(_, address)| address.is_none())
}

/// The one contract whose events a source is asked about, if there is one.
pub(super) fn emitter(call: &Call, source: &str) -> Option<ContractId> {
    let asset = if sources::watches_assets(source) { call.params.text("asset") } else { None };
    asset.or(call.params.text("contract"))?.parse().ok()
}

/// Each filter by address that the request has, with the first of its addresses that is not watched.
fn first_unwatched<'a>(
    params: &'a Params,
    settings: &'a SourceSettings,
) -> impl Iterator<Item = (&'static str, Option<Party>)> + 'a {
    ADDRESS_FILTERS.into_iter().filter_map(|name| {
        let mut parties = params.text(name)?.split(',').filter_map(|it| it.parse::<Party>().ok());
        Some((name, parties.find(|party| !settings.accounts.contains(&party.address))))
    })
}

impl Basis {
    /// Refuses to look for the movements of an address or an asset that has none kept. A gap would
    /// say the same, but a client that overlooked it would conclude that no one had paid.
    pub(in crate::api) fn require_watched(self, call: &Call) -> Result<()> {
        let table = ServedTable::Movements;
        let source = call.snapshot.sources.get(table.name());
        let Some(Source { settings, .. }) = source.filter(|_| self.tables == [table]) else {
            return Ok(());
        };
        let asset = emitter(call, table.name());
        let unwatched: Vec<_> = first_unwatched(&call.params, settings).collect();
        if asset.map_or(settings.watch == Watch::All, |asset| settings.watch.covers(&asset))
            || unwatched.iter().any(|(_, address)| address.is_none())
        {
            return Ok(());
        }
        if let Some((name, Some(party))) = unwatched.first() {
            let why = format!(
                "{party} is not watched, so its movements are not kept: add it with `ingest \
                 --watch-account`, or give a watched `asset`"
            );
            return Err(Problem::parameter(name, why));
        }
        if asset.is_some() {
            let why = "it is not watched, so its movements are not kept: add it with `ingest \
                       --watch`, or give watched accounts";
            return Err(Problem::parameter("asset", why));
        }
        Ok(())
    }
}
