use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::Read,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result};
use ledgerproof_core::{
    ContractId, LedgerRange, Network, RangeSet,
    draft::{Draft, Spec},
    project::Declaration,
};
use ledgerproof_ingest::{Stores, bucket::Location};

use super::search::Search;
use crate::{
    config::{Config, typed_path},
    context::Context,
    exit::{Exit, ensure_usage, usage},
    ledgers::RangeFlags,
    output,
};

/// Unoptimised builds are far larger than the network takes.
const MAX_WASM_BYTES: u64 = 64 << 20;

/// Print the settings that index some contracts, with a typed view for each event
///
/// Shapes come from the builds' specs, and otherwise from the events in the lake or the bucket. Of
/// the ledgers that the lake has indexed, it reads only those in which the contracts emit.
///
/// Without --contract, it prints the events that a source of the settings file still lacks.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ledgerproof source init shop --contract C… --wasm shop.wasm >> ledgerproof.toml
  ledgerproof source init shop --contract C… pubnet --since 1h >> ledgerproof.toml
  ledgerproof source init shop >> ledgerproof.toml")]
pub(super) struct Args {
    /// The source's name, which begins those of its views
    name: String,

    /// Read for the ledgers that the lake does not keep
    bucket: Option<Location>,

    /// The contracts to index. Separate them by commas, or repeat the flag
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',')]
    contract: Vec<ContractId>,

    /// A build that they run or ran. Its hash counts as audited. May be repeated
    #[arg(long, value_name = "FILE", value_parser = typed_path)]
    wasm: Vec<PathBuf>,

    #[command(flatten)]
    range: RangeFlags,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        let Self { name, bucket, contract, wasm, range } = self;
        range.numbered()?;
        let workers = &context.options.workers;
        let has_builds = !wasm.is_empty();
        let read_specs = move || wasm.iter().map(|path| read_spec(path)).collect::<Result<_>>();
        let specs = workers.run(read_specs).await??;
        let declared = context.config.sources.get(&name);
        let extended = declared.filter(|_| contract.is_empty());
        ensure_usage!(
            extended.is_some() || !contract.is_empty(),
            "the settings have no [sources.{name}] to add to: give --contract"
        );
        if declared.is_some() && extended.is_none() {
            let taken = format!(
                "the settings have [sources.{name}] already. List more contracts there, and leave \
                 out --contract to get just the events that it lacks"
            );
            ensure_usage!(!prints_into_settings(context), "{taken}");
            tracing::warn!("{taken}");
        }

        let has_lake = context.flags.lake.as_deref() != Some("none");
        let stores =
            if has_lake || extended.is_some() { context.filled_stores().await? } else { None };
        let contracts = match extended {
            Some(declaration) => members(&name, declaration, stores.as_ref()).await?,
            None => BTreeSet::from_iter(contract),
        };
        let draft = Draft::new(&name, contracts.clone(), specs, context.limits());
        let draft = extended.into_iter().fold(draft, |draft, declared| draft?.extending(declared));
        let mut draft = draft.map_err(usage)?;

        let mut ledgers = RangeSet::new();
        let mut unread = RangeSet::new();
        if let Some(search) =
            Search::plan(context, stores, bucket.as_ref(), &range, &contracts).await?
        {
            (draft, unread) = search.observe(draft, workers).await?;
            ledgers = search.ledgers.difference(&unread);
        } else {
            ensure_usage!(
                has_builds && range.is_open(),
                "there are no ledgers to find events in: ingest first, give a BUCKET, or give --wasm alone"
            );
        }

        let others = context.config.sources.clone();
        let searched = describe(&ledgers, &unread);
        let section =
            workers.run(move || draft.finish(&searched, &others)).await?.map_err(usage)?;
        for warning in &section.warnings {
            tracing::warn!("{warning}");
        }
        output::print(section.toml)?;
        Ok(Exit::unless_failed(unread.is_empty()))
    }
}

/// The listed contracts, and those that the stores know its factories to have announced.
async fn members(
    name: &str,
    declaration: &Declaration,
    stores: Option<&(Stores, Network)>,
) -> Result<BTreeSet<ContractId>> {
    let mut contracts = &declaration.contracts | &declaration.factories;
    if let Some((stores, _)) = stores {
        let (_, sources) = stores.pipeline().sources().load().await?;
        let own = sources.iter().filter(|source| source.name() == name);
        contracts.extend(own.flat_map(|source| source.announced.within(LedgerRange::ALL)));
    }
    Ok(contracts)
}

/// A second section of one name would leave the file unreadable to every command.
fn prints_into_settings(context: &Context) -> bool {
    let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    let settings = identity(Config::path(context.flags.config.as_deref()));
    settings.is_some() && settings == identity(Path::new("/dev/stdout"))
}

fn describe(searched: &RangeSet, unread: &RangeSet) -> String {
    let searched = if searched.is_empty() {
        "No ledger was read, and a spec leaves out the events that are sent with `publish`."
            .to_owned()
    } else {
        format!("Events were looked for in ledgers {searched:.3}. Others may hold other shapes.")
    };
    if unread.is_empty() {
        searched
    } else {
        format!("{searched} Ledgers {unread:.3} could not be read.")
    }
}

fn read_spec(path: &Path) -> Result<Spec> {
    let shown = path.display();
    let mut wasm = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_WASM_BYTES + 1).read_to_end(&mut wasm));
    let bytes = read.with_context(|| format!("cannot read {shown}"))? as u64;
    ensure_usage!(
        bytes <= MAX_WASM_BYTES,
        "{shown} is too large: it has over {MAX_WASM_BYTES} bytes"
    );
    Spec::from_wasm(&wasm).map_err(|why| {
        usage(format!("{shown}: {why}. Without --wasm, shapes come from the events seen"))
    })
}
