//! One file for each command. Its `Args` carries its help, with an example.

mod anchor;
mod backup;
mod check_proof;
mod checkpoint;
mod completions;
mod decode;
mod demo;
mod digest;
mod exchanges;
mod export;
mod fixture;
mod follow;
#[cfg_attr(not(feature = "hypercore"), path = "hypercore_absent.rs")]
mod hypercore;
mod ingest;
mod markets;
mod migrate;
mod mirror;
mod price;
mod prove;
mod prune;
mod rebuild;
mod registry;
mod repair;
mod restore;
mod serve;
mod source;
mod sql;
mod stack;
mod state;
mod statement;
mod status;
mod summary;
mod verify;
mod wasm;
mod watching;

use anyhow::Result;
use clap::Subcommand;

use crate::{context::Context, exit::Exit};

const BUCKET_HELP: &str = "Where the ledgers are: a galexie store (s3://name/prefix, \
    gs://name/prefix, https://host/path or a folder), a file, or the public pubnet or testnet";

#[derive(Subcommand)]
pub(crate) enum Command {
    Demo(demo::Args),
    Decode(decode::Args),
    Export(export::Args),
    Ingest(ingest::Args),
    Verify(verify::Args),
    Repair(repair::Args),
    Rebuild(rebuild::Args),
    Status(status::Args),
    Digest(digest::Args),
    Sql(sql::Args),
    Serve(serve::Args),
    Price(price::Args),
    Markets(markets::Args),
    Anchor(anchor::Args),
    Statement(statement::Args),
    Prove(prove::Args),
    CheckProof(check_proof::Args),
    State(state::Args),
    Source(source::Args),
    Registry(registry::Args),
    Wasm(wasm::Args),
    Fixture(fixture::Args),
    Mirror(mirror::Args),
    Exchanges(exchanges::Args),
    Hypercore(hypercore::Args),
    Prune(prune::Args),
    Backup(backup::Args),
    Restore(restore::Args),
    Migrate(migrate::Args),
    Stack(stack::Args),
    Completions(completions::Args),
}

impl Command {
    pub(crate) async fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Decode(args) => args.run(context).await,
            Self::Export(args) => args.run(context).await,
            Self::Ingest(args) => args.run(context).await,
            Self::Demo(args) => args.run(context).await,
            Self::Verify(args) => args.run(context).await,
            Self::Repair(args) => args.run(context).await,
            Self::Wasm(args) => args.run(context).await,
            Self::Rebuild(args) => args.run(context).await,
            Self::Status(args) => args.run(context).await,
            Self::Digest(args) => args.run(context).await,
            Self::Sql(args) => args.run(context).await,
            Self::Serve(args) => args.run(context).await,
            Self::Price(args) => args.run(context).await,
            Self::Markets(args) => args.run(context).await,
            Self::Anchor(args) => args.run(context).await,
            Self::Statement(args) => args.run(context).await,
            Self::Prove(args) => args.run(context).await,
            Self::CheckProof(args) => args.run(context),
            Self::State(args) => args.run(context).await,
            Self::Source(args) => args.run(context).await,
            Self::Registry(args) => args.run(context).await,
            Self::Fixture(args) => args.run(context).await,
            Self::Mirror(args) => args.run(context).await,
            Self::Exchanges(args) => args.run(context).await,
            Self::Hypercore(args) => args.run(context).await,
            Self::Prune(args) => args.run(context).await,
            Self::Backup(args) => args.run(context).await,
            Self::Restore(args) => args.run(context).await,
            Self::Migrate(args) => args.run(context).await,
            Self::Stack(args) => args.run(context).await,
            Self::Completions(args) => args.run(),
        }
    }
}
