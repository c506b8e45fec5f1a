//! Writing and reading the mirror file.

use std::fs;

use axum::response::IntoResponse;
use ledgerproof_containers::testing::corpus;
use ledgerproof_mirror::{MirrorConfig, MirrorCredentials, init};

use crate::hasura::Hasura;

const GNOSIS: &str = include_str!("../../examples/gnosis.toml");
const FILE: &str = "url = 'http://127.0.0.1/v1/graphql'\nchain_id = 100\n\
    [entities.Item]\ntier = 'dual'\ncursor = 'block'\n\
    [entities.Item.fields]\nid = 'String!'\nblock = 'Int!'\nnote = 'String'\n";

#[tokio::test]
async fn init_suggests_only_tiers_that_rescan_and_reconcile() {
    let api = Hasura::start().await;
    {
        let mut world = api.world();
        world.create("Token", &[("symbol", "String")]);
        world.create(
            "Transfer",
            &[("blockNumber", "Int!"), ("token", "Token"), ("token_id", "String!")],
        );
        world.create("Profile", &[("blockNumber", "Int"), ("lastUpdate", "numeric")]);
    }
    let file = init(&api.url, None, MirrorCredentials::default()).await.unwrap();
    let expected: toml::Table = toml::from_str(
        "Token = { tier = 'full_rescan', deletable = true, fields = { id = 'String!', symbol = 'String' } }
        [Transfer]
        tier = 'dual'\ncursor = 'blockNumber'\nrescan_seconds = 3600\ndeletable = true
        fields = { id = 'String!', blockNumber = 'Int!', token_id = 'String!' }
        [Profile]
        tier = 'field_cursor'\ncursor = 'lastUpdate'\nrescan_seconds = 3600\ndeletable = true
        fields = { id = 'String!', blockNumber = 'Int', lastUpdate = 'numeric' }",
    )
    .unwrap();
    assert_eq!(toml::from_str::<toml::Table>(&file).unwrap()["entities"], expected.into());
    MirrorConfig::parse(file.as_bytes()).unwrap();

    api.world().chains = vec![1, 100];
    let error = init(&api.url, None, MirrorCredentials::default()).await.unwrap_err();
    assert_eq!(error.to_string(), "the source indexes chain 1 and chain 100: give --chain-id");
    let file = init(&api.url, Some(100), MirrorCredentials::default()).await.unwrap();
    assert!(file.contains("chain_id = 100") && !file.contains("tier = \"dual\""), "{file}");
}

#[tokio::test]
async fn init_reads_the_schema_of_a_real_envio_indexer() {
    let Some(corpus) = corpus() else { return };
    let schema = fs::read(corpus.join("graphql/envio-served-2024-12.introspection.json")).unwrap();
    let api = Hasura::start().await;
    api.world().intercept(move |_, body| {
        body.contains("__schema").then(|| schema.clone().into_response())
    });
    let file = init(&api.url, None, MirrorCredentials::default()).await.unwrap();
    let config = MirrorConfig::parse(file.as_bytes()).unwrap();
    let views: Vec<_> = config.views().map(|(_, view)| view).collect();
    assert_eq!(
        views.join(" "),
        "bonding_curve fee_claim linear_vesting streaming_payment_processor swap workflow workflow_module workflow_module_type"
    );
}

#[test]
fn the_gnosis_example_has_every_entity_tier_and_field() {
    let config = MirrorConfig::parse(GNOSIS.as_bytes()).unwrap();
    assert_eq!(config.views().count(), 28);
    let Some(corpus) = corpus() else { return };
    let file: toml::Table = toml::from_str(GNOSIS).unwrap();
    let known = fs::read_to_string(corpus.join("graphql/gnosis-28-entities.tsv")).unwrap();
    for line in known.lines().skip(1) {
        let [name, view, tier, _, deletable, _, field, ..] =
            line.split('\t').collect::<Vec<_>>()[..]
        else {
            panic!("{line}");
        };
        let entity = &file["entities"][name];
        assert!(config.views().any(|it| it == (name, view)), "{line}");
        assert_eq!(
            (entity["tier"].as_str(), entity["deletable"].as_bool()),
            (Some(tier), deletable.parse().ok())
        );
        // Where the type is not public, the field is left for the first sync to add.
        let is_certain = !line.contains("_or_") && !line.contains("enum");
        assert!(!is_certain || entity["fields"].get(field).is_some(), "{line}");
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let read = |bytes: &[u8]| format!("{:?}", MirrorConfig::parse(bytes).unwrap());
    let utf16 = format!("\u{feff}{FILE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [format!("\u{feff}{FILE}"), FILE.replace('\n', "\r\n"), FILE.replace('\n', "\r")];
    for saved in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(read(&saved), read(FILE.as_bytes()));
    }
}

#[test]
fn a_faulty_file_is_refused_with_its_cause() {
    for (old, new, expected) in [
        (FILE, "", "it has no url"),
        ("chain_id = 100", "", "Item follows blocks, so chain_id must be set"),
        ("chain_id = 100", "token = 'hunter2'", "line 2: unknown field `token`"),
        ("chain_id = 100", "workers = 0", "workers is 0, and must be from 1 to 64"),
        ("chain_id =", "chain_id\u{a0}=", "It holds U+00A0, which is not ASCII"),
        ("'dual'", "'duel'", "line 4: unknown variant `duel`"),
        ("'dual'", "'full_rescan'", "full_rescan takes no `cursor`"),
        ("'dual'", "'block_cursor'\nrescan_seconds = 1", "block_cursor never rescans"),
        ("'dual'", "'dual'\ntable = 'raw_entities'", "the name raw_entities is taken"),
        ("'dual'", "'dual'\ntable = '_lease'", "\"_lease\" is not a short name in snake_case"),
        ("'dual'", "'dual'\nignore = ['note']", "both listed and ignored"),
        ("'dual'", "'dual'\nkey = ['id', 'note']", "at most one non-null integer field"),
        ("cursor = 'block'", "", "its tier needs a `cursor`"),
        ("cursor = 'block'", "cursor = 'blok'", "\"blok\" is none of its fields"),
        ("'Int!'", "'Int'", "its cursor block must be a non-null integer"),
        ("'Int!'", "'Int! } x {'", "is not a GraphQL type"),
        ("'Int!'", "{ type = 'Int!', store = 'u8' }", "unknown variant `u8`"),
        ("id = 'String!'", "", "it has no `id` field"),
        ("note", "Block", "the name block is taken. Set its `column`"),
        ("note", "'a } b {'", "field \"a } b {\": that is not a GraphQL name"),
        ("Item", "\"x`\\u001b\"", "entity \"x`\\u001b\": that is not a GraphQL name"),
    ] {
        let error = MirrorConfig::parse(FILE.replace(old, new).as_bytes()).unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
    }
}
