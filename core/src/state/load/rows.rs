//! The tables of a starting state.

use bytes::Bytes;

use crate::{
    Address, Amount, ContractId, Hash, LedgerSeq,
    served::{HeldIn, UnknownBalance},
    table::{Cell, Column, Json, Label, Record, Row, labels, row},
};

row! {
    /// A watched balance, after the checkpoint's ledger.
    BalanceRow {
        /// A token's contract, or the classic pool whose shares these are.
        asset: Address,
        holder: Address,
        entry: HeldIn,
        balance: Option<Amount>,
        /// Why the balance is null.
        reason: Option<UnknownBalance>,
        /// Evicted, and still the holder's.
        archived: bool,
    }
}

row! {
    /// The sum of a watched asset's balances. One that nobody holds has no row.
    AssetRow {
        asset: Address,
        name: Option<String>,
        /// Null, as is `holders`, if some balance is.
        total: Option<Amount>,
        /// Those with a balance above zero.
        holders: Option<u32>,
    }
}

row! {
    /// A contract's instance entry.
    InstanceRow {
        contract: ContractId,
        executable: Label,
        wasm_hash: Option<Hash>,
        storage: Option<Json>,
        last_modified_ledger: LedgerSeq,
        archived: bool,
        /// `LedgerEntry`.
        entry_xdr: Bytes,
    }
}

row! {
    CodeRow {
        hash: Hash,
        wasm: Bytes,
        archived: bool,
    }
}

row! {
    /// A classic pool, or a child of a source's factory.
    PoolRow {
        source: Label,
        pool: Address,
        role: Label,
        parent: Option<ContractId>,
        /// In the pool's own order. Empty if they are not known.
        tokens: Json,
        /// In the same order. Null if they are not known.
        reserves: Option<Json>,
    }
}

macro_rules! loaded_tables {
    ($($variant:ident($row:ty) = $name:literal,)*) => {
        labels! {
            /// The tables that `state load` fills.
            LoadedTable { $($variant = $name,)* }
        }

        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum LoadedRow {
            $($variant($row),)*
        }

        impl LoadedTable {
            pub fn columns(self) -> &'static [Column] {
                match self {
                    $(Self::$variant => <$row>::COLUMNS,)*
                }
            }
        }

        impl LoadedRow {
            pub fn table(&self) -> LoadedTable {
                match self {
                    $(Self::$variant(_) => LoadedTable::$variant,)*
                }
            }

            pub fn visit<'a>(&'a self, visitor: impl FnMut(Cell<'a>)) {
                match self {
                    $(Self::$variant(row) => row.visit(visitor),)*
                }
            }

            pub fn record(&self) -> Record {
                match self {
                    $(Self::$variant(row) => row.record(),)*
                }
            }
        }
    };
}

loaded_tables! {
    Balances(BalanceRow) = "state_balances",
    Assets(AssetRow) = "state_assets",
    Contracts(InstanceRow) = "state_contracts",
    Code(CodeRow) = "state_code",
    Pools(PoolRow) = "state_pools",
}

impl LoadedTable {
    /// The columns that tell its rows apart.
    pub fn key(self) -> &'static [&'static str] {
        match self {
            Self::Balances => &["asset", "holder"],
            Self::Assets => &["asset"],
            Self::Contracts => &["contract"],
            Self::Code => &["hash"],
            Self::Pools => &["source", "pool"],
        }
    }
}
