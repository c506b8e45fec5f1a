//! What the stores keep of a checkpoint. The rows depend only on it, the scope and the release.

mod children;
mod rows;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use stellar_xdr::{
    ContractDataEntry, LedgerEntry, LedgerEntryData, LedgerEntryType, LiquidityPoolEntry,
    LiquidityPoolEntryBody, ScVal,
};

use self::children::ChildSearch;
pub use self::rows::{AssetRow, LoadedRow, LoadedTable};
use self::rows::{BalanceRow, CodeRow, InstanceRow, PoolRow};
use super::{StateBalance, StateEntry, tables::executable};
use crate::{
    Address, Amount, ClassicAsset, ContractId, Hash, LedgerSeq, Limits, Network,
    decoder::value,
    project::{AddedContract, LoadedChildren, SourceError, SourceSettings, Watch},
    served::HeldIn,
};

/// The settings that decide which rows a checkpoint gives.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoadScope {
    /// Of the release's loader.
    pub version: u32,
    /// Every balance of these is loaded.
    pub assets: Watch,
    /// And every balance of these holders.
    pub accounts: BTreeSet<Address>,
    /// By source, the contracts that the user admitted. Some may be factories.
    pub added: BTreeMap<String, BTreeMap<ContractId, AddedContract>>,
}

impl LoadScope {
    /// Raise it whenever the same checkpoint and scope give other rows.
    pub const VERSION: u32 = 1;

    pub fn of<'a>(sources: impl IntoIterator<Item = (&'a String, &'a SourceSettings)>) -> Self {
        let mut scope = Self {
            version: Self::VERSION,
            assets: Watch::None,
            accounts: BTreeSet::new(),
            added: BTreeMap::new(),
        };
        for (name, settings) in sources {
            scope.assets = scope.assets.union(&settings.watch);
            scope.accounts.extend(&settings.accounts);
            if !settings.contracts.is_empty() {
                scope.added.insert(name.clone(), settings.contracts.clone());
            }
        }
        scope
    }
}

/// Makes the rows in two passes: [`Self::selects`] sees every entry, and then [`Self::add`] sees the
/// selected ones in the same order. Both need [`Limits::stack_bytes`] of stack.
pub struct Loader {
    scope: LoadScope,
    network: Network,
    limits: Limits,
    /// The classic pools with a reserve of a watched asset. As in `holdings`, their shares are
    /// watched too.
    watched_pools: BTreeSet<Address>,
    sums: BTreeMap<Address, Sum>,
    searches: Vec<ChildSearch>,
}

struct Sum {
    name: Option<ClassicAsset>,
    /// The total, and how many hold some. `None` once a balance is unknown.
    known: Option<(i128, u32)>,
}

impl Loader {
    pub const ENTRY_TYPES: &[LedgerEntryType] = &[
        LedgerEntryType::Account,
        LedgerEntryType::Trustline,
        LedgerEntryType::ClaimableBalance,
        LedgerEntryType::LiquidityPool,
        LedgerEntryType::ContractData,
        LedgerEntryType::ContractCode,
    ];

    pub fn new(scope: &LoadScope, network: &Network, limits: &Limits) -> Result<Self, SourceError> {
        Ok(Self {
            scope: scope.clone(),
            network: network.clone(),
            limits: *limits,
            watched_pools: BTreeSet::new(),
            sums: BTreeMap::new(),
            searches: ChildSearch::all(scope, network, limits)?,
        })
    }

    /// Whether the entry may give a row.
    pub fn selects(&mut self, entry: StateEntry) -> Result<bool, stellar_xdr::Error> {
        let data = entry.decode(&self.limits)?.data;
        let mut is_selected = match &data {
            LedgerEntryData::LiquidityPool(_) | LedgerEntryData::ContractCode(_) => true,
            LedgerEntryData::ContractData(it) => {
                let is_read = |id| self.searches.iter().any(|search| search.reads_storage_of(id));
                it.key == ScVal::LedgerKeyContractInstance
                    || Address::from(&it.contract).contract().is_some_and(is_read)
            }
            _ => false,
        };
        for balance in StateBalance::all_in(data, &self.network) {
            let is_watched = self.watches(balance.asset);
            if is_watched && balance.entry == HeldIn::LiquidityPool {
                self.watched_pools.insert(balance.holder);
            }
            // A pool's shares come before the pool, which tells whether they are watched.
            let is_shares = balance.asset.contract().is_none();
            is_selected |= is_watched || is_shares || self.scope.accounts.contains(&balance.holder);
        }
        Ok(is_selected)
    }

