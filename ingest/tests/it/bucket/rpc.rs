use ledgerproof_core::LedgerSeq;
use ledgerproof_ingest::bucket::{RpcError, RpcReply};

use super::{Ledgers, rpc_reply};

#[test]
fn a_reply_gives_its_ledgers_and_where_to_go_on() {
    let ledgers = Ledgers::from([(7, "seven".into()), (8, "eight".into())]);
    let reply = RpcReply::parse(rpc_reply(&ledgers).as_bytes()).unwrap();
    assert_eq!(reply.ledgers, [(LedgerSeq(7), "seven".into()), (LedgerSeq(8), "eight".into())]);
    assert_eq!((reply.cursor.as_deref(), reply.latest_ledger), (Some("77"), Some(LedgerSeq(900))));
}

#[test]
fn a_reply_without_ledgers_says_why() {
    let error = |json: &str| RpcReply::parse(json.as_bytes()).unwrap_err();
    let refused = error(r#"{"error":{"code":-32001,"message":"slow"}}"#);
    assert!(matches!(refused, RpcError::Refused { code: -32_001, .. }));
    assert!(matches!(error(r#"{"result":{"status":"healthy"}}"#), RpcError::OtherJson));
    assert!(matches!(error(r#"{"result":{"ledgers":[{"#), RpcError::Malformed(_)));
    assert!(matches!(error(r#"{"ledgers":[{"sequence":7}]}"#), RpcError::Malformed(_)));
}
