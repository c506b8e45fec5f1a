//! The `contracts` table. It repeats what the settings and the announcements say, so it shows
//! when either has lost a contract.

use std::collections::BTreeSet;

use ledgerproof_core::{
    project::Projector,
    registry::{Announced, ContractRow, Reason},
    table::{Json, Record},
};
use ledgerproof_services::StoreError;

use super::{ServedTx, stored_contract};
use crate::Error;

/// Whether a stored row says that the user added a contract which the settings do not name.
pub fn is_lost_addition(projector: &Projector, row: &Record) -> bool {
    row.text("reason") == Some(Reason::Added.name())
        && stored_contract(row).is_some_and(|contract| !projector.lists(&contract))
}

pub(super) async fn write_all(
    tx: &mut dyn ServedTx,
    projector: &Projector,
) -> Result<(), StoreError> {
    let announced = announced(tx, projector).await?;
    tx.put_contracts(projector.name(), None, &projector.contract_rows(&announced)).await
}

/// Writes the rows of the contracts that the code or the settings name, or did. The row of an
/// added contract that the settings have lost stays, as the evidence of that loss.
pub(super) async fn write_listed(
    tx: &mut dyn ServedTx,
    old: &Projector,
    new: &Projector,
) -> Result<(), StoreError> {
    let stored = tx.contracts(new.name()).await?;
    let was_listed = stored.iter().filter(|it| it.ledger().is_none() && !is_lost_addition(old, it));
    let mut contracts: BTreeSet<_> = was_listed.filter_map(stored_contract).collect();
    contracts.extend(new.contract_rows(&Announced::default()).iter().map(|row| row.contract));
    let announced = announced(tx, new).await?;
    let rows: Vec<_> = contracts.iter().filter_map(|it| new.contract_row(it, &announced)).collect();
    tx.put_contracts(new.name(), Some(&Vec::from_iter(contracts)), &rows).await
}

/// Refuses settings that give an admitted contract another role, or other tokens than it has.
pub(super) async fn check_additions(
    tx: &mut dyn ServedTx,
    old: &Projector,
    new: &Projector,
) -> Result<(), Error> {
    let announced = announced(tx, new).await?;
    for added in new.contract_rows(&announced).iter().filter(|row| row.reason == Reason::Added) {
        let Some(known) = old.contract_row(&added.contract, &announced) else { continue };
        let has_tokens = known.tokens != Json::Array(Vec::new());
        if known.role != added.role || (has_tokens && known.tokens != added.tokens) {
            let ContractRow { source, contract, role, tokens, .. } = known;
            let tokens = if has_tokens { format!(" of {tokens}") } else { String::new() };
            let name = source.to_string();
            let role = format!("{role}{tokens}");
            return Err(Error::AlreadyAdmitted { name, contract, role });
        }
    }
    Ok(())
}

async fn announced(tx: &mut dyn ServedTx, projector: &Projector) -> Result<Announced, StoreError> {
    Ok(Announced::from_records(&tx.announcements(projector.name(), None).await?))
}
