//! How much of the chain a source must have read to know every contract of its factories.

use super::Projector;
use crate::{LedgerSeq, Network, registry::Reason};

impl Projector {
    /// The first ledger in which a factory could announce a contract that is not listed. `None` if
    /// the source has no factory.
    pub fn factory_history(&self) -> Option<LedgerSeq> {
        let roles = self.context.shapes.announcing_roles();
        let factories = self.context.listed.values().filter(|member| roles.contains(&member.role));
        let is_shipped = factories.map(|it| it.reason != Reason::Added).min()?;
        let is_listed = is_shipped && self.context.network == Network::pubnet();
        let listed_through = if is_listed { self.source.listed_through } else { None };
        let unlisted = listed_through.and_then(|ledger| LedgerSeq(ledger).next());
        Some(unlisted.unwrap_or(self.context.network.first_with_contracts()))
    }
}
