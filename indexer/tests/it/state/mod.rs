//! `state decode`, `state load` and the `state` gate.

mod archives;
mod decode;
mod gate;
mod load;

use ledgerproof_core::{ContractId, Hash, LedgerSeq, Network};
use ledgerproof_fixtures::{BucketList, Chain, Op, Tx, encode, entry, event, id, val};
use stellar_xdr::{Asset, LedgerCloseMeta, LedgerEntry};

use crate::support::Indexer;

/// The made chain has the checkpoints 63 and 127.
const FIRST: u32 = 60;
const LAST: u32 = 130;
const AUDITED_PAIR: &str = "18051456816b66f12e773a56f77c5794fac1b1fb7ab6e22d4fad5a412770f73e";

fn usd() -> Asset {
    id::asset("USD", &id::account("issuer"))
}

fn eur() -> Asset {
    id::asset("EUR", &id::account("issuer"))
}

/// A Soroswap pair that was deployed long ago, and its instance.
fn pair() -> (ContractId, LedgerEntry) {
    let network = Network::generated();
    let factory = "CA4HEQTL2WPEUYKYKCDOHCDNIV4QHNJ7EL4J4NQ6VADP7SYHVRYZ7AW2".parse().unwrap();
    let tokens = ["a", "b"].map(|name| val::address(id::contract(name)));
    let salt = Hash::of(tokens.iter().map(encode));
    let pair = id::deployed(&network, network.stand_in(factory), salt.0);
    let values = tokens.into_iter().chain([val::i128(700), val::i128(900)]);
    let code: Hash = AUDITED_PAIR.parse().unwrap();
    (pair, entry::instance(pair, code.0.into(), (0..).map(val::u32).zip(values)))
}

/// Alice pays Bob a dollar in every tenth ledger, and is issued 500 in ledger 95. Carol lies still.
/// In ledger 105 the pair trades, in a call that shows nothing of where it came from.
fn story(indexer: &Indexer) -> Vec<LedgerCloseMeta> {
    let network = Network::generated();
    let [alice, bob, carol, issuer] = ["alice", "bob", "carol", "issuer"].map(id::account);
    let (pair, instance) = pair();
    let mut entries = vec![
        entry::trustline(&alice, &usd(), 100),
        entry::trustline(&bob, &usd(), 0),
        entry::trustline(&carol, &usd(), 9_000),
        entry::trustline(&carol, &eur(), 42),
    ];
    entries.extend([&alice, &bob, &carol, &issuer].map(|it| entry::account(it, 1_000_000_000)));
    let mut chain = Chain::new(&network, LedgerSeq(FIRST));
    for entry in &entries {
        chain.open(entry.clone());
    }
    let amounts =
        [("amount_0_in", 7), ("amount_1_in", 0), ("amount_0_out", 0), ("amount_1_out", 8)];
    let fields = amounts.map(|(name, amount)| (name, val::i128(amount)));
    let fields = val::map(fields.into_iter().chain([("to", val::address(&bob))]));
    let swap = event::new(pair, [val::string("SoroswapPair"), val::sym("swap")], fields);
    let txs = |ledger: u32| match ledger {
        95 => Some(Tx::new(issuer.clone(), [Op::payment(alice.clone(), &usd(), 500)])),
        105 => Some(Tx::new(bob.clone(), [Op::call(pair, "swap", []).event(swap.clone())])),
        _ if ledger.is_multiple_of(10) && ledger > FIRST => {
            Some(Tx::new(alice.clone(), [Op::payment(bob.clone(), &usd(), 1)]))
        }
        _ => None,
    };
    let mut ledgers: Vec<_> = (FIRST..=LAST).map(|ledger| chain.close(txs(ledger))).collect();
    entries.push(instance);
    let mut list = BucketList::after(LedgerSeq(FIRST - 1), 26, entries);
    list.publish(&mut ledgers, &network, &indexer.dir().join("archive")).unwrap();
    indexer.write_bucket("chain", &ledgers);
    ledgers
}
