//! A checkpoint whose list of buckets is the one that its header commits to.

use futures::{StreamExt, TryStreamExt, stream};
use ledgerproof_core::{
    Address, ContractId, Hash, LedgerSeq, Limits, Network,
    consensus::Header,
    state::{ListKind, Merge, StateBalance, StateEntry, bucket_list_hash},
    statement::HolderState,
};
use stellar_xdr::{
    ContractDataDurability, LedgerEntryType, LedgerKey, LedgerKeyContractCode,
    LedgerKeyContractData, ScAddress, ScVal,
};

use super::{Entries, StateError, spool::Spool};
use crate::{
    PipelineOptions, Workers,
    archive::{Archive, ArchiveError, Level},
};

const FIRST_PROTOCOL_WITH_HOT_ARCHIVE: u32 = 23;
/// The only entries that are ever archived.
const ARCHIVED_TYPES: [LedgerEntryType; 2] =
    [LedgerEntryType::ContractData, LedgerEntryType::ContractCode];
const DOWNLOADS_AT_ONCE: usize = 6;

/// The state after one ledger. It is as trustworthy as the header that it was opened with.
#[derive(Clone)]
pub struct Checkpoint {
    archive: Archive,
    header: Header,
    live: Vec<[Hash; 2]>,
    hot: Option<Vec<[Hash; 2]>>,
    pub(super) limits: Limits,
    pub(super) workers: Workers,
}

impl Checkpoint {
    pub async fn open(
        archive: &Archive,
        header: &Header,
        options: &PipelineOptions,
    ) -> Result<Self, StateError> {
        let ledger = header.ledger();
        let state = archive.state(ledger).await?;
        let pairs = |list: Vec<Level>| list.iter().map(|it| [it.curr, it.snap]).collect::<Vec<_>>();
        let live = pairs(state.live);
        let has_hot = header.xdr.ledger_version >= FIRST_PROTOCOL_WITH_HOT_ARCHIVE;
        let hot = if has_hot { state.hot.map(pairs) } else { None };
        if bucket_list_hash(&live, hot.as_deref()).0 != header.xdr.bucket_list_hash.0 {
            return Err(StateError::Archive(ArchiveError::Damaged {
                archive: archive.to_string(),
                file: format!("history-{:08x}.json", ledger.0),
                why: format!("its buckets do not give the bucketListHash of header {ledger}"),
            }));
        }
        Ok(Self {
            archive: archive.clone(),
            header: header.clone(),
            live,
            hot,
            limits: options.limits,
            workers: options.workers.clone(),
        })
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    pub fn ledger(&self) -> LedgerSeq {
        self.header.ledger()
    }

    pub(super) fn archive(&self) -> &Archive {
        &self.archive
    }

    /// The live list's buckets, newest first.
    pub fn live_buckets(&self) -> &[Hash] {
        self.live.as_flattened()
    }

    /// One holder's part, with its balances by asset. Evicted entries count, since they can be restored.
    pub async fn of_holder(
        &self,
        holder: Address,
        network: &Network,
    ) -> Result<HolderState, StateError> {
        let network = network.clone();
        let limits = self.limits;
        let add = move |state: &mut HolderState, entry: StateEntry| {
            state.add(holder, entry, &network, &limits)?;
            Ok(())
        };
        let types = StateBalance::entry_types(holder);
        let mut state = self.scan(types, HolderState::default(), add).await?;
        state.balances.sort_by_key(|it| it.asset);
        Ok(state)
    }

    /// The `LedgerEntry` of a contract's instance, evicted or not.
    pub async fn instance(&self, of: ContractId) -> Result<Option<Vec<u8>>, StateError> {
        self.find(LedgerKey::ContractData(LedgerKeyContractData {
            contract: ScAddress::Contract(stellar_xdr::ContractId(of.0.into())),
            key: ScVal::LedgerKeyContractInstance,
            durability: ContractDataDurability::Persistent,
        }))
        .await
    }

    /// The `LedgerEntry` of the code with this hash, evicted or not.
    pub async fn code(&self, hash: Hash) -> Result<Option<Vec<u8>>, StateError> {
        self.find(LedgerKey::ContractCode(LedgerKeyContractCode { hash: hash.0.into() })).await
    }

    async fn find(&self, key: LedgerKey) -> Result<Option<Vec<u8>>, StateError> {
        let types = [key.discriminant()];
        let limits = self.limits;
        let keep = move |found: &mut Option<_>, entry: StateEntry| {
            if found.is_none() && entry.decode(&limits)?.to_key() == key {
                *found = Some(entry.xdr.to_vec());
            }
            Ok(())
        };
        self.scan(&types, None, keep).await
    }

    /// The entries of some types, in the order of their keys. They wait in a temporary file until
    /// every bucket that could hold one has been hashed.
    pub async fn entries(&self, types: &[LedgerEntryType]) -> Result<Entries, StateError> {
        self.scan(types, Spool::new()?, Spool::push).await?.into_entries()
    }

    /// Reads the buckets once, on a worker. What `visit` made is given only if they all hash.
    pub(super) async fn scan<T: Send + 'static>(
        &self,
        types: &[LedgerEntryType],
        mut made: T,
        mut visit: impl FnMut(&mut T, StateEntry) -> Result<(), StateError> + Send + 'static,
    ) -> Result<T, StateError> {
        let mut hashes: Vec<_> =
            self.live_buckets().iter().map(|it| (ListKind::Live, *it)).collect();
        if let Some(hot) = &self.hot
            && types.iter().any(|it| ARCHIVED_TYPES.contains(it))
        {
            hashes.extend(hot.as_flattened().iter().map(|it| (ListKind::HotArchive, *it)));
        }
        let opened = stream::iter(hashes).map(|(list, hash)| async move {
            Ok::<_, ArchiveError>((list, self.archive.bucket(hash).await?.records()?))
        });
        let buckets: Vec<_> = opened.buffered(DOWNLOADS_AT_ONCE).try_collect().await?;
        let types = types.to_vec();
        let limits = self.limits;
        let read = move || {
            let mut merge = Merge::new(buckets, &types, &limits)?;
            while let Some(entry) = merge.next_entry()? {
                visit(&mut made, entry)?;
            }
            Ok(made)
        };
        self.workers.run(read).await?
    }
}
