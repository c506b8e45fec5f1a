//! One source's view of a deployment.

use std::collections::BTreeSet;

use super::{Needs, Watch, shape::Shapes};
use crate::{Address, Limits, Network, registry::Listed, table::Label};

/// What stays the same for a source from one ledger to the next.
pub(crate) struct Context {
    pub(crate) name: Label,
    pub(crate) network: Network,
    pub(crate) limits: Limits,
    pub(crate) needs: Needs,
    pub(crate) shapes: Shapes,
    pub(crate) listed: Listed,
    pub(crate) watch: Watch,
    pub(crate) accounts: BTreeSet<Address>,
}
