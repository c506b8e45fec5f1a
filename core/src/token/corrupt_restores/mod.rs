//! Balances that a bug of protocol 23 archived with an outdated amount, and that came back with it.
//!
//! Such a restore mints or burns the difference. Some exports say so in an event under no hash.

use std::sync::LazyLock;

use stellar_xdr::ContractEvent;

use crate::{
    Address, ClassicAsset, LedgerSeq, Network,
    lake::{EntryChangeRow, EventRow, Evidence},
    token,
};

pub(crate) struct CorruptRestore {
    ledger: LedgerSeq,
    pub(crate) holder: Address,
    /// The restored amount less the one that the holder had.
    pub(crate) gain: i128,
    pub(crate) asset: ClassicAsset,
}

static ON_PUBNET: LazyLock<Vec<CorruptRestore>> = LazyLock::new(|| {
    let lines = include_str!("balances.txt").lines().filter(|line| !line.starts_with('#'));
    lines.filter_map(parse).collect()
});

fn parse(line: &str) -> Option<CorruptRestore> {
    let [ledger, holder, gain, asset] = *line.split_whitespace().collect::<Vec<_>>() else {
        return None;
    };
    Some(CorruptRestore {
        ledger: LedgerSeq(ledger.parse().ok()?),
        holder: holder.parse().ok()?,
        gain: gain.parse().ok()?,
        asset: asset.parse().ok()?,
    })
}

/// Whether the ledger of this number restored any of them on pubnet.
pub(crate) fn any_in(ledger: LedgerSeq) -> bool {
    ON_PUBNET.iter().any(|it| it.ledger == ledger)
}

/// What CAP-76 says of a change that restored a holder's balance.
pub(crate) fn listed(
    restore: &EntryChangeRow,
    holder: Address,
    network: &Network,
) -> Option<&'static CorruptRestore> {
    ON_PUBNET.iter().find(|it| {
        (it.ledger, it.holder) == (restore.ledger, holder)
            && restore.contract == Some(it.asset.contract_id(network))
            && *network == Network::pubnet()
    })
}

/// The gain by the export's own word: a mint or burn that it added to the restoring operation.
pub(crate) fn exported_gain<'a>(
    restore: &EntryChangeRow,
    holder: Address,
    events: impl Iterator<Item = &'a EventRow>,
    decode: impl Fn(&[u8]) -> Option<ContractEvent>,
) -> Option<i128> {
    let added = events.filter(|event| {
        event.evidence == Evidence::Uncommitted
            && (Some(event.tx_index), event.op_index) == (restore.tx_index, restore.op_index)
            && event.contract == restore.contract
    });
    let added = added.filter_map(|event| decode(&event.event_xdr));
    added.flat_map(|event| token::balance_changes(&event)).find(|(of, _)| *of == holder)?.1
}
