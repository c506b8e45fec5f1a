//! Pages through a ledger's events with `stellar-rpc-client`, and fetches the last one's transaction.
//!
//! Usage: `rpc-client URL LEDGER`. It prints what `indexer/tests/rpc_client.py` does.

use std::{env, error::Error};

use sha2::{Digest, Sha256};
use stellar_rpc_client::{Client, EventStart, GetTransactionsRequest, LedgerStart};

const PAGE: usize = 250;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let url = env::args().nth(1).ok_or("no URL")?;
    let ledger: u32 = env::args().nth(2).ok_or("no ledger")?.parse()?;
    let client = Client::new(&url)?;

    let mut start = EventStart::Ledger(ledger);
    let mut last_hash = None;
    loop {
        let page = client.get_events(start, None, &[], &[], Some(PAGE)).await?;
        if page.events.is_empty() {
            break;
        }
        for event in page.events {
            let hash = last_hash.insert(event.tx_hash.ok_or("no txHash")?);
            let names = vec![event.id, hash.clone(), event.contract_id];
            println!("{}", [names, event.topic, vec![event.value]].concat().join(" "));
        }
        start = EventStart::Cursor(page.cursor);
    }

    let network = client.get_network().await?;
    let network_id = Sha256::digest(network.passphrase).into();
    let tx = client.get_transaction(&last_hash.ok_or("no events")?.parse()?).await?;
    let hash = stellar_xdr::Hash(tx.envelope.ok_or("no envelope")?.hash(network_id)?);
    tx.result_meta.ok_or("no meta")?;
    println!("transaction {hash} {} {}", tx.status, tx.ledger.ok_or("no ledger")?);

    let request = GetTransactionsRequest { start_ledger: Some(ledger), pagination: None };
    let transactions = client.get_transactions(request).await?.transactions.len();
    let ledgers = client.get_ledgers(LedgerStart::Ledger(ledger), None, None).await?.ledgers.len();
    let latest = client.get_latest_ledger().await?.sequence;
    println!("{transactions} transactions, {ledgers} ledgers, latest {latest}");
    Ok(())
}
