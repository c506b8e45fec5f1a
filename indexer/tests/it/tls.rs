//! TLS to all three stores, each behind a proxy on loopback with a certificate made for the test.

use std::sync::Arc;

use ledgerproof_containers::testing::TestStores;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::{TcpListener, TcpStream},
    runtime::Runtime,
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::ring, pki_types::PrivatePkcs8KeyDer},
};
use url::Url;

use crate::support::{Indexer, s3::TestS3, text};

/// Returns the URL by which the server is reached through the proxy.
async fn behind_tls(url: &str, acceptor: &TlsAcceptor) -> String {
    let mut url = Url::parse(url).unwrap();
    let acceptor = acceptor.clone();
    let port = url.port().unwrap();
    let is_postgres = url.scheme() == "postgres";
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let acceptor = acceptor.clone();
            tokio::spawn(async move {
                if is_postgres {
                    // It asks for TLS in the clear.
                    client.read_u64().await?;
                    client.write_all(b"S").await?;
                }
                let mut client = acceptor.accept(client).await?;
                copy_bidirectional(&mut client, &mut TcpStream::connect(("127.0.0.1", port)).await?)
                    .await
            });
        }
    });
    let secure = url.as_str().replace("http://", "https://");
    if is_postgres { secure + "?sslmode=verify-full" } else { secure }
}

#[test]
fn all_three_are_reached_over_tls_and_an_unknown_certificate_is_refused() {
    let certify = || rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let ours = certify();
    let other = certify();
    let key = PrivatePkcs8KeyDer::from(ours.signing_key.serialize_der());
    #[expect(deprecated, reason = "ring is the provider that the stores' clients are built with")]
    let config = ServerConfig::builder_with_provider(ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![ours.cert.der().clone()], key.into()).unwrap();
    let acceptor = TlsAcceptor::from(Arc::new(config));

    let stores = TestStores::new();
    let indexer = Indexer::unconfigured();
    let runtime = Runtime::new().unwrap();
    let chain = indexer.generate(5);
    let s3 = stores.s3();
    runtime.block_on(async {
        let bucket = TestS3::create(&s3.url, &s3.access_key, &s3.secret_key, &s3.bucket).await;
        bucket.upload(chain.as_ref(), "").await;
        bucket.make_public().await;
    });
    let secure = |url: &str| runtime.block_on(behind_tls(url, &acceptor));
    let trusted = text(&indexer.write("ours.pem", ours.cert.pem()));
    let unrelated = text(&indexer.write("other.pem", other.cert.pem()));
    let indexer = (indexer.with("LEDGERPROOF_LAKE", &secure(&stores.lake_url())))
        .with("LEDGERPROOF_SERVED", &secure(&stores.served_url()))
        .with("AWS_ENDPOINT_URL", &secure(&s3.url))
        .with("AWS_ACCESS_KEY_ID", &s3.access_key)
        .with("AWS_SECRET_ACCESS_KEY", &s3.secret_key)
        .with("SSL_CERT_FILE", &trusted);
    let bucket = format!("s3://{}", s3.bucket);
    indexer.ok(&["ingest", &bucket]);
    indexer.ok(&["verify", &bucket]);
    let as_plain_https = format!("{}{}", indexer.variable("AWS_ENDPOINT_URL"), s3.bucket);
    indexer.ok(&["verify", &as_plain_https]);

    let indexer = indexer.with("SSL_CERT_FILE", &unrelated);
    let commands: [&[&str]; 4] = [
        &["sql", "lake", "SELECT 1"],
        &["sql", "served", "SELECT 1"],
        &["decode", &bucket, "--table", "ledgers"],
        &["decode", &as_plain_https, "--table", "ledgers"],
    ];
    for command in commands {
        indexer.run(command).exits(3).logs(&["certificate"]);
    }

    let absent = text(&indexer.dir().join("absent"));
    let indexer = indexer.with("SSL_CERT_FILE", &absent).with("SSL_CERT_DIR", &absent);
    indexer.run(commands[1]).exits(3).logs(&["certificate"]);
}
