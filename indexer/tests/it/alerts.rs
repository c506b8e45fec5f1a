//! Prometheus's own tool runs the alert rules.

use std::{env, process::Command};

#[test]
fn the_alert_rules_pass_their_tests() {
    let Some(promtool) = env::var_os("LEDGERPROOF_PROMTOOL") else {
        return eprintln!("SKIPPED: LEDGERPROOF_PROMTOOL does not name promtool");
    };
    let tests = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/alerts.test.yml");
    let ran = Command::new(promtool).args(["test", "rules", tests]).output().unwrap();
    let said = [ran.stdout, ran.stderr].concat();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&said));
}
