//! The movements that only ledger entries show.

use stellar_xdr::{
    Asset, HashIdPreimage, HashIdPreimageRevokeId, LedgerEntry, LedgerEntryData, LedgerKey,
    LiquidityPoolEntryBody, PoolId, SequenceNumber,
};

use super::{
    Basis, Lacks, Movement,
    recorder::{Flow, Recorder},
};
use crate::{
    Address, ClassicAsset, Hash,
    decoder::value,
    lake::{ChangeKind, EntryChangeRow, Evidence},
    token::{self, corrupt_restores},
    xdr,
};

const FIRST_PROTOCOL_WITH_POOLS: u32 = 18;

/// What an operation did to a pool.
struct PoolChange {
    id: PoolId,
    /// Asset A and then B, each with the growth of its reserve.
    reserves: [(Asset, i128); 2],
}

impl<'a> Recorder<'a> {
    /// A claim or a clawback of a claimable balance.
    pub(super) fn empty_balance(&mut self, balance: Address, flow: Flow) {
        let proven = self.tx.balances.and_then(|known| known.get(&balance).cloned());
        let proven = proven.map(|held| (held, Evidence::Proven));
        let removed = || Some((self.removed_balance(balance)?, Evidence::Uncommitted));
        let Some(((asset, amount), evidence)) = proven.or_else(removed) else {
            return self.gap(Lacks::Balance(balance));
        };
        let key = self.deriver.key(&asset);
        let movement = self.movement(flow, key, Some(asset), amount.into(), Basis::Earlier);
        self.out.movements.push(Movement { evidence, ..movement });
    }

    fn removed_balance(&self, balance: Address) -> Option<(ClassicAsset, i64)> {
        let Address::ClaimableBalance(id) = balance else { return None };
        let row = self.changes_of("claimable_balance").find(|row| row.key_xdr.ends_with(&id))?;
        match self.entry(row.before_xdr.as_deref())? {
            LedgerEntryData::ClaimableBalance(entry) => Some((entry.asset.into(), entry.amount)),
            _ => None,
        }
    }

    pub(super) fn deposit(&mut self, pool: &PoolId) {
        let flow = Flow::Transfer(self.actor, pool_address(pool).into());
        for (asset, growth) in self.reserves(pool).into_iter().flatten() {
            self.classic(flow, &asset, growth, Basis::Changes);
        }
    }

    pub(super) fn withdrawal(&mut self, pool: &PoolId) {
        let flow = Flow::Transfer(pool_address(pool).into(), self.actor);
        for (asset, growth) in self.reserves(pool).into_iter().flatten() {
            self.classic(flow, &asset, -growth, Basis::Changes);
        }
    }

    /// Records a gap if the pool's changes are not there.
    fn reserves(&mut self, pool: &PoolId) -> Option<[(Asset, i128); 2]> {
        let found = self.pool_changes().into_iter().flatten().find(|change| change.id == *pool);
        if found.is_none() {
            self.gap(Lacks::Pool(pool_address(pool)));
        }
        found.map(|change| change.reserves)
    }

    /// A trustor who loses all authorization gets its part of each pool as claimable balances.
    pub(super) fn revocation(&mut self, trustor: Address) {
        if self.tx.protocol < FIRST_PROTOCOL_WITH_POOLS {
            return;
        }
        let Some(pools) = self.pool_changes() else {
            return self.gap(Lacks::Revocation(trustor));
        };
        for PoolChange { id, reserves } in pools {
            let pool = pool_address(&id).into();
            for (asset, growth) in reserves.into_iter().filter(|(_, growth)| *growth != 0) {
                let flow = if ClassicAsset::from(asset.clone()).issuer() == Some(trustor) {
                    Flow::Burn(pool)
                } else {
                    Flow::Transfer(pool, self.redeemed_into(&id, &asset).into())
                };
                self.classic(flow, &asset, -growth, Basis::Changes);
            }
        }
    }

