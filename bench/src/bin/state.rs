//! Times `state decode` over a generated bucket list against gunzip and SHA-256 alone, and reports
//! its peak memory.

use std::{
    env,
    fs::{self, File},
    io::{self, BufWriter, Read, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};
use ledgerproof_core::{Hash, state::bucket_list_hash};
use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};
use serde_json::json;
use sha2::{Digest, Sha256};
use stellar_xdr as xdr;
use stellar_xdr::{LedgerEntryData as Data, ScVal, WriteXdr};

const CHECKPOINT: u32 = 63;
const BUCKETS: u32 = 22;
const PROTOCOL: u32 = 22;
/// A made entry takes about this much.
const RECORD_BYTES: u64 = 133;
const MAX_CPU_RATIO: f64 = 2.0;
const MAX_PEAK_MIB: f64 = 512.0;

/// Each kind of entry in the order of their types, with its share in thousandths.
const KINDS: [(u64, MakeEntry); 4] = [(300, account), (449, trustline), (1, offer), (250, balance)];

type MakeEntry = fn(key: [u8; 32], noise: u64) -> Data;

#[derive(Parser)]
struct Args {
    /// The size of the list, unzipped
    #[arg(long, default_value_t = 2_000)]
    megabytes: u64,
    /// What to print. A thousandth of the entries are offers
    #[arg(long, default_value = "offers")]
    table: String,
    #[arg(long)]
    json: bool,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let archive = tempfile::tempdir()?;
    let files = generate(archive.path(), args.megabytes * 1_000_000 / RECORD_BYTES)?;

    let before = cpu_seconds(UsageWho::RUSAGE_SELF)?;
    let bytes: u64 = files.iter().map(|file| gunzip_and_hash(file)).sum::<io::Result<u64>>()?;
    let floor = cpu_seconds(UsageWho::RUSAGE_SELF)? - before;

    let mut decode = Command::new(env::current_exe()?.with_file_name("ledgerproof"));
    decode.args(["state", "decode", ".", "--network", "pubnet", "--table", &args.table]);
    decode.args(["--at", &CHECKPOINT.to_string()]).current_dir(archive.path());
    let done = decode.env_clear().env("TMPDIR", archive.path()).stdout(Stdio::null()).output();
    let done = done.context("cannot run ledgerproof")?;
    ensure!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    let cpu = cpu_seconds(UsageWho::RUSAGE_CHILDREN)?;
    let peak_mib =
        f64::from(u32::try_from(getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss())?) / 1024.0;

    let ratio = cpu / floor;
    if args.json {
        let figures = json!({"bytes": bytes, "floor_cpu_seconds": floor, "cpu_seconds": cpu,
            "cpu_ratio": ratio, "peak_mib": peak_mib});
        println!("{figures}");
    } else {
        println!("{} MB in {BUCKETS} buckets, printing {}", bytes / 1_000_000, args.table);
        println!("gunzip and SHA-256  {floor:.2} s of CPU");
        println!("state decode        {cpu:.2} s, or {ratio:.2} times (target: {MAX_CPU_RATIO})");
        println!("peak memory         {peak_mib:.0} MiB (target: {MAX_PEAK_MIB})");
    }
    ensure!(ratio <= MAX_CPU_RATIO && peak_mib <= MAX_PEAK_MIB, "a target was missed");
    Ok(())
}

fn cpu_seconds(who: UsageWho) -> Result<f64> {
    let usage = getrusage(who)?;
    let millis = (usage.user_time() + usage.system_time()).num_milliseconds();
    Ok(f64::from(u32::try_from(millis)?) / 1e3)
}

fn gunzip_and_hash(file: &Path) -> io::Result<u64> {
    let mut reader = MultiGzDecoder::new(File::open(file)?);
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 128 << 10];
    let mut total = 0;
    while let len @ 1.. = reader.read(&mut buffer)? {
        hasher.update(&buffer[..len]);
        total += len as u64;
    }
    std::hint::black_box(hasher.finalize());
    Ok(total)
}

/// Writes a history archive of one checkpoint, and gives its buckets' files. Each bucket has twice
/// the entries of the one before, and all its keys.
fn generate(root: &Path, entries: u64) -> Result<Vec<PathBuf>> {
    let write = |age| move || write_bucket(root, entries / 2, 1_usize << (BUCKETS - 1 - age));
    let buckets = thread::scope(|scope| {
        let writers: Vec<_> = (0..BUCKETS).map(|age| scope.spawn(write(age))).collect();
        let written = writers.into_iter().map(|it| it.join().ok().context("a writer failed")?);
        written.collect::<Result<Vec<_>>>()
    })?;
    let (hashes, files): (Vec<_>, Vec<_>) = buckets.into_iter().unzip();
    let levels: &[[Hash; 2]] = hashes.as_chunks().0;

    let header = xdr::LedgerHeader {
        ledger_version: PROTOCOL,
        ledger_seq: CHECKPOINT,
        bucket_list_hash: bucket_list_hash(levels, None).0.into(),
        ..Default::default()
    };
    let hash = Hash::of([header.to_xdr(xdr::Limits::none())?]).0.into();
    let name = format!("{CHECKPOINT:08x}");
    let headers = File::create(path_of(root, "ledger", &name, "xdr.gz")?)?;
    let mut headers = GzEncoder::new(headers, Compression::fast());
    headers.write_all(&marked(&xdr::LedgerHeaderHistoryEntry {
        hash,
        header,
        ..Default::default()
    })?)?;
    headers.finish()?;
    let listed: Vec<_> =
        levels.iter().map(|[curr, snap]| json!({"curr": curr, "snap": snap})).collect();
    let state = json!({"currentLedger": CHECKPOINT, "currentBuckets": listed});
    fs::write(path_of(root, "history", &name, "json")?, state.to_string())?;
    Ok(files)
}

