mod archive;
mod indexed;
mod print;
mod spool;

use anyhow::Result;
use ledgerproof_core::{
    LedgerRange, Network, Party, TypedAsset,
    project::asset_key,
    statement::{Book, Selection, Step},
};
use ledgerproof_ingest::{archive::ArchiveLocation, bucket::Location};

use self::{
    print::{Format, Printer},
    spool::Spool,
};
use crate::{context::Context, exit::Exit, ledgers::RangeFlags};

/// Print what went in and out of an address, with its opening and closing balances
///
/// It reads only the ledgers that mention the address, and needs nothing to be watched. It exits 1
/// unless every ledger of the period was read and the lines add up against the ledger's entries.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ledgerproof statement GCXV6EEBS7ICNTDTPWN2NMCTAG3LTXEHN4PLHUS6MFUKCB4BKAIOZLNX
  ledgerproof statement G… pubnet --since 2026-03-01 --until 2026-03-31 --format csv > march.csv
  ledgerproof statement G… --history-archive ARCHIVE --validators pubnet --from 12000000 --to 12000959")]
pub(crate) struct Args {
    /// An account (G…), a muxed address (M…), a contract (C…), a pool (L…) or a claimable balance (B…)
    address: Party,

    /// Where to read the ledgers that the lake does not keep, or the events that an archive lacks
    bucket: Option<Location>,

    /// Only this asset: XLM, CODE:ISSUER or C…
    #[arg(long)]
    asset: Option<String>,

    /// Every asset but these, such as tokens that a stranger sent
    #[arg(long, value_name = "ASSET", value_delimiter = ',', conflicts_with = "asset")]
    except_asset: Vec<String>,

    /// Only movements with this memo: its text, its id, or its hash in hex
    #[arg(long, allow_hyphen_values = true)]
    memo: Option<String>,

    #[command(flatten)]
    range: RangeFlags,

    /// JSON has smallest units, and the others whole ones
    #[arg(long, value_enum, default_value_t)]
    format: Format,

    /// Use no stores: read this history archive, and trust only the validators' votes in it
    #[arg(long, value_name = "ARCHIVE", requires_all = ["validators", "from", "to"])]
    #[arg(conflicts_with_all = ["since", "until"])]
    history_archive: Vec<ArchiveLocation>,

    /// Whose votes count: pubnet, testnet, or the path of a stellar-core.cfg
    #[arg(long, requires = "history_archive")]
    validators: Option<String>,
}

/// A statement in the making. Its lines wait on disk until their balances are known.
struct Draft {
    book: Book,
    printer: Printer,
    spool: Spool,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        let (draft, anchor) = match &self.validators {
            Some(validators) => {
                let (draft, anchor) = Box::pin(archive::read(&self, validators, context)).await?;
                (draft, Some(anchor))
            }
            None => (Box::pin(indexed::read(&self, context)).await?, None),
        };
        let Draft { book, printer, spool } = draft;
        let statement = book.finish();
        printer.print(&statement, anchor.as_ref(), spool)?;
        Ok(Exit::unless_failed(statement.complete))
    }

    /// `checked` is the period and whatever else must add up.
    fn draft(&self, period: LedgerRange, checked: LedgerRange, network: &Network) -> Result<Draft> {
        let asset = self.asset.as_deref();
        let key = asset.map(|asset| asset_key(asset, network)).transpose()?;
        let except = self.except_asset.iter().map(|asset| asset_key(asset, network));
        let except = except.collect::<Result<_, _>>()?;
        let selection =
            Selection { party: self.address, asset: key, except, memo: self.memo.clone() };
        let printer = Printer::new(self.format, selection.clone());
        let mut book = Book::new(selection, period, checked, network);
        if let Some(name) = asset.and_then(|asset| asset.parse::<TypedAsset>().ok()?.into_classic())
        {
            book.name_asset(&name, network);
        }
        Ok(Draft { book, printer, spool: Spool::new()? })
    }
}

impl Draft {
    fn add(&mut self, step: Step) -> Result<()> {
        for line in self.book.add(step) {
            self.spool.push(line.movement.asset, line.change, &self.printer.cells(&line))?;
        }
        Ok(())
    }
}
