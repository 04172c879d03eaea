//! News of findings, posted to a server of the test's own.

use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};

use axum::extract::State as Shared;
use axum::http::StatusCode;
use axum::routing::{any, post};
use axum::{Json, Router};
use proto::{Access, State};
use serde_json::Value;
use shaderfarm_coordinator::{Error, Options, Server, Store};
use tempfile::TempDir;

use crate::support::{Farm, device, reduced, wrong};
use crate::web::{Client, eventually};

#[derive(Default)]
struct Receiver {
    answer: AtomicU16,
    /// Each post, with the answer that it got.
    posts: Mutex<Vec<(u16, Value)>>,
}

impl Receiver {
    async fn start(answer: u16) -> (Arc<Self>, String) {
        let receiver = Arc::new(Self {
            answer: answer.into(),
            ..Self::default()
        });
        let take = async |Shared(to): Shared<Arc<Self>>, Json(body): Json<Value>| {
            let answer = to.answer.load(Ordering::SeqCst);
            to.posts.lock().unwrap().push((answer, body));
            (
                StatusCode::from_u16(answer).unwrap(),
                [("location", "/elsewhere")],
            )
        };
        let routes = Router::new()
            .route("/secret-path", post(take))
            .route("/elsewhere", any("ok"))
            .with_state(receiver.clone());
        let socket = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/secret-path", socket.local_addr().unwrap());
        tokio::spawn(axum::serve(socket, routes).into_future());
        (receiver, url)
    }

    fn answered(&self, status: u16) -> Vec<Value> {
        let posts = self.posts.lock().unwrap();
        let posts = posts.iter().filter(|post| post.0 == status);
        posts.map(|post| post.1.clone()).collect()
    }
}

async fn open(folder: TempDir, webhook: &str) -> Farm {
    let store = loop {
        match Store::open(folder.path()) {
            Err(Error::Busy(_)) => tokio::task::yield_now().await,
            store => break store.unwrap(),
        }
    };
    let options = Options {
        webhook: Some(webhook.parse().unwrap()),
        public_url: Some("https://farm.invalid/".parse().unwrap()),
        patience: std::time::Duration::from_secs(600),
        ..Options::default()
    };
    let server = Server::start(store, options).unwrap();
    let access = Access::new(&server.address().url, &server.address().token).unwrap();
    Farm {
        folder,
        server,
        access,
    }
}

#[tokio::test]
async fn a_finding_is_announced_when_it_is_new_and_when_it_comes_back_but_not_for_each_hit() {
    let (receiver, url) = Receiver::start(200).await;
    let farm = open(tempfile::tempdir().unwrap(), &url).await;
    let mut agent = farm.join(&device("<!channel> `acme`", "1.0")).await;
    let id = agent.find(wrong(), reduced(&["loop"], 3)).await;
    agent.find(wrong(), reduced(&["loop"], 2)).await;
    farm.mark(&id, State::Fixed).await;
    let mut agent = farm.join(&device("<!channel> `acme`", "2.0")).await;
    agent.check_all(crate::support::fails(1)).await;
    agent.find(wrong(), reduced(&["loop"], 4)).await;
    let web = Client::owner(&farm);
    eventually(async || web.metric("shaderfarm_webhook_waiting").await == 0.0).await;

    let posts = receiver.answered(200);
    let events: Vec<_> = posts.iter().map(|post| &post["event"]).collect();
    assert_eq!(events, ["new", "regressed"]);
    assert!(posts[1]["text"].as_str().unwrap().contains("2.0"));
    let finding = &posts[0]["finding"];
    assert_eq!(
        finding["url"],
        format!("https://farm.invalid/findings/{id}")
    );
    assert!(finding["found_on"].as_str().unwrap().contains("<!channel>"));
    let chat = posts[0]["text"].as_str().unwrap();
    assert!(
        !chat.contains('<') && chat.matches('`').count() == 2,
        "{chat}"
    );
    let proxied = web.with("host", "farm.invalid");
    assert_eq!(proxied.get(&format!("/findings/{id}")).await.status, 200);
}

#[tokio::test]
async fn a_notice_is_tried_again_through_errors_redirects_and_a_restart() {
    let (receiver, url) = Receiver::start(503).await;
    let farm = open(tempfile::tempdir().unwrap(), &url).await;
    let mut agent = farm.join(&device("acme", "1.0")).await;
    agent.find(wrong(), reduced(&["loop"], 3)).await;
    let web = Client::owner(&farm);
    eventually(async || {
        web.text("/")
            .await
            .contains("The webhook fails (it answered 503")
    })
    .await;
    assert!(!web.get("/").await.body.contains("secret-path"));
    receiver.answer.store(302, Ordering::SeqCst);
    eventually(async || !receiver.answered(302).is_empty()).await;
    farm.server.stop().await.unwrap();

    receiver.answer.store(204, Ordering::SeqCst);
    let farm = open(farm.folder, &url).await;
    let web = Client::owner(&farm);
    eventually(async || web.metric("shaderfarm_webhook_waiting").await == 0.0).await;
    let delivered = receiver.answered(204);
    assert_eq!(delivered.len(), 1);
    assert_eq!(delivered[0]["id"], receiver.answered(503)[0]["id"]);
}
