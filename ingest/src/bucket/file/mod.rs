//! One file of ledgers, in whatever form it was saved.
//!
//! Opening reads it once and keeps only an index. Plain XDR is fetched from the file itself;
//! anything that had to be decoded is fetched from a temporary file.

mod base64;
mod foreign;
mod frames;
mod header;
mod index;
mod json;
mod layers;
mod window;

use std::{fs::File, io, os::unix::fs::FileExt, path::Path, sync::Arc};

use async_trait::async_trait;
use ledgerproof_core::{LedgerRange, LedgerSeq, Limits, Network, layout::Layout};

use self::index::{Index, Slot};
use super::{
    Bucket, BucketError, Damage, Fetched, Listing, Object, PAGE, RpcError, batch, blocking,
    exported, manifest::SavedManifest,
};

/// Why a file, or one record of it, gave no ledgers.
enum Fault {
    Io(io::Error),
    /// What it looks like instead, if anything.
    Foreign(Option<&'static str>),
    Rpc(RpcError),
    Damaged(Damage),
}

impl From<io::Error> for Fault {
    /// A reader reports damage by wrapping it in an I/O error.
    fn from(error: io::Error) -> Self {
        error.downcast().map_or_else(Self::Io, Self::Damaged)
    }
}

pub(super) struct LedgerFile {
    name: String,
    network: Option<Network>,
    /// Ascending.
    slots: Vec<(LedgerRange, Slot)>,
    data: Arc<File>,
}

impl LedgerFile {
    pub(super) async fn open(
        name: String,
        path: &Path,
        limits: Limits,
    ) -> Result<Self, BucketError> {
        let owned = path.to_owned();
        let indexed = blocking(move || {
            let file = File::open(&owned)?;
            // The walker needs more stack than the caller's threads may have.
            let thread = std::thread::Builder::new().stack_size(limits.stack_bytes());
            let indexed = thread.spawn(move || index(file, &owned, limits))?.join();
            indexed.map_err(|_| io::Error::other("the thread that read it failed"))
        });
        let indexed = indexed.await.unwrap_or_else(|error| Err(Fault::Io(error)));
        let (slots, data) = indexed.map_err(|fault| match fault {
            Fault::Io(cause) => BucketError::from_io(&name, cause),
            Fault::Foreign(kind) => BucketError::usage(&name, foreign::error_message(kind)),
            Fault::Rpc(cause) => BucketError::usage(&name, cause),
            Fault::Damaged(damage) => damage.of(&name).into(),
        })?;

        let real = tokio::fs::canonicalize(path).await.unwrap_or_else(|_| path.to_owned());
        let near = [path, &real].into_iter().flat_map(|file| file.ancestors().skip(1).take(2));
        let folders: Vec<_> = near.map(Path::to_owned).collect();
        let network =
            SavedManifest::in_folders(&name, folders).await?.and_then(SavedManifest::network);
        Ok(Self { name, network, slots, data: Arc::new(data) })
    }

    fn starting_at(&self, ledger: LedgerSeq) -> &[(LedgerRange, Slot)] {
        &self.slots[self.slots.partition_point(|(ledgers, _)| ledgers.last() < ledger)..]
    }
}

type Indexed = (Vec<(LedgerRange, Slot)>, File);

fn index(file: File, path: &Path, limits: Limits) -> Result<Indexed, Fault> {
    let named = path.file_name().and_then(|name| exported(Layout::parse_key(name.to_str()?)?));
    let mut index = Index::new(&file, limits)?;
    let read = layers::read_file(&file, &mut index);
    let indexed = read.and_then(|()| index.finish());
    let Some(named) = named else { return indexed };

    // With a galexie name, any damage refuses the whole file, as it would in its folder.
    let damage = match indexed {
        Ok((slots, data)) => match damage_under_name(named, &slots) {
            None => return Ok((slots, data)),
            Some(damage) => damage,
        },
        Err(Fault::Damaged(damage)) => damage,
        Err(Fault::Foreign(None)) => Damage::NotALedger,
        Err(Fault::Foreign(Some(foreign::EMPTY))) => Damage::Truncated,
        Err(fault) => return Err(fault),
    };
    Ok((vec![(named, Slot::Damaged(Box::new(damage)))], file))
}

fn damage_under_name(named: LedgerRange, slots: &[(LedgerRange, Slot)]) -> Option<Damage> {
    let lost = slots.iter().find_map(|(_, slot)| slot.damage().cloned());
    lost.or_else(|| batch::check_name(named, span(slots)?).err())
}

fn span(slots: &[(LedgerRange, Slot)]) -> Option<LedgerRange> {
    Some(slots.first()?.0.hull(slots.last()?.0))
}

#[async_trait]
impl Bucket for LedgerFile {
    fn name(&self) -> &str {
        &self.name
    }

    fn network(&self) -> Option<Network> {
        self.network.clone()
    }

    async fn bounds(&self) -> Result<Option<LedgerRange>, BucketError> {
        Ok(span(&self.slots))
    }

    async fn newest(&self) -> Result<Option<LedgerSeq>, BucketError> {
        Ok(span(&self.slots).map(LedgerRange::last))
    }

    async fn list(&self, range: LedgerRange) -> Result<Listing, BucketError> {
        let slots = self.starting_at(range.first()).iter();
        let mut within = slots.take_while(|(ledgers, _)| ledgers.first() <= range.last());
        let objects = within.by_ref().take(PAGE).map(|(ledgers, slot)| {
            let size = match slot {
                Slot::Intact { len, .. } => *len as u64,
                Slot::Damaged(_) => 0,
            };
            Object { name: self.name.clone(), ledgers: *ledgers, size }
        });
        let objects = objects.collect();
        let before_next = within.next().and_then(|(next, _)| next.first().previous());
        Ok(Listing { objects, through: before_next.unwrap_or(range.last()) })
    }

    async fn fetch(&self, object: &Object) -> Result<Fetched, BucketError> {
        let slot = self.starting_at(object.ledgers.first()).first();
        let ledger = match slot.filter(|(ledgers, _)| *ledgers == object.ledgers) {
            None => Err(io::ErrorKind::NotFound.into()),
            Some((_, Slot::Damaged(damage))) => Ok(Err((**damage).clone())),
            Some(&(_, Slot::Intact { offset, len })) => {
                let data = self.data.clone();
                match blocking(move || read_at(&data, offset, len)).await {
                    Err(cut) if cut.kind() == io::ErrorKind::UnexpectedEof => {
                        Ok(Err(Damage::Truncated))
                    }
                    read => read.map(|xdr| Ok(xdr.into())),
                }
            }
        };
        let ledger = ledger.map_err(|cause| BucketError::from_io(&self.name, cause))?;
        Ok(Fetched::ledger(object.clone(), ledger))
    }
}

fn read_at(file: &File, offset: u64, len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; len];
    file.read_exact_at(&mut bytes, offset)?;
    Ok(bytes)
}
