//! Headless Chromium, driven as a person drives it. It can reach loopback only.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
};

use ledgerproof_containers::testing::eventually;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Server, plain};
use crate::support::text;

pub(super) const PHONE: u32 = 360;
pub(super) const DESKTOP: u32 = 1_200;

/// True once the page has shown a view, its charts included.
const IS_IDLE: &str = "document.body?.ariaBusy === 'false' \
    && new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(done, 0, true))))";

pub(super) struct Browser {
    process: Child,
    messages: BufReader<ChildStdout>,
    session: Value,
    calls: u64,
    origin: String,
    /// The profile, and what was downloaded.
    folder: TempDir,
}

impl Browser {
    /// `None` if there is no Chromium.
    pub(super) fn start() -> Option<Self> {
        if Command::new("chromium").arg("--version").output().is_err() {
            eprintln!("SKIPPED: there is no chromium");
            return None;
        }
        let folder = TempDir::new().unwrap();
        let mut command = Command::new("sh");
        // It takes its protocol on these two descriptors.
        command.args(["-c", r#"exec chromium "$@" 3<&0 4>&1 >/dev/null"#, "sh"]);
        command.args(["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage"]);
        command.args(["--no-proxy-server", "--disable-background-networking", "--no-first-run"]);
        command.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        command.arg("--remote-debugging-pipe");
        command.arg(format!("--user-data-dir={}", text(&folder.path().join("profile"))));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = command.spawn().unwrap();
        let messages = BufReader::new(process.stdout.take().unwrap());
        let downloads = json!({"behavior": "allow", "downloadPath": folder.path()});
        let mut browser = Self {
            process,
            messages,
            session: Value::Null,
            calls: 0,
            origin: String::new(),
            folder,
        };
        browser.send("Browser.setDownloadBehavior", &downloads);
        let tab = browser.send("Target.createTarget", &json!({"url": "about:blank"}));
        let attach = json!({"targetId": tab["targetId"], "flatten": true});
        browser.session = browser.send("Target.attachToTarget", &attach)["sessionId"].take();
        for domain in ["Runtime", "Log", "Network"] {
            browser.send(&format!("{domain}.enable"), &json!({}));
        }
        browser.resize(DESKTOP);
        Some(browser)
    }

    pub(super) fn resize(&mut self, width: u32) {
        let size = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.send("Emulation.setDeviceMetricsOverride", &size);
    }

    /// Loads the page afresh.
    pub(super) fn open(&mut self, server: &Server, fragment: &str) -> &mut Self {
        self.send("Page.navigate", &json!({"url": "about:blank"}));
        self.origin = format!("{}/", server.url);
        self.send("Page.navigate", &json!({"url": format!("{}{fragment}", self.origin)}));
        self
    }

    /// Types into the field with this id, and presses Enter.
    pub(super) fn enter(&mut self, id: &str, text: &str) -> &mut Self {
        self.idle();
        self.eval(&format!("document.getElementById('{id}').select()"));
        self.send("Input.insertText", &json!({"text": text}));
        let enter = json!({"type": "keyDown", "key": "Enter", "text": "\r"});
        self.send("Input.dispatchKeyEvent", &enter);
        self
    }

    pub(super) fn search(&mut self, text: &str) -> &mut Self {
        self.enter("query", text)
    }

    /// Clicks the first visible link, button or fold whose text starts so, and waits for its effect.
    #[track_caller]
    pub(super) fn click(&mut self, label: &str) -> &mut Self {
        self.idle();
        self.eval(&format!(
            "new Promise(done => {{ \
                const it = [...document.querySelectorAll('a, button, summary')] \
                    .find(it => it.checkVisibility() && it.textContent.startsWith({})); \
                it.click(); \
                if (it.href) addEventListener('hashchange', () => done()); \
                else setInterval(() => it.disabled || done(), 20); \
            }})",
            json!(label)
        ));
        self
    }

    /// A person can read each of these, and need not scroll sideways.
    #[track_caller]
    pub(super) fn shows(&mut self, texts: &[&str]) -> &mut Self {
        let visible = self.text();
        for text in texts {
            assert!(visible.contains(text), "no {text:?} in\n{visible}");
        }
        let fits = "document.documentElement.scrollWidth <= document.documentElement.clientWidth";
        assert_eq!(self.eval(fits), true, "the page is wider than the window:\n{visible}");
        assert_eq!(self.count("#trouble"), 0, "{visible}");
        self
    }

    pub(super) fn text(&mut self) -> String {
        self.idle();
        plain(&self.eval("document.body.innerText"))
    }

    /// How many visible elements match.
    pub(super) fn count(&mut self, selector: &str) -> u64 {
        self.idle();
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        self.eval(&format!("{all}.filter(it => it.checkVisibility()).length")).as_u64().unwrap()
    }

    pub(super) fn downloaded(&self, name: &str) -> String {
        let path = self.folder.path().join(name);
        eventually("the download ends", || path.exists().then(|| text(&path)))
    }

    fn idle(&mut self) {
        eventually("the page is idle", || (self.eval(IS_IDLE) == true).then_some(()));
    }

    #[track_caller]
    fn eval(&mut self, expression: &str) -> Value {
        let params = json!({"expression": expression, "awaitPromise": true, "returnByValue": true});
        let mut reply = self.send("Runtime.evaluate", &params);
        assert_eq!(reply.get("exceptionDetails"), None, "{expression}");
        reply["result"]["value"].take()
    }

    /// Fails on any script error, breach of the content policy or request to another host.
    fn send(&mut self, method: &str, params: &Value) -> Value {
        self.calls += 1;
        let mut call = json!({"id": self.calls, "method": method, "params": params});
        if !self.session.is_null() {
            call["sessionId"] = self.session.clone();
        }
        self.process.stdin.as_ref().unwrap().write_all(format!("{call}\0").as_bytes()).unwrap();
        loop {
            let mut message = Vec::new();
            self.messages.read_until(0, &mut message).unwrap();
            assert_eq!(message.pop(), Some(0), "the browser ended");
            let mut message: Value = serde_json::from_slice(&message).unwrap();
            if message["id"] == self.calls {
                assert_eq!(message.get("error"), None, "{call}");
                return message["result"].take();
            }
            let params = &message["params"];
            assert_ne!(message["method"], "Runtime.exceptionThrown", "{params}");
            assert_ne!(params["entry"]["source"], "security", "{params}");
            if let Some(url) = params["request"]["url"].as_str() {
                assert!(url.starts_with(&self.origin), "{url}");
            }
        }
    }
}

impl Drop for Browser {
    /// It ends, with its helper processes, when its pipe is closed.
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        _ = std::io::copy(&mut self.messages, &mut std::io::sink());
        _ = self.process.wait();
    }
}
