use std::fmt::Write;

use ledgerproof_core::{
    Network,
    consensus::{Quorum, Validators},
};
use serde_json::Value;
use stellar_strkey::ed25519::PrivateKey;

use super::{key, set};
use crate::support::{Damage, for_all};

const PASSWORD: &str = "hunter2";

fn seed() -> String {
    format!("{}", PrivateKey([9; 32]).as_unredacted())
}

/// Writes out `<1>` to `<9>` as those nodes' keys, and `SEED9` as the last one's seed.
fn file(body: &str) -> String {
    let head = format!("DATABASE=\"postgresql://dbname=core password={PASSWORD}\"\n");
    let text = (head + body).replace("SEED9", &seed());
    (1..=9).fold(text, |text, node| text.replace(&format!("<{node}>"), &key(node).to_string()))
}

fn quorum(body: &str) -> Quorum {
    Validators::from_config("ours", &file(body)).unwrap().quorum
}

fn validator(node: u8, domain: &str, more: &str) -> String {
    format!(
        "[[VALIDATORS]]\nNAME=\"n{node}\"\nHOME_DOMAIN=\"{domain}\"\nPUBLIC_KEY=\"<{node}>\"\n\
         HISTORY=\"curl -sf http://example.com/{{0}} -o {{1}}\"\n{more}\n"
    )
}

fn domain(name: &str, quality: &str) -> String {
    format!("[[HOME_DOMAINS]]\nHOME_DOMAIN=\"{name}\"\nQUALITY=\"{quality}\"\n")
}

/// A configuration for one of the corpus's lists.
pub(super) fn config_of(list: &Value) -> String {
    let mut text = format!("NETWORK_PASSPHRASE={}\n", list["network"]);
    for organisation in list["organisations"].as_array().unwrap() {
        let name = organisation["name"].as_str().unwrap();
        text += &domain(name, "HIGH");
        for key in organisation["validators"].as_array().unwrap() {
            writeln!(text, "[[VALIDATORS]]\nHOME_DOMAIN=\"{name}\"\nPUBLIC_KEY={key}").unwrap();
        }
    }
    text
}

#[test]
fn the_shipped_lists_are_whole() {
    let pubnet = Validators::pubnet().quorum;
    assert_eq!((pubnet.threshold, pubnet.inner.len()), (5, 7));
    assert!(pubnet.inner.iter().all(|it| (it.threshold, it.keys.len()) == (2, 3)));
    assert_eq!(Validators::testnet().to_string(), "the list testnet (3 keys)");
    assert!(Validators::testnet().on(&Network::pubnet()).is_err());
}

#[test]
fn lower_qualities_count_as_one_member_and_critical_ones_are_all_needed() {
    let body = [
        domain("a", "CRITICAL"),
        domain("b", "HIGH"),
        validator(1, "a", ""),
        validator(2, "b", ""),
        validator(3, "b", ""),
        validator(4, "c", "QUALITY=\"LOW\""),
        validator(5, "b", ""),
    ];
    let low = set(1, &[], &[set(1, &[4], &[])]);
    let high = set(2, &[], &[set(2, &[2, 3, 5], &[]), low]);
    assert_eq!(quorum(&body.concat()), set(2, &[], &[set(1, &[1], &[]), high]));
}

#[test]
fn a_validator_is_in_its_own_organisation() {
    let node = "NODE_SEED=\"SEED9 self\"\nNODE_IS_VALIDATOR=true\nNODE_HOME_DOMAIN=\"a\"\n";
    let body = [node, &domain("a", "HIGH"), &validator(1, "a", ""), &validator(2, "a", "")];
    assert_eq!(quorum(&body.concat()), set(1, &[], &[set(2, &[1, 2, 9], &[])]));
}

const NESTED: &str = r#"
NETWORK_PASSPHRASE="Test SDF Network ; September 2015"
NODE_SEED="SEED9 self"
NODE_NAMES=[ "<1>  one", "<2> two" ]

[HISTORY.local]
get="cp {0} {1}"

[QUORUM_SET]
VALIDATORS=["$one", "$self", "<3> three"]