/// Has every `step`th of `keys` keys.
fn write_bucket(root: &Path, keys: u64, step: usize) -> Result<(Hash, PathBuf)> {
    let unnamed = root.join(format!("bucket-{step}"));
    let gzip = GzEncoder::new(File::create(&unnamed)?, Compression::new(2));
    let mut file = BufWriter::with_capacity(256 << 10, gzip);
    let mut hasher = Sha256::new();
    for (share, make) in KINDS {
        let count = (keys * share / 1_000).max(1);
        for number in (0..count).step_by(step) {
            let noise = Hash::of([number.to_be_bytes()]);
            let mut key = noise.0;
            key[..8].copy_from_slice(&(number * (u64::MAX / count)).to_be_bytes());
            let last_modified_ledger_seq = u32::try_from(step)?;
            let data = make(key, noise.prefix());
            let entry = xdr::LedgerEntry { last_modified_ledger_seq, data, ..Default::default() };
            let record = marked(&xdr::BucketEntry::Liveentry(entry))?;
            hasher.update(&record);
            file.write_all(&record)?;
        }
    }
    file.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?;
    let hash = Hash(hasher.finalize().into());
    let path = path_of(root, "bucket", &hash.to_string(), "xdr.gz")?;
    fs::rename(unnamed, &path)?;
    Ok((hash, path))
}

fn path_of(root: &Path, kind: &str, name: &str, extension: &str) -> io::Result<PathBuf> {
    let folder = root.join(kind).join(&name[..2]).join(&name[2..4]).join(&name[4..6]);
    fs::create_dir_all(&folder)?;
    Ok(folder.join(format!("{kind}-{name}.{extension}")))
}

fn marked(value: &impl WriteXdr) -> Result<Vec<u8>> {
    let mut record = Vec::with_capacity(256);
    record.extend([0; 4]);
    value.write_xdr(&mut xdr::Limited::new(&mut record, xdr::Limits::none()))?;
    let mark = u32::try_from(record.len() - 4)? | 1 << 31;
    record[..4].copy_from_slice(&mark.to_be_bytes());
    Ok(record)
}

fn account_id(key: [u8; 32]) -> xdr::AccountId {
    xdr::AccountId(xdr::PublicKey::PublicKeyTypeEd25519(key.into()))
}

fn amount(noise: u64) -> i64 {
    (noise >> 28).cast_signed()
}

/// One of 256 assets or tokens.
fn token(noise: u64) -> [u8; 32] {
    Hash::of([&noise.to_be_bytes()[7..]]).0
}

fn account(key: [u8; 32], noise: u64) -> Data {
    let account_id = account_id(key);
    Data::Account(xdr::AccountEntry { account_id, balance: amount(noise), ..Default::default() })
}

fn trustline(key: [u8; 32], noise: u64) -> Data {
    let asset =
        xdr::AlphaNum4 { asset_code: xdr::AssetCode4(*b"COIN"), issuer: account_id(token(noise)) };
    Data::Trustline(xdr::TrustLineEntry {
        account_id: account_id(key),
        asset: xdr::TrustLineAsset::CreditAlphanum4(asset),
        balance: amount(noise),
        limit: i64::MAX,
        ..Default::default()
    })
}

fn offer(key: [u8; 32], noise: u64) -> Data {
    let seller_id = account_id(key);
    Data::Offer(xdr::OfferEntry { seller_id, amount: amount(noise), ..Default::default() })
}

fn balance(key: [u8; 32], noise: u64) -> Data {
    let contract = |id: [u8; 32]| xdr::ScAddress::Contract(xdr::ContractId(id.into()));
    let tag = ScVal::Symbol(xdr::ScSymbol("Balance".try_into().unwrap_or_default()));
    Data::ContractData(xdr::ContractDataEntry {
        contract: contract([key[0]; 32]),
        key: ScVal::Vec(vec![tag, ScVal::Address(contract(key))].try_into().ok()),
        durability: xdr::ContractDataDurability::Persistent,
        val: i128::from(amount(noise)).into(),
        ..Default::default()
    })
}
