//! Who gets pages, and who may change things through them.

use proto::{Nothing, Role, State, TokenName, TokenRequest};

use crate::support::{Farm, device, reduced, wrong};
use crate::web::Client;

async fn token(farm: &Farm, name: &str, role: Role) -> String {
    let request = TokenRequest {
        name: name.into(),
        role: role.into(),
    };
    let reply = farm.control().create_token(request).await.unwrap();
    reply.into_inner().token
}

async fn revoke(farm: &Farm, name: &str) {
    let name = TokenName { name: name.into() };
    farm.control().revoke_token(name).await.unwrap();
}

async fn with_a_finding() -> (Farm, String) {
    let farm = Farm::new().await;
    let mut agent = farm.join(&device("acme", "1.0")).await;
    let id = agent.find(wrong(), reduced(&["loop"], 3)).await;
    (farm, id)
}

/// A client with the cookie that signing in gave, and where it was sent next.
async fn sign_in(farm: &Farm, form: &[(&str, &str)]) -> Option<(Client, String)> {
    let stranger = Client::stranger(farm);
    let own_page = stranger.with("sec-fetch-site", "same-origin");
    let headers = own_page.post("/sign-in", form).await.headers;
    let cookie = headers.get("set-cookie")?.to_str().unwrap();
    assert!(cookie.contains("HttpOnly"), "{cookie}");
    let client = stranger.with("cookie", cookie.split(';').next().unwrap());
    Some((client, headers["location"].to_str().unwrap().into()))
}

#[tokio::test]
async fn each_page_and_action_refuses_no_token_a_wrong_one_a_revoked_one_and_the_wrong_role() {
    let (farm, id) = with_a_finding().await;
    let stranger = Client::stranger(&farm);
    let viewer = stranger.bearing(&token(&farm, "viewer", Role::Viewer).await);
    let agent = stranger.bearing(&token(&farm, "agent", Role::Agent).await);
    let revoked = stranger.bearing(&token(&farm, "old", Role::Operator).await);
    revoke(&farm, "old").await;
    let nobody = stranger.with("origin", &stranger.url);
    let refusals = [
        (&nobody, 401),
        (&stranger.bearing("0123"), 401),
        (&revoked, 401),
        (&agent, 403),
    ];
    let pages = "/ /findings /findings?view=grid /findings/ID /findings/ID/export.zip \
        /findings/ID/files/repro.amber /fleet /litmus /metrics";
    for path in pages.replace("ID", &id).split(' ') {
        for (client, status) in refusals {
            let reply = client.get(path).await;
            assert_eq!(reply.status, status, "{path}");
            assert!(!reply.body.contains("acme"), "{path}");
        }
        assert_eq!(viewer.get(path).await.status, 200, "{path}");
    }
    let actions = "/findings/ID/mark /findings/ID/merge /findings/ID/recheck /campaigns/1/pause";
    for path in actions.replace("ID", &id).split(' ') {
        for (client, status) in refusals.into_iter().chain([(&viewer, 403)]) {
            let reply = client.post(path, &[("state", "ignored")]).await;
            assert_eq!(reply.status, status, "{path}");
        }
    }
    assert_eq!(farm.summary(&id).await.state(), State::Open);
    assert!(
        !viewer
            .text(&format!("/findings/{id}"))
            .await
            .contains("Merge")
    );
    for probe in ["/healthz", "/readyz"] {
        assert_eq!(stranger.get(probe).await.body, "ok\n");
    }
}

#[tokio::test]
async fn a_session_changes_things_only_from_the_dashboards_own_pages() {
    let (farm, id) = with_a_finding().await;
    let owner = [("token", farm.server.address().token.as_str())];
    let (browser, _) = sign_in(&farm, &owner).await.unwrap();
    let (path, form) = (format!("/findings/{id}/mark"), [("state", "ignored")]);
    for elsewhere in [
        browser.clone(),
        browser.with("sec-fetch-site", "cross-site"),
        // Another port of the same host.
        browser.with("sec-fetch-site", "same-site"),
        browser.with("origin", "http://127.0.0.1:1"),
        browser.with("origin", "null"),
    ] {
        assert_eq!(elsewhere.post(&path, &form).await.status, 403);
        assert_eq!(elsewhere.post("/sign-in", &owner).await.status, 403);
    }
    assert_eq!(browser.get(&path).await.status, 405);
    let renamed = browser.with("host", "rebound.invalid");
    assert_eq!(renamed.get("/sign-in").await.status, 403);
    assert_eq!(farm.summary(&id).await.state(), State::Open);

    let own_page = browser.with("origin", &browser.url);
    assert_eq!(own_page.post(&path, &form).await.status, 303);
    assert_eq!(farm.summary(&id).await.state(), State::Ignored);
}

#[tokio::test]
async fn a_session_ends_with_signing_out_and_with_its_token() {
    let farm = Farm::new().await;
    let secret = token(&farm, "viewer", Role::Viewer).await;
    let pasted = format!("\u{feff}{secret}\r\n");
    let form = [("token", pasted.as_str()), ("next", "/fleet?page=2")];
    let (first, next) = sign_in(&farm, &form).await.unwrap();
    assert_eq!(next, "/fleet?page=2");
    let (second, _) = sign_in(&farm, &form).await.unwrap();
    first
        .with("origin", &first.url)
        .post("/sign-out", &[])
        .await;
    assert_eq!(first.get("/").await.status, 401);
    assert_eq!(second.get("/").await.status, 200);
    revoke(&farm, "viewer").await;
    assert_eq!(second.get("/").await.status, 401);

    let agent = token(&farm, "agent", Role::Agent).await;
    for refused in [&secret, &agent, ""] {
        assert!(sign_in(&farm, &[("token", refused)]).await.is_none());
    }
    for away in [
        "//other.invalid",
        "/\\other.invalid",
        "http://other.invalid",
        "/\t/a",
    ] {
        let form = [
            ("token", farm.server.address().token.as_str()),
            ("next", away),
        ];
        assert_eq!(sign_in(&farm, &form).await.unwrap().1, "/");
    }
}

#[tokio::test]
async fn a_ticket_signs_in_once_with_the_role_of_whoever_asked_for_it() {
    let (farm, id) = with_a_finding().await;
    let viewer = token(&farm, "viewer", Role::Viewer).await;
    let access = proto::Access::new(&farm.server.address().url, &viewer).unwrap();
    let reply = access.control().open_dashboard(Nothing {}).await.unwrap();
    let form = [("ticket", reply.get_ref().ticket.as_str())];
    let (browser, _) = sign_in(&farm, &form).await.unwrap();
    assert!(sign_in(&farm, &form).await.is_none());
    assert_eq!(browser.get("/").await.status, 200);
    let own_page = browser.with("origin", &browser.url);
    let marked = own_page.post(&format!("/findings/{id}/mark"), &[]).await;
    assert_eq!(marked.status, 403);
}