    fn redeemed_into(&self, pool: &PoolId, asset: &Asset) -> Address {
        let preimage = HashIdPreimage::PoolRevokeOpId(HashIdPreimageRevokeId {
            source_account: self.head.source.clone().account_id(),
            seq_num: SequenceNumber(self.head.sequence),
            op_num: self.op_index.unwrap_or(0),
            liquidity_pool_id: pool.clone(),
            asset: asset.clone(),
        });
        Address::ClaimableBalance(Hash::of([value::encode(&preimage)]).0)
    }

    /// In order of id, as the rows are. `None` if they cannot be known.
    fn pool_changes(&self) -> Option<Vec<PoolChange>> {
        let pool = |entry| match self.entry(entry)? {
            LedgerEntryData::LiquidityPool(pool) => {
                let LiquidityPoolEntryBody::LiquidityPoolConstantProduct(body) = pool.body;
                Some((pool.liquidity_pool_id, body))
            }
            _ => None,
        };
        let change = |row: &'a EntryChangeRow| {
            let (id, before) = pool(row.before_xdr.as_deref())?;
            let after = pool(row.after_xdr.as_deref());
            let (a, b) = after.map_or((0, 0), |(_, after)| (after.reserve_a, after.reserve_b));
            let reserves = [
                (before.params.asset_a, i128::from(a) - i128::from(before.reserve_a)),
                (before.params.asset_b, i128::from(b) - i128::from(before.reserve_b)),
            ];
            Some(PoolChange { id, reserves })
        };
        self.tx.changes?;
        self.changes_of("liquidity_pool").map(change).collect()
    }

    /// The XLM that the operation made, or if negative destroyed. Records a gap if that is unknown.
    pub(super) fn lumen_surplus(&mut self) -> i128 {
        let balance = |entry| match self.entry(entry) {
            Some(LedgerEntryData::Account(account)) => Some(i128::from(account.balance)),
            _ => None,
        };
        let growth = |row: &'a EntryChangeRow| {
            let is_new = row.change == ChangeKind::Created;
            let before = if is_new { 0 } else { balance(row.before_xdr.as_deref())? };
            Some(balance(row.after_xdr.as_deref()).unwrap_or(0) - before)
        };
        let surplus = self.tx.changes.and_then(|_| self.changes_of("account").map(growth).sum());
        if surplus.is_none() {
            self.gap(Lacks::StaleAccount);
        }
        surplus.unwrap_or(0)
    }

    /// The balances that the operation brought back from the archive with a wrong amount (CAP-76).
    pub(super) fn corrupt_restores(&mut self) {
        if !corrupt_restores::any_in(self.tx.ledger) {
            return;
        }
        for row in self.changes_of("contract_data").filter(|row| row.change == ChangeKind::Restored)
        {
            if let Ok(LedgerKey::ContractData(key)) =
                xdr::decode(&row.key_xdr, &self.deriver.limits)
                && let Some(holder) = token::balance_holder(&key.key)
                && let Some(listed) = corrupt_restores::listed(row, holder, &self.deriver.network)
            {
                let holder = holder.into();
                let flow = if listed.gain > 0 { Flow::Mint(holder) } else { Flow::Burn(holder) };
                let key = self.deriver.key(&listed.asset);
                let asset = Some(listed.asset.clone());
                let movement = self.movement(flow, key, asset, listed.gain.abs(), Basis::Changes);
                self.out.movements.push(Movement { corrects_restore: true, ..movement });
            }
        }
    }

    /// The current operation's changes to entries of one type.
    fn changes_of(
        &self,
        entry_type: &'static str,
    ) -> impl Iterator<Item = &'a EntryChangeRow> + use<'a> {
        let place = (Some(self.tx.index), self.op_index);
        let rows = self.tx.changes.unwrap_or_default().iter();
        rows.filter(move |row| {
            (row.tx_index, row.op_index) == place && *row.entry_type == *entry_type
        })
    }

    fn entry(&self, bytes: Option<&[u8]>) -> Option<LedgerEntryData> {
        xdr::decode::<LedgerEntry>(bytes?, &self.deriver.limits).ok().map(|entry| entry.data)
    }
}

fn pool_address(pool: &PoolId) -> Address {
    Address::LiquidityPool(pool.0.0)
}
