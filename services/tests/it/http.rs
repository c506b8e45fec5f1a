//! The shared HTTP client.

use ledgerproof_services::http;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};

/// Answers one request, and returns its head.
async fn answer(listener: &TcpListener, status: &str) -> String {
    let mut stream = BufReader::new(listener.accept().await.unwrap().0);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        assert_ne!(stream.read_line(&mut head).await.unwrap(), 0);
    }
    let reply = format!("HTTP/1.1 {status}\r\ncontent-length: 0\r\n\r\n");
    stream.write_all(reply.as_bytes()).await.unwrap();
    head
}

#[tokio::test]
async fn a_redirect_does_not_pass_on_a_token_in_the_query() {
    let first = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let second = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/?token=SECRET", first.local_addr().unwrap());
    let redirect = format!("302 Found\r\nlocation: http://{}/", second.local_addr().unwrap());
    let client = http::client(&url.parse().unwrap()).build().unwrap();
    let (reply, asked, passed_on) =
        tokio::join!(client.get(&url).send(), answer(&first, &redirect), answer(&second, "200 OK"));
    assert_eq!(reply.unwrap().status(), 200);
    assert!(asked.contains("SECRET") && !passed_on.contains("SECRET"), "{passed_on}");
}
