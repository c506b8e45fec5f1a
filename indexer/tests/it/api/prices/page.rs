//! The page's view of an asset.

use ledgerproof_fixtures::id;

use super::{UNIT, XLM, deploy, eight_hours, issued, key, swap, trade, xlm_market};
use crate::api::{
    Server,
    browser::{Browser, DESKTOP, PHONE},
    ingested, items, plain, without_lake,
};

#[test]
fn an_asset_shows_its_price_as_firm_or_indicative_and_a_code_names_no_asset() {
    let Some(mut browser) = Browser::start() else { return };
    let [nine, unseen] = ["nine", "unseen"].map(id::contract);
    let dollar = key(&issued("USDC"));
    let forged = id::asset("USDC", &id::account("forger"));
    let (_indexer, server) = eight_hours(|turn| {
        let mut txs = xlm_market();
        txs.push(trade("forger", (&forged, 4 * UNIT), (&XLM, UNIT)));
        txs.extend((turn == 0).then(|| deploy(nine, 9, "<i>N</i>", "<b>Nine</b>")));
        for token in [nine, unseen] {
            txs.push(swap("alice", [token, dollar], [3_000_000_000, 60_000_000], [1, 1]));
        }
        txs
    });
    for width in [DESKTOP, PHONE] {
        browser.resize(width);
        browser.open(&server, "").search("xlm");
        browser.shows(&["Price\n0.25", "Firm", "8 trades on sdex", "$300,0", "which is not now"]);
        browser.shows(&["Its balances are not stored", "--watch native"]);
        assert_eq!(browser.count(".candle"), 25);

        browser.search("usdc").shows(&["Assets called usdc", "Check the issuer"]);
        assert_eq!(browser.count("#view li"), 2);
        browser.click("USDC:").shows(&[&id::asset_name(&forged), "Indicative"]);

        browser.search(&nine.to_string());
        browser.shows(&["Price\n2\n", "Decimals\n9", "It calls itself <b>Nine</b>"]);
        browser.search(&unseen.to_string()).click("As an asset");
        browser.shows(&["Price\n–", "Decimals\nunknown", "in smallest units"]);
    }
}

#[test]
fn a_watched_asset_shows_its_largest_holders_and_says_that_some_may_be_missing() {
    let Some(mut browser) = Browser::start() else { return };
    let (indexer, _) = ingested(without_lake(), 4);
    let server = Server::start(&indexer, &[]);
    let holders = items(&server.get("/v1/assets/XLM/holders?limit=2")["data"]);
    let shortened = |at: usize| {
        let address = plain(&holders[at]["holder"]);
        format!("{}…{}", &address[..5], &address[address.len() - 4..])
    };
    browser.resize(PHONE);
    browser.open(&server, "#/asset/native");
    browser.shows(&[
        &format!("Largest holders\n{}", shortened(0)),
        &shortened(1),
        "may be missing",
    ]);
}
