//! History archives, and the helpers that their tests share.

mod access;
mod anchors;

use std::{
    fs,
    io::{Read, Write},
    path::{Path, PathBuf},
};

use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};
use ledgerproof_containers::testing::corpus;
use ledgerproof_core::{LedgerRange, LedgerSeq};
use ledgerproof_ingest::archive::{Archive, ArchiveLocation, ArchiveOptions};

fn real(name: &str) -> Option<PathBuf> {
    corpus().map(|corpus| corpus.join("archives").join(name))
}

async fn open(folders: &[&Path]) -> Archive {
    let locations: Vec<_> = folders.iter().map(|it| ArchiveLocation::Folder(it.into())).collect();
    Archive::open(&locations, &ArchiveOptions::default()).await.unwrap()
}

fn range(first: u32, last: u32) -> LedgerRange {
    LedgerRange::new(LedgerSeq(first), LedgerSeq(last)).unwrap()
}

fn marked(records: &[Vec<u8>]) -> Vec<u8> {
    let mark = |record: &Vec<u8>| (u32::try_from(record.len()).unwrap() | 1 << 31).to_be_bytes();
    records.iter().flat_map(|record| [&mark(record)[..], record].concat()).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn read_records(path: &Path) -> Vec<Vec<u8>> {
    let mut bytes = Vec::new();
    MultiGzDecoder::new(fs::File::open(path).unwrap()).read_to_end(&mut bytes).unwrap();
    let mut rest = &bytes[..];
    let mut records = Vec::new();
    while let Some((mark, after)) = rest.split_first_chunk() {
        let record;
        (record, rest) = after.split_at((u32::from_be_bytes(*mark) & !(1 << 31)) as usize);
        records.push(record.to_vec());
    }
    records
}

fn write(path: &Path, bytes: &[u8]) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}
