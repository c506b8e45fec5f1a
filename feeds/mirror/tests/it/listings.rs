//! Each list that the source serves is mirrored, or named as left out.

use ledgerproof_mirror::{Depth, MirrorCredentials, init};

use crate::rig::{FIELD_CURSOR, FULL_RESCAN, Rig};

#[tokio::test]
async fn either_naming_convention_and_a_custom_root_are_mirrored() {
    for (is_camel_case, root) in [(true, "item"), (true, "allThings"), (false, "all_things")] {
        let mut rig = Rig::with(FIELD_CURSOR, 12).await;
        rig.api.world().is_camel_case = is_camel_case;
        rig.api.world().chains.clear();
        rig.items(|items| items.root = Some(root.to_owned()));
        rig.init().await;
        rig.sync().await;
        rig.put("new", 500, "2");
        rig.sync().await;
        rig.assert_mirrored().await;
    }
}

#[tokio::test]
async fn what_is_left_out_is_named_by_init_check_and_status_unless_it_is_ignored() {
    let mut rig = Rig::with(FULL_RESCAN, 1).await;
    rig.sync().await;
    {
        let mut world = rig.api.world();
        world.create("Added", &[]);
        "address".clone_into(&mut world.create("Balance", &[]).fields[0].0);
        world.create("Price", &[("day", "String!")]).primary_key.push("day".to_owned());
    }
    let expected = [
        "Added is not mirrored: the mirror file does not list it",
        "Balance is not mirrored: it has no `id` field",
        "Price is not mirrored: its key is (id, day)",
    ];
    let status = rig.mirror().status().await.unwrap().to_string();
    assert!(expected.iter().all(|it| status.contains(it)), "{status}");
    let file = init(&rig.api.url, None, MirrorCredentials::default()).await.unwrap();
    assert!(expected[1..].iter().all(|it| file.contains(it)), "{file}");
    let report = rig.mirror().check(&[], Depth::NoRows).await.unwrap();
    assert_eq!(report.gates[1].warnings.count(), 3);
    assert!(report.to_string().contains("not mirrored: Added, Balance, Price."), "{report}");

    rig.set("ignore = ['Added', 'Price']");
    let left_out = rig.mirror().status().await.unwrap().left_out;
    assert_eq!(left_out.iter().map(|it| &it.entity).collect::<Vec<_>>(), ["Balance"]);
}
