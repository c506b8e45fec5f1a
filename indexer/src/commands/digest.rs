use anyhow::Result;

use crate::{
    context::Context,
    exit::Exit,
    ledgers::RangeFlags,
    output::{self, Format},
};

/// Print digests of the stored rows, which are equal on any two honest deployments of one export
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ledgerproof digest --from 63092982 --to 63093001")]
pub(crate) struct Args {
    #[command(flatten)]
    range: RangeFlags,

    #[arg(long, default_value = "text")]
    format: Format,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        self.range.numbered()?;
        let stores = context.stores().await?;
        let digest =
            stores.pipeline().digest(self.range.in_stores(stores.pipeline()).await?).await?;
        let rows = digest
            .tables()
            .map(|it| [it.table.to_owned(), it.rows.to_string(), it.digest.to_string()]);
        match self.format {
            Format::Json => output::print_json(&digest)?,
            Format::Text => output::print(output::table(["table", "rows", "digest"], rows))?,
        }
        Ok(Exit::Done)
    }
}