    pub fn add(
        &mut self,
        entry: StateEntry,
        rows: &mut Vec<LoadedRow>,
    ) -> Result<(), stellar_xdr::Error> {
        let LedgerEntry { last_modified_ledger_seq, data, .. } = entry.decode(&self.limits)?;
        let archived = entry.archived;
        match &data {
            LedgerEntryData::LiquidityPool(it) => rows.push(LoadedRow::Pools(self.pool(it))),
            LedgerEntryData::ContractCode(it) => {
                let wasm = Bytes::copy_from_slice(&it.code);
                rows.push(LoadedRow::Code(CodeRow { hash: Hash(it.hash.0), wasm, archived }));
            }
            LedgerEntryData::ContractData(it) => {
                self.add_data(it, entry, LedgerSeq(last_modified_ledger_seq), rows);
            }
            _ => {}
        }
        for held in StateBalance::all_in(data, &self.network) {
            let is_watched = self.watches(held.asset);
            if is_watched {
                self.add_to_sum(&held);
            }
            if is_watched || self.scope.accounts.contains(&held.holder) {
                let StateBalance { asset, holder, entry, balance, .. } = held;
                let reason = balance.err();
                let balance = balance.ok();
                let row = BalanceRow { asset, holder, entry, balance, reason, archived };
                rows.push(LoadedRow::Balances(row));
            }
        }
        Ok(())
    }

    /// After the last entry, the next of the rows that sum the others up.
    pub fn next_sum(&mut self) -> Option<LoadedRow> {
        let (asset, Sum { name, known }) = self.sums.pop_first()?;
        let name = name.map(|it| it.to_string());
        let (total, holders) = known.unzip();
        Some(LoadedRow::Assets(AssetRow { asset, name, total: total.map(Into::into), holders }))
    }

    /// By source, what its settings gain.
    pub fn children(self, checkpoint: LedgerSeq) -> BTreeMap<String, LoadedChildren> {
        self.searches.into_iter().map(|search| search.finish(checkpoint)).collect()
    }

    fn watches(&self, asset: Address) -> bool {
        match asset.contract() {
            Some(token) => self.scope.assets.covers(&token),
            None => self.watched_pools.contains(&asset),
        }
    }

    fn add_to_sum(&mut self, held: &StateBalance) {
        let sum = self.sums.entry(held.asset).or_insert(Sum { name: None, known: Some((0, 0)) });
        if sum.name.is_none() {
            sum.name.clone_from(&held.name);
        }
        let amount = held.balance.ok().and_then(Amount::to_i128);
        sum.known = sum.known.zip(amount).and_then(|((total, holders), amount)| {
            Some((total.checked_add(amount)?, holders.checked_add((amount > 0).into())?))
        });
    }

    fn add_data(
        &mut self,
        data: &ContractDataEntry,
        entry: StateEntry,
        last_modified_ledger: LedgerSeq,
        rows: &mut Vec<LoadedRow>,
    ) {
        let Some(contract) = Address::from(&data.contract).contract() else { return };
        if let (ScVal::LedgerKeyContractInstance, ScVal::ContractInstance(instance)) =
            (&data.key, &data.val)
        {
            let (kind, wasm_hash) = executable(&instance.executable);
            rows.push(LoadedRow::Contracts(InstanceRow {
                contract,
                executable: kind.into(),
                wasm_hash,
                storage: instance.storage.as_ref().map(|map| value::map_json(map)),
                last_modified_ledger,
                archived: entry.archived,
                entry_xdr: Bytes::copy_from_slice(entry.xdr),
            }));
        }
        for search in &mut self.searches {
            rows.extend(search.add(contract, data).into_iter().map(LoadedRow::Pools));
        }
    }

    fn pool(&self, entry: &LiquidityPoolEntry) -> PoolRow {
        let LiquidityPoolEntryBody::LiquidityPoolConstantProduct(pool) = &entry.body;
        let assets = [pool.params.asset_a.clone(), pool.params.asset_b.clone()];
        let tokens = assets.map(|it| ClassicAsset::from(it).contract_id(&self.network).to_string());
        PoolRow {
            source: "sdex".into(),
            pool: Address::LiquidityPool(entry.liquidity_pool_id.0.0),
            role: "pool".into(),
            parent: None,
            tokens: tokens.into_iter().collect(),
            reserves: Some([pool.reserve_a, pool.reserve_b].iter().map(i64::to_string).collect()),
        }
    }
}
