//! Runs the simulation, which lives among the tests of `ingest`.

use crate::shell;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Replay one seed, and print its every step
    #[arg(long, value_name = "N", conflicts_with_all = ["seeds", "planted"])]
    seed: Option<u32>,
    /// Run this many seeds, from 0
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..))]
    seeds: u32,
    /// Run them against each planted bug, and count those that catch it
    #[arg(long)]
    planted: bool,
}

pub(crate) fn run(options: &Options) -> anyhow::Result<()> {
    let seeds = match options.seed.map(u64::from) {
        Some(seed) => seed..seed + 1,
        None => 0..options.seeds.into(),
    };
    let tests = if options.planted { "simulation::planted_" } else { "simulation::every_seed_" };
    let mut command = shell::cargo(&["test", "--package", "ledgerproof-ingest", "--test", "it"]);
    command.args([tests, "--", "--nocapture"]);
    shell::run(command.env("LEDGERPROOF_SIMULATION_SEEDS", format!("{seeds:?}")))
}
