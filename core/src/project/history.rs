//! How much of the chain a source must have read to know every contract of its factories.

use super::Projector;
use crate::{LedgerSeq, Network, registry::Reason};

impl Projector {
    /// The first ledger in which a factory could announce a contract that is not listed. `None` if
    /// the source has no factory.
    pub fn factory_history(&self) -> Option<LedgerSeq> {
        let roles = self.shapes.announcing_roles();
        let factories = self.listed.values().filter(|member| roles.contains(&member.role));
        let is_shipped = factories.map(|it| it.reason != Reason::Added).min()?;
        let listed_through = self.source.listed_through.map(LedgerSeq);
        let is_listed = is_shipped && self.network == Network::pubnet();
        let unlisted = listed_through.filter(|_| is_listed).and_then(LedgerSeq::next);
        Some(unlisted.unwrap_or(self.network.first_with_contracts()))
    }
}
