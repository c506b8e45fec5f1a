//! What the areas share: the corpus, built ledgers, and seeded chance.

use std::path::{Path, PathBuf};
use std::{fs, panic, thread};

use arbitrary::{Arbitrary, Unstructured};
use bytes::Bytes;
use ledgerproof_core::lake::LakeLedger;
use ledgerproof_core::layout::Layout;
use ledgerproof_core::{ExtractError, LedgerSeq, Limits, Network, extract, xdr};
use ledgerproof_fixtures::{Chain, Format, LedgerParts, Op, Tx, id};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use stellar_xdr::{Asset, LedgerCloseMeta, TransactionMeta, TransactionMetaV4};

/// The network of stellar-core's own tests.
pub(crate) fn standalone() -> Network {
    Network::from_passphrase("(V) (;,,;) (V)")
}

/// The objects of a bucket, oldest first.
fn objects(dir: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort_by(|a, b| b.cmp(a));
    let below =
        paths.into_iter().flat_map(|path| if path.is_dir() { objects(&path) } else { vec![path] });
    below.filter(|path| Layout::parse_key(path.to_str().unwrap()).is_some()).collect()
}

fn ledgers_of(object: &Path) -> Vec<Bytes> {
    const BATCH_HEAD: usize = 12;
    let batch = zstd::decode_all(&fs::read(object).unwrap()[..]).unwrap();
    let mut rest = Bytes::from(batch).slice(BATCH_HEAD..);
    let mut ledgers = Vec::new();
    while !rest.is_empty() {
        ledgers.push(rest.split_to(xdr::measure_ledger(&rest, &Limits::default()).unwrap().len));
    }
    ledgers
}

/// Every ledger of a bucket, oldest first.
pub(crate) fn bucket(dir: &Path) -> impl Iterator<Item = Bytes> + use<> {
    objects(dir).into_iter().flat_map(|object| ledgers_of(&object))
}

pub(crate) fn pubnet_ledger(corpus: &Path, ledger: u32) -> Bytes {
    let key = Layout::new(1, 64_000).unwrap().key(LedgerSeq(ledger));
    ledgers_of(&corpus.join("ledgers/pubnet").join(key)).remove(0)
}

/// The ledgers of one of stellar-core's record-marked streams.
pub(crate) fn core_stream(corpus: &Path, name: &str) -> Vec<Bytes> {
    let mut rest = Bytes::from(fs::read(corpus.join("core-streams").join(name)).unwrap());
    let mut ledgers = Vec::new();
    while let Some(mark) = rest.first_chunk() {
        let len = (u32::from_be_bytes(*mark) & !(1 << 31)) as usize;
        ledgers.push(rest.split_to(4 + len).slice(4..));
    }
    ledgers
}

