use super::{Origin, ServedRow, ServedTable};
use crate::{
    Address, Amount, ContractId, Hash, Timestamp,
    movements::{Basis, Kind, Movement},
    table::{Label, row},
};

row! {
    /// A [`Movement`] as it is stored and printed.
    MovementRow {
        tx_hash: Hash,
        tx_index: u32,
        /// Null for a fee.
        op_index: Option<u32>,
        kind: Kind,
        from_address: Option<Address>,
        to_address: Option<Address>,
        from_muxed: Option<String>,
        to_muxed: Option<String>,
        /// Who paid a classic asset's mint, or was paid its burn.
        issuer: Option<Address>,
        asset: ContractId,
        amount: Amount,
        op_type: Option<Label>,
        /// Whether it is one side of a trade.
        fill: bool,
        memo_type: Option<Label>,
        memo: Option<String>,
        basis: Basis,
    }
}

impl Movement {
    /// Its row in `movements`, given when its ledger closed.
    pub fn row(&self, closed_at: Timestamp) -> ServedRow {
        let origin = Origin {
            source: ServedTable::Movements.name().into(),
            id: self.id(),
            ledger: self.ledger,
            closed_at,
            evidence: self.evidence,
        };
        let row = MovementRow {
            tx_hash: self.tx_hash,
            tx_index: self.tx_index,
            op_index: self.op_index,
            kind: self.kind,
            from_address: self.from,
            to_address: self.to,
            from_muxed: self.from_muxed.map(|muxed| muxed.to_string()),
            to_muxed: self.to_muxed.map(|muxed| muxed.to_string()),
            issuer: self.issuer(),
            asset: self.asset,
            amount: self.amount.into(),
            op_type: self.op_type.map(Into::into),
            fill: self.is_fill,
            memo_type: self.memo.map(|memo| memo.kind().into()),
            memo: self.memo.map(|memo| memo.to_string()),
            basis: self.basis,
        };
        ServedRow { origin, place: None, fact: row.into() }
    }
}
