use std::fs;

use ledgerproof_containers::testing::corpus;
use stellar_xdr::{Frame, LedgerCloseMeta, Limited, Limits, ReadXdr};

use super::{
    Ledgers, assert_holds, assert_refused, bare, base64, batch, decode_folder, gzip, joined,
    list_all, numbered, open_file, open_path, part, range, record, rpc_array, rpc_ledger,
    rpc_reply, rpc_result, sample, utf16, wrap, zstd,
};

async fn check(case: &str, saved: impl AsRef<[u8]>, expected: &Ledgers) {
    let bucket = open_file("ledgers.dat", saved.as_ref()).await;
    assert_holds(&*bucket.unwrap_or_else(|error| panic!("{case}: {error:?}")), expected, case)
        .await;
}

fn unpadded(bytes: &[u8]) -> String {
    base64(bytes).replace('=', "")
}

fn binary_forms(all: &Ledgers) -> [(&'static str, Vec<u8>); 4] {
    [
        ("bare", bare(all)),
        ("a batch", batch(all)),
        ("a batch each", joined(all, |ledger, _| batch(&part(all, ledger, ledger)))),
        ("records", joined(all, |_, xdr| record(xdr))),
    ]
}

fn text_forms(all: &Ledgers) -> Vec<(&'static str, String)> {
    let each = |line: &dyn Fn(u32, &[u8]) -> String| String::from_utf8(joined(all, line)).unwrap();
    let object = |ledger| zstd(&batch(&part(all, ledger, ledger)));
    let pretty = serde_json::from_str::<serde_json::Value>(&rpc_reply(all)).unwrap();
    vec![
        ("lines", each(&|_, xdr| base64(xdr) + "\n")),
        ("unpadded lines", each(&|_, xdr| unpadded(xdr) + "\n")),
        ("blank lines", each(&|_, xdr| format!("\n  {}\t\n\n", base64(xdr)))),
        ("quoted lines", each(&|_, xdr| format!("\"{}\",\n", unpadded(xdr)))),
        ("each wrapped", each(&|_, xdr| wrap(&base64(xdr), 76, "\n"))),
        ("each wrapped oddly, unpadded", each(&|_, xdr| wrap(&unpadded(xdr), 75, "\n"))),
        ("an object a line", each(&|ledger, _| unpadded(&object(ledger)) + "\n")),
        ("a reply", rpc_reply(all)),
        ("a pretty reply", format!("{pretty:#}")),
        ("a reply with escapes", rpc_reply(all).replace('/', "\\/")),
        ("a result", rpc_result(all)),
        ("an array", rpc_array(all)),
        (
            "strings",
            serde_json::json!(all.values().map(|it| base64(it)).collect::<Vec<_>>()).to_string(),
        ),
        ("a ledger a line", each(&|ledger, xdr| rpc_ledger(ledger, xdr) + "\n")),
        ("a reply a line", each(&|ledger, _| rpc_reply(&part(all, ledger, ledger)) + "\n")),
    ]
}

#[tokio::test]
async fn every_binary_form_gives_the_same_ledgers() {
    let Some(all) = sample() else { return };
    for all in [part(&all, 7, 7), all] {
        for (form, xdr) in binary_forms(&all) {
            check(form, &xdr, &all).await;
            check(&format!("{form}, zstd"), zstd(&xdr), &all).await;
            check(&format!("{form}, gzip"), gzip(&xdr), &all).await;
            check(&format!("{form}, base64"), base64(&xdr), &all).await;
            check(&format!("{form}, zstd, base64"), wrap(&base64(&zstd(&xdr)), 64, "\n"), &all)
                .await;
            // Some of these lines begin exactly where a ledger does.
            check(&format!("{form}, narrow"), wrap(&unpadded(&xdr), 4, "\n"), &all).await;
        }
    }
}

#[tokio::test]
async fn every_text_form_gives_the_same_ledgers_however_it_was_saved() {
    let Some(all) = sample() else { return };
    for all in [part(&all, 7, 7), all] {
        for (form, text) in text_forms(&all) {
            let windows = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
            check(form, &text, &all).await;
            check(&format!("{form}, gzip"), gzip(text.as_bytes()), &all).await;
            check(&format!("{form}, BOM and CRLF, twice"), windows.repeat(2), &all).await;
            check(&format!("{form}, UTF-16LE"), utf16(&windows, u16::to_le_bytes), &all).await;
            check(&format!("{form}, UTF-16BE"), utf16(&windows, u16::to_be_bytes), &all).await;
        }
    }
}

#[tokio::test]
async fn pubnet_ledgers_of_every_age_are_read_in_any_order_and_with_repeats() {
    let Some(corpus) = corpus() else { return };
    let all = part(&decode_folder(&corpus.join("ledgers/pubnet")), 0, 57_500_008);
    let shuffled: Vec<_> = all.values().rev().chain(all.values().take(3)).cloned().collect();
    check("bare", shuffled.concat(), &all).await;
    let lines: String = shuffled.iter().map(|xdr| unpadded(xdr) + "\n").collect();
    check("lines", lines, &all).await;
}

#[tokio::test]
async fn ledgers_of_meta_v0_are_read_in_every_binary_form() {
    let Some(corpus) = corpus() else { return };
    let all = part(&decode_folder(&corpus.join("ledgers/pubnet")), 30_822_015, 30_822_017);
    assert!(all.len() == 3 && all.values().all(|xdr| xdr.starts_with(&[0; 4])));
    for (form, xdr) in binary_forms(&all) {
        check(form, &xdr, &all).await;
        check(&format!("{form}, base64"), wrap(&base64(&xdr), 76, "\n"), &all).await;
    }
}

#[tokio::test]
async fn stellar_cores_own_streams_are_read() {
    let Some(corpus) = corpus() else { return };
    for name in ["change-order.xdr", "ttl-maximum.xdr"] {
        let path = corpus.join("core-streams").join(name);
        let mut stream = Limited::new(fs::File::open(&path).unwrap(), Limits::none());
        let frames = Frame::<LedgerCloseMeta>::read_xdr_iter(&mut stream);
        let expected: Ledgers = frames.map(|frame| numbered(&frame.unwrap().0)).collect();
        assert!(expected.len() > 1);
        assert_holds(&*open_path(&path).await.unwrap(), &expected, name).await;
    }
}

#[tokio::test]
async fn a_file_lists_only_the_range_asked_for() {
    let Some(all) = sample() else { return };
    let bucket =
        open_file("FFFFFFFF--0-63.xdr.zst", &zstd(&batch(&part(&all, 5, 20)))).await.unwrap();
    assert_eq!(bucket.bounds().await.unwrap(), Some(range(5, 20)));
    let listed = list_all(&*bucket, range(19, 40)).await;
    assert_eq!(
        listed.iter().map(|it| it.ledgers).collect::<Vec<_>>(),
        [range(19, 19), range(20, 20)]
    );
}

#[tokio::test]
async fn a_file_of_another_kind_is_called_what_it_looks_like() {
    let envelope = [&[0, 0, 0, 2, 0, 0, 0, 0][..], &[7; 32], &[0, 0, 0, 100], &[0; 80]].concat();
    let error = br#"{"jsonrpc":"2.0","id":1,"error":{"code":-32600,"message":"beyond the tip"}}"#;
    let cases: [(&[u8], &str); 14] = [
        (b"", "an empty file"),
        (b"\r\n\n", "an empty file"),
        (b"ledger,hash\n7,abc\n", "plain text"),
        (b"\x89PNG\r\n\x1A\n", "binary data of another kind"),
        (&utf16("AAAAAQ==", u16::to_le_bytes), "UTF-16 that lacks its byte order mark"),
        (b"<?xml version=\"1.0\"?><Error/>", "HTML or XML"),
        (&envelope, "binary data of another kind"),
        (&zstd(b"hello"), "plain text"),
        (&gzip(&[&[0; 257][..], b"ustar"].concat()), "must be unpacked first"),
        (br#"{"name": "package", "sequence": 4}"#, "not a reply to getLedgers"),
        (b"[section]\nkey = 1\n", "not a reply to getLedgers"),
        (br#"{"result": {"ledgers": []}}"#, "no ledger in it"),
        (br#"{"ledgers": [{"sequence": 7, "metadataJson": {}}]}"#, "xdrFormat base64"),
        (error, "error -32600: \"beyond the tip\""),
    ];
    for (saved, words) in cases {
        assert_refused(open_file("ledgers.xdr", saved).await, "Usage", words);
    }
}
