//! The code that contracts had at the starting state's checkpoint.

use ledgerproof_core::{ContractId, Limits};
use ledgerproof_ingest::served::Served;

use super::{Sighting, Timelines};
use crate::error::Result;

/// It tells the code in the run of ledgers that holds the checkpoint, or that follows it.
pub(crate) async fn add_loaded(
    timelines: &mut Timelines,
    served: &Served,
    contracts: &[ContractId],
    limits: &Limits,
) -> Result<()> {
    let Some(store) = served.store().starting_state() else { return Ok(()) };
    for (ledger, contract, entry) in store.instances(contracts).await? {
        let places = [Some((ledger, u32::MAX)), ledger.next().map(|next| (next, 0))];
        for at in places.into_iter().flatten() {
            if let Some(sighting) = Sighting::of_instance(contract, at, &entry, limits) {
                timelines.add(sighting);
            }
        }
    }
    Ok(())
}
