//! The pages, `/metrics` and the health probes. They call the farm's methods, as the RPCs do.

mod actions;
mod attention;
mod chart;
mod finding;
mod findings;
mod fleet;
mod guard;
mod listing;
mod litmus;
mod map;
mod overview;
mod page;
mod sign_in;
mod words;

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};

pub use guard::PublicUrl;
use page::{Answer, Problem};

use crate::{Farm, metrics};

const MAX_FORM_BYTES: usize = 128 << 10;

#[derive(Clone)]
pub(crate) struct Site {
    pub farm: Arc<Farm>,
    /// Without it, the coordinator is on loopback.
    pub tls: bool,
    pub public_url: Option<PublicUrl>,
}

impl Site {
    pub fn routes(self) -> Router {
        let guarded = Router::new()
            .route("/", get(overview::page))
            .route("/findings", get(findings::page))
            .route("/findings/{id}", get(finding::page))
            .route("/findings/{id}/export.zip", get(finding::export))
            .route("/findings/{id}/files/{name}", get(finding::file))
            .route("/findings/{id}/mark", post(actions::mark))
            .route("/findings/{id}/merge", post(actions::merge))
            .route("/findings/{id}/recheck", post(actions::recheck))
            .route("/campaigns/{id}/{verb}", post(actions::steer))
            .route("/fleet", get(fleet::page))
            .route("/litmus", get(litmus::page))
            .route("/metrics", get(scrape))
            .route_layer(from_fn_with_state(self.clone(), guard::admit));
        guarded
            .route("/sign-in", get(sign_in::page).post(sign_in::enter))
            .route("/sign-out", post(sign_in::leave))
            .route("/assets/{name}", get(asset))
            .fallback(async || Problem::no_such_page())
            .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
            .layer(from_fn_with_state(self.clone(), guard::shield))
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(ready))
            .with_state(self)
    }
}

async fn asset(Path(name): Path<String>) -> Answer {
    let (kind, text) = match name.as_str() {
        "style.css" => ("text/css", include_str!("assets/style.css")),
        "icon.svg" => ("image/svg+xml", include_str!("assets/icon.svg")),
        "live.js" => ("text/javascript", include_str!("assets/live.js")),
        "morph.js" => ("text/javascript", include_str!("assets/morph.js")),
        "sign-in.js" => ("text/javascript", include_str!("assets/sign-in.js")),
        _ => return Err(Problem::no_such_page()),
    };
    Ok(([(CONTENT_TYPE, kind)], text).into_response())
}

async fn scrape(State(site): State<Site>) -> Answer {
    let survey = site.farm.off_thread(Farm::survey).await?;
    let text = metrics::text(&survey).map_err(Problem::internal)?;
    Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response())
}

/// Anyone may ask, so the answer does not say what failed.
async fn ready(State(site): State<Site>) -> Response {
    match site.farm.off_thread(|farm| farm.state().map(drop)).await {
        Ok(()) => "ok\n".into_response(),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "the store failed\n").into_response(),
    }
}
