use std::collections::BTreeSet;

use stellar_xdr::NodeId;

/// A quorum set. It is met when `threshold` of its members are: a key by having voted, and an
/// inner set by being met.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Quorum {
    pub threshold: usize,
    pub keys: Vec<NodeId>,
    pub inner: Vec<Quorum>,
}

impl Quorum {
    /// More than half of one organisation's keys.
    pub(super) fn majority(keys: Vec<NodeId>) -> Self {
        Self { threshold: keys.len() / 2 + 1, keys, inner: Vec::new() }
    }

    /// As many as it takes when fewer than a third may lie.
    pub(super) fn byzantine(inner: Vec<Self>) -> Self {
        let tolerated = inner.len().saturating_sub(1) / 3;
        Self { threshold: inner.len() - tolerated, keys: Vec::new(), inner }
    }

    pub fn is_met_by(&self, voters: &BTreeSet<&NodeId>) -> bool {
        let keys = self.keys.iter().filter(|key| voters.contains(key)).count();
        let inner = self.inner.iter().filter(|set| set.is_met_by(voters)).count();
        keys + inner >= self.threshold.max(1)
    }

    /// The keys of this set and of all within it.
    pub fn all_keys(&self) -> Vec<&NodeId> {
        self.keys.iter().chain(self.inner.iter().flat_map(Self::all_keys)).collect()
    }
}
