//! A database belongs to one source.

use ledgerproof_mirror::{Error, MassDeletion, WriteMode};

use crate::rig::{DUAL, ITEM, Rig};

const FORGET_OWNER: &str = "DELETE FROM DB._progress WHERE entity = '(owner)'";

#[tokio::test]
async fn no_command_of_another_source_changes_a_row_or_calls_it_current() {
    let rig = Rig::with(DUAL, 100).await;
    rig.sync().await;
    let rival = rig.rival().await;
    rival.items(|items| items.retain(|row| row[1].as_u64() < Some(900)));
    rival.put("r1", 10, "other");

    let mirror = rival.mirror();
    let blocks = "0:999".parse().unwrap();
    let refusals = [
        mirror.sync(&[]).await.err(),
        mirror.follow(&[], std::future::pending()).await.err(),
        mirror.reconcile(&[], MassDeletion::Allow, WriteMode::Plan).await.err(),
        mirror.reconcile(&[], MassDeletion::Allow, WriteMode::Write).await.err(),
        mirror.repair(ITEM, blocks, MassDeletion::Allow, WriteMode::Write).await.err(),
        mirror.reprocess(ITEM, WriteMode::Write).await.err(),
        mirror.status().await.err(),
    ];
    assert!(refusals.iter().all(|it| matches!(it, Some(Error::OtherSource(_)))), "{refusals:?}");
    assert_eq!(rival.findings().await, ["schema Different -"]);
    rig.assert_mirrored().await;

    mirror.adopt().await.unwrap();
    rival.sync().await;
    rival.assert_mirrored().await;
    assert!(matches!(rig.mirror().sync(&[]).await, Err(Error::OtherSource(_))));
}

#[tokio::test]
async fn a_database_that_records_no_source_goes_to_the_one_that_has_its_rows() {
    let rig = Rig::with(DUAL, 20).await;
    rig.sync().await;
    rig.execute(FORGET_OWNER).await;
    let rival = rig.rival().await;
    rival.items(|items| items.retain(|row| row[1] == 0));
    let error = rival.mirror().sync(&[]).await.unwrap_err().to_string();
    assert!(error.contains("this source has 1 of 20 ids"), "{error}");
    rival.api.world().tables.clear();
    assert!(matches!(rival.mirror().sync(&[]).await, Err(Error::OtherSource(_))));

    assert_eq!(rig.findings().await, [""; 0]);
    assert_eq!(rig.sync().await.written, 0);
    let twin = rig.rival().await;
    assert!(matches!(twin.mirror().sync(&[]).await, Err(Error::OtherSource(_))));
}
