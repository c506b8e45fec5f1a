//! The stacks that tests run on, and that must not outlive them.

use std::time::Duration;

use ledgerproof_containers::testing::{ScratchStack, TestStores, eventually};

use crate::support::{is_listening, postgres};

#[tokio::test]
async fn each_test_has_names_of_its_own_on_the_same_servers() {
    let one = TestStores::new();
    let other = TestStores::new();
    assert_eq!(one.served_url(), one.served_url());
    assert_ne!(one.served_url(), other.served_url());
    assert_ne!(one.lake_url(), other.lake_url());
    assert_ne!(one.s3().bucket, other.s3().bucket);
    assert_eq!(one.s3().url, other.s3().url);
    assert!(is_listening(&one.s3().url));
    let absent = postgres(&one.served_url(), "SELECT ''").await.unwrap_err();
    assert!(absent.to_string().contains("does not exist"), "{absent}");
}

#[test]
fn a_scratch_stack_is_shared_and_goes_after_its_last_user() {
    let folder = tempfile::tempdir().unwrap();
    let join = || ScratchStack::at(folder.path(), Duration::ZERO).unwrap();
    let (first, second) = (join(), join());
    assert!(first.servers().variables().eq(second.servers().variables()));
    let urls = first.servers().variables().map(|(_, value)| value.to_owned());
    let urls: Vec<_> = urls.filter(|value| value.contains("://")).collect();
    drop(first);
    assert_eq!(urls.iter().filter(|url| is_listening(url)).count(), 3);
    drop(second);
    eventually("the stack is deleted", || (!folder.path().join("home").exists()).then_some(()));
    assert!(!urls.iter().any(|url| is_listening(url)));
}

#[cfg(feature = "docker")]
#[test]
fn the_end_of_a_run_stops_its_servers_and_those_that_a_test_left() {
    use ledgerproof_containers::testing::{StackChoice, with_servers};
    use ledgerproof_containers::{Service, Stack};

    let (urls, folder) = with_servers(StackChoice::Local, |run| {
        let left = Stack::at(&run.folder.join("a/test")).up(&[Service::Bucket]).unwrap();
        let (_, lake) = run.servers.variables().next().unwrap();
        let urls = [lake.to_owned(), left.bucket.unwrap().url];
        assert!(urls.iter().all(|url| is_listening(url)));
        (urls, run.folder.to_owned())
    })
    .unwrap();
    assert!(!urls.iter().any(|url| is_listening(url)));
    assert!(!folder.exists());
}