[QUORUM_SET.friends]
THRESHOLD_PERCENT=51
VALIDATORS=[
  "$two",  # a comment
  "<4>",
  "$n5",
]

[QUORUM_SET.friends.1]
THRESHOLD_PERCENT=100
VALIDATORS=["<6>", "<7>"]
"#;

#[test]
fn an_explicit_set_nests_has_names_and_overrides_the_validators() {
    let text = file(&(NESTED.to_owned() + &validator(5, "a", "QUALITY=\"LOW\"")));
    let read = Validators::from_config("ours", &text).unwrap();
    let friends = set(3, &[2, 4, 5], &[set(2, &[6, 7], &[])]);
    assert_eq!(read.quorum, set(3, &[1, 9, 3], &[friends]));
    assert_eq!(read.network, Some(Network::testnet()));
    // 67% of three is more than two.
    assert_eq!(quorum("[QUORUM_SET]\nVALIDATORS=['<1>','<2>','<3>']").threshold, 3);
}

#[test]
fn a_refusal_names_the_place_and_repeats_no_secret() {
    let low = "QUALITY=\"LOW\"";
    let cases = [
        (String::new(), "neither [[VALIDATORS]] nor a [QUORUM_SET]"),
        ("NETWORK_PASSPHRASE=''\n[QUORUM_SET]\nVALIDATORS=['<1>']".into(), "is empty"),
        ("NODE_SEED=SEED9".into(), "line 2 is not valid TOML"),
        ("SEED9=1\nSEED9=1".into(), "line 3 is not valid TOML"),
        ("[QUORUM_SET]\nVALIDATORS=['<1>', 'SEED9']".into(), "number 2 of its VALIDATORS, neither"),
        ("[QUORUM_SET]\nVALIDATORS=['$SEED9']".into(), "gives to no key"),
        ("NODE_NAMES=['<1> a','<2> a']\n[QUORUM_SET]\nVALIDATORS=['$a']".into(), "several keys"),
        ("[QUORUM_SET]\nVALIDATORS=['<1> a', '$a']".into(), "in the quorum set twice"),
        ("[QUORUM_SET]\nTHRESHOLD_PERCENT=0\nVALIDATORS=['<1>']".into(), "1 to 100"),
        ("[QUORUM_SET]\nVALIDATORS=['<1>']\n[QUORUM_SET.SEED9]".into(), "has no members"),
        ("[QUORUM_SET]\nNODE_SEED='SEED9'".into(), "go above the first [table]"),
        ("[QUORUM_SET.a.b.c.d.e]\nVALIDATORS=['<1>']".into(), "more than four deep"),
        (validator(1, "a", ""), "entry 1 of [[VALIDATORS]] has no QUALITY"),
        (validator(1, "a", "QUALITY='SEED9'"), "a QUALITY other than"),
        (validator(1, "a", low).replace("<1>", "SEED9"), "not a G… key"),
        (validator(1, "a", low) + &validator(1, "b", low), "in the quorum set twice"),
        (domain("a", "HIGH") + &validator(1, "a", low), "another QUALITY"),
        (format!("NODE_IS_VALIDATOR=true\n{}", validator(1, "a", low)), "not an S… seed"),
    ];
    for (body, expected) in cases {
        let error = Validators::from_config("ours", &file(&body)).unwrap_err();
        let message = format!("{error} {error:?}");
        assert!(message.contains(expected), "{message}");
        assert!(!message.contains(&seed()[1..20]) && !message.contains(PASSWORD), "{message}");
    }
}

#[test]
fn a_damaged_file_gives_a_quorum_that_needs_votes_or_an_error_without_secrets() {
    let text = file(&NESTED.replace("$n5", "<5>"));
    for_all(300, &Damage::any(), |damage| {
        let bytes = damage.done_to(text.as_bytes(), 0);
        match Validators::from_config("ours", &String::from_utf8_lossy(&bytes)) {
            Ok(read) => assert!(!read.quorum.is_met_by(&[].into())),
            Err(error) => {
                let message = error.to_string();
                assert!(!message.contains(&seed()[1..9]) && !message.contains(PASSWORD));
            }
        }
    });
}