pub(crate) fn json_lines(path: &Path) -> Vec<serde_json::Value> {
    fs::read_to_string(path)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

pub(crate) fn decode<T: stellar_xdr::ReadXdr>(bytes: &[u8]) -> T {
    xdr::decode(bytes, &Limits::default()).unwrap()
}

pub(crate) fn extract_on(
    network: &Network,
    ledger: impl Into<Bytes>,
) -> Result<LakeLedger, ExtractError> {
    extract(ledger.into(), network, &Limits::default())
}

/// The number of the first ledger of [`chain`].
pub(crate) const FIRST: LedgerSeq = LedgerSeq(700);

/// Its ledgers have only the changes and events that a test states.
pub(crate) fn chain(format: Format) -> Chain {
    Chain::new(&Network::generated(), FIRST).format(format).verbatim()
}

/// The rows of a ledger of [`chain`].
pub(crate) fn rows(ledger: &LedgerCloseMeta) -> LakeLedger {
    extract_on(&Network::generated(), ledger.bytes()).unwrap()
}

pub(crate) fn payment(amount: i64) -> Op {
    Op::payment(id::account("bob"), &Asset::Native, amount)
}

pub(crate) fn by_alice(op: Op) -> Tx {
    Tx::new(id::account("alice"), [op])
}

pub(crate) fn v4(meta: &mut TransactionMeta) -> &mut TransactionMetaV4 {
    let TransactionMeta::V4(meta) = meta else { panic!("not meta v4") };
    meta
}

/// Runs a test on the stack that the limits ask for.
pub(crate) fn with_stack(test: impl FnOnce() + Send + 'static) {
    let thread = thread::Builder::new().stack_size(Limits::default().stack_bytes()).spawn(test);
    thread.unwrap().join().unwrap_or_else(|failure| panic::resume_unwind(failure));
}

/// Tries the same cases on every run.
pub(crate) fn for_all<S: Strategy>(cases: u32, inputs: &S, test: impl Fn(S::Value)) {
    let config =
        Config { cases, failure_persistence: None, max_shrink_iters: 50, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let outcome = runner.run(inputs, |input| {
        test(input);
        Ok(())
    });
    outcome.unwrap();
}

/// Draws values of any XDR type from a seed.
pub(crate) struct Values {
    entropy: Vec<u8>,
    start: usize,
}

impl Values {
    const WINDOW: usize = 8 << 10;

    pub(crate) fn new(seed: u64) -> Self {
        let mut entropy = vec![0; 2 * Self::WINDOW];
        ChaCha8Rng::seed_from_u64(seed).fill_bytes(&mut entropy);
        // A list goes on, and an option is filled, when the next byte is odd: make that 5 in 8.
        for byte in entropy.iter_mut().filter(|byte| **byte & 6 == 0) {
            *byte |= 1;
        }
        Self { entropy, start: 0 }
    }

    /// Each value gets a full window, so that a large one does not leave the next one empty.
    pub(crate) fn draw<T: for<'a> Arbitrary<'a>>(&mut self) -> T {
        self.start = (self.start + 101) % Self::WINDOW;
        T::arbitrary(&mut Unstructured::new(&self.entropy[self.start..][..Self::WINDOW])).unwrap()
    }
}

/// One thing that can happen to bytes. Most aim at whole words, where tags and lengths are.
#[derive(Clone, Debug)]
pub(crate) enum Damage {
    FlipBit(Index, u8),
    SetWord(Index, i32),
    NudgeWord(Index, i32),
    DropWord(Index),
    InsertWord(Index, i32),
    Cut(Index),
}

impl Damage {
    pub(crate) fn any() -> impl Strategy<Value = Self> {
        let at = any::<Index>;
        let word = || prop_oneof![6 => -2..30, 1 => 30..110, 1 => any::<i32>()];
        prop_oneof![
            3 => (at(), 0..8_u8).prop_map(|(at, bit)| Self::FlipBit(at, bit)),
            4 => (at(), word()).prop_map(|(at, word)| Self::SetWord(at, word)),
            4 => (at(), prop_oneof![Just(-1), Just(1)]).prop_map(|(at, by)| Self::NudgeWord(at, by)),
            1 => at().prop_map(Self::DropWord),
            1 => (at(), word()).prop_map(|(at, word)| Self::InsertWord(at, word)),
            1 => at().prop_map(Self::Cut),
        ]
    }

    /// Spares the first `from` bytes.
    pub(crate) fn done_to(&self, bytes: &[u8], from: usize) -> Vec<u8> {
        let mut bytes = bytes.to_vec();
        let len = bytes.len() - from;
        let word = |at: &Index| from + at.index(len / 4) * 4;
        let mut replace = |at: usize, old: usize, new: &[u8]| {
            drop(bytes.splice(at..at + old, new.iter().copied()));
        };
        match self {
            Self::SetWord(at, value) => replace(word(at), 4, &value.to_be_bytes()),
            Self::DropWord(at) => replace(word(at), 4, &[]),
            Self::InsertWord(at, value) => replace(word(at), 0, &value.to_be_bytes()),
            Self::NudgeWord(at, by) => {
                let target = bytes[word(at)..].first_chunk_mut().unwrap();
                *target = i32::from_be_bytes(*target).wrapping_add(*by).to_be_bytes();
            }
            Self::FlipBit(at, bit) => bytes[from + at.index(len)] ^= 1 << bit,
            Self::Cut(at) => bytes.truncate(from + at.index(len)),
        }
        bytes
    }
}
