//! A tab of a real Chromium, used as a person would.

use gpu::{Chromium, Session};
use serde_json::{Value, json};

use crate::farm::eventually;

pub struct Tab {
    chromium: Chromium,
    session: Session,
}

impl Tab {
    /// Follows the link that `shaderfarm dashboard` printed.
    pub fn sign_in(link: &Value) -> Self {
        let mut chromium = Chromium::start().unwrap();
        let session = chromium.open(link.as_str().unwrap()).unwrap();
        let mut tab = Self { chromium, session };
        tab.await_text("#tiles", "Open findings");
        tab
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let reply = self.chromium.call(Some(&self.session), method, params);
        reply.unwrap_or_default()
    }

    /// Null if it throws, or if the page goes away meanwhile.
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let params =
            json!({ "expression": expression, "returnByValue": true, "awaitPromise": true });
        self.call("Runtime.evaluate", params)["result"]["value"].take()
    }

    #[track_caller]
    pub fn await_that(&mut self, condition: &str) {
        eventually(|| (self.evaluate(condition) == true).then_some(()));
    }

    pub fn go(&mut self, url: &str) {
        self.evaluate(&format!("window.left = true; location.href = {url:?}"));
        self.await_that("!window.left && document.readyState == 'complete'");
    }

    /// Of all elements that fit, a line each.
    pub fn text(&mut self, selector: &str) -> String {
        let all = format!("[...document.querySelectorAll({selector:?})]");
        let text = self.evaluate(&format!("{all}.map(it => it.textContent).join('\\n')"));
        text.as_str().unwrap_or_default().into()
    }

    #[track_caller]
    pub fn await_text(&mut self, selector: &str, part: &str) {
        eventually(|| self.text(selector).contains(part).then_some(()));
    }

    pub fn focus(&mut self, selector: &str) {
        self.evaluate(&format!("document.querySelector({selector:?}).focus()"));
    }

    /// A tab is the Tab key, and a carriage return is Enter.
    pub fn press(&mut self, keys: &str) {
        for c in keys.chars() {
            let (key, code) = match c {
                '\t' => ("Tab".into(), 9),
                '\r' => ("Enter".into(), 13),
                c => (c.to_string(), 0),
            };
            for kind in ["keyDown", "keyUp"] {
                let event =
                    json!({ "type": kind, "key": key, "text": c, "windowsVirtualKeyCode": code });
                self.call("Input.dispatchKeyEvent", event);
            }
        }
    }

    /// With the tab's session.
    pub fn download(&mut self, path: &str) -> Vec<u8> {
        let bytes = "async it => [...new Uint8Array(await it.arrayBuffer())]";
        serde_json::from_value(self.evaluate(&format!("fetch({path:?}).then({bytes})"))).unwrap()
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let params = json!({ "expression": "location.href + ' ' + document.body.innerText" });
            let page = (self.chromium).call(Some(&self.session), "Runtime.evaluate", params);
            eprintln!("The tab at the failure: {page:?}");
        }
    }
}
