//! Which movements a statement lists, and the lines that they become.

use std::{collections::BTreeSet, sync::LazyLock};

use crate::{
    Address, Amount, ClassicAsset, ContractId, Party, Timestamp,
    movements::{Kind, Memo, Movement},
    served::ServedTable,
    table::{Column, Json, Record},
};

/// Whose statement it is, and which of their movements it lists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    /// A muxed address selects the movements that name it, among those of its account.
    pub party: Party,
    pub asset: Option<ContractId>,
    /// Assets that are neither listed nor checked.
    pub except: BTreeSet<ContractId>,
    /// As a line shows it.
    pub memo: Option<String>,
}

/// A movement, as one of its parties sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    pub movement: Movement,
    pub closed_at: Timestamp,
    /// Negative for what went out.
    pub change: i128,
}

impl Selection {
    pub fn all(party: Party) -> Self {
        Self { party, asset: None, except: BTreeSet::new(), memo: None }
    }

    /// Whether it leaves out some of an asset's movements, so that no balance belongs to the rest.
    pub(super) fn is_partial(&self) -> bool {
        self.party.muxed.is_some() || self.memo.is_some()
    }

    pub(super) fn has_asset(&self, asset: ContractId) -> bool {
        self.asset.is_none_or(|only| only == asset) && !self.except.contains(&asset)
    }

    /// The change that a movement of the holder is listed with, if it is listed.
    pub(super) fn change(&self, movement: &Movement) -> Option<i128> {
        let (is_sender, is_recipient) = match self.party.muxed {
            Some(muxed) => (movement.from_muxed == Some(muxed), movement.to_muxed == Some(muxed)),
            None => sides(movement, self.party.address),
        };
        let has_memo = |wanted: &String| movement.memo.is_some_and(|memo| is_memo(memo, wanted));
        let is_listed = (is_sender || is_recipient)
            && self.has_asset(movement.asset)
            && self.memo.as_ref().is_none_or(has_memo);
        is_listed.then(|| movement.amount * (i128::from(is_recipient) - i128::from(is_sender)))
    }
}

fn is_memo(memo: Memo, wanted: &str) -> bool {
    match memo {
        Memo::Hash(hash) | Memo::Return(hash) => wanted.parse() == Ok(hash),
        Memo::Text { .. } | Memo::Id(_) => memo.to_string() == wanted,
    }
}

/// Whether the holder sent a movement, and whether it received it.
///
/// An issuer is the unnamed side of its asset's mints, burns and clawbacks.
pub(super) fn sides(movement: &Movement, holder: Address) -> (bool, bool) {
    let is_issuer = !movement.corrects_restore
        && movement.classic.as_ref().and_then(ClassicAsset::issuer) == Some(holder);
    let is_return = matches!(movement.kind, Kind::Burn | Kind::Clawback);
    (
        movement.from == Some(holder) || (is_issuer && movement.kind == Kind::Mint),
        movement.to == Some(holder) || (is_issuer && is_return),
    )
}

impl Line {
    /// A movement's columns, then `change` and `balance`.
    pub fn columns() -> &'static [Column] {
        static COLUMNS: LazyLock<Vec<Column>> = LazyLock::new(|| {
            let own = [Column::of::<Amount>("change"), Column::of::<Option<Amount>>("balance")];
            [ServedTable::Movements.columns(), &own].concat()
        });
        &COLUMNS
    }

    /// A value for each of [`Self::columns`].
    pub fn values(&self, balance: Option<Amount>) -> Vec<Json> {
        let mut values = Vec::with_capacity(Self::columns().len());
        self.movement.row(self.closed_at).visit(&mut |cell| values.push(cell.to_json()));
        values.push(self.change.to_string().into());
        values.push(balance.map(|it| it.to_string()).into());
        values
    }

    pub fn record(&self, balance: Option<Amount>) -> Record {
        Record::new(Self::columns(), self.values(balance))
    }

    /// The other side, muxed if it was given so. For a mint, burn or clawback that is the issuer.
    pub fn counterparty(&self, of: Party) -> Option<Party> {
        let movement = &self.movement;
        let is_sender = match of.muxed {
            Some(muxed) => movement.from_muxed == Some(muxed),
            None => sides(movement, of.address).0,
        };
        let (address, muxed) = if is_sender {
            (movement.to, movement.to_muxed)
        } else {
            (movement.from, movement.from_muxed)
        };
        let address = address.or_else(|| movement.classic.as_ref()?.issuer())?;
        Some(Party { address, muxed })
    }
}
