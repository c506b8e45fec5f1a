use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    ContractId,
    registry::{Member, Reason},
};

/// The settings that shape one source's rows. Changing them makes all its rows stale.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SourceSettings {
    /// Contracts that belong to the source on the user's word.
    pub contracts: BTreeMap<ContractId, AddedContract>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AddedContract {
    pub role: String,
    pub tokens: Vec<ContractId>,
}

impl SourceSettings {
    pub(super) fn members(&self) -> impl Iterator<Item = Member> + '_ {
        self.contracts.iter().map(|(contract, added)| Member {
            contract: *contract,
            role: added.role.clone(),
            tokens: added.tokens.clone(),
            reason: Reason::Added,
            parent: None,
        })
    }
}
