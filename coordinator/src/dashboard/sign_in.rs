//! Trading a token or a ticket for a session.

use askama::Template;
use axum::Form;
use axum::extract::State;
use axum::http::header::{SET_COOKIE, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect};
use cookie::{Cookie, SameSite};
use proto::Role;
use serde::Deserialize;

use super::Site;
use super::page::{Answer, Frame, Section, render};
use crate::sessions::Pass;

/// The server decides when a session ends.
const COOKIE_DAYS: i64 = 365;

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn<'a> {
    frame: Frame,
    next: &'a str,
    problem: Option<&'a str>,
}

fn form(next: &str, problem: Option<&str>) -> Answer {
    render(&SignIn {
        frame: Frame::default(),
        next,
        problem,
    })
}

/// Refuses the request, with a form that leads on to `next`.
pub fn ask(next: &str, problem: Option<&str>) -> Answer {
    let challenge = [(WWW_AUTHENTICATE, "Bearer")];
    Ok((StatusCode::UNAUTHORIZED, challenge, form(next, problem)?).into_response())
}

pub async fn page() -> Answer {
    form("/", None)
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Credentials {
    token: String,
    ticket: String,
    next: String,
}

pub async fn enter(
    State(site): State<Site>,
    uri: Uri,
    headers: HeaderMap,
    Form(given): Form<Credentials>,
) -> Answer {
    let (farm, sessions) = (&site.farm, &site.farm.sessions);
    let next = Some(given.next.as_str()).filter(|next| is_local(next));
    let next = next.unwrap_or("/");
    let token = match sessions.take(Pass::Ticket, &given.ticket) {
        Some(token) => token,
        None if given.ticket.is_empty() => given.token.trim_matches(is_padding).into(),
        None if site.role(&uri, &headers).is_some() => {
            return Ok(Redirect::to(next).into_response());
        }
        None => {
            let why = "A link signs in one browser, and this one is used up. `shaderfarm dashboard` prints another.";
            return ask(next, Some(why));
        }
    };
    match farm.role(&token) {
        None => return ask(next, Some("That token is wrong, or was revoked.")),
        Some(role) if !role.allows(Role::Viewer) => {
            let why = "That is an agent's token. `shaderfarm token create NAME --role viewer` makes one for a person.";
            return ask(next, Some(why));
        }
        Some(_) => {}
    }
    let session = sessions.issue(Pass::Session, &token);
    let cookie = Cookie::build((Site::cookie_name(&uri, &headers), session))
        .path("/")
        .http_only(true)
        .secure(site.is_https())
        // A link in a chat must work, and following one changes nothing.
        .same_site(SameSite::Lax)
        .max_age(cookie::time::Duration::days(COOKIE_DAYS));
    Ok(([(SET_COOKIE, cookie.to_string())], Redirect::to(next)).into_response())
}

pub async fn leave(State(site): State<Site>, uri: Uri, headers: HeaderMap) -> Redirect {
    if let Some(session) = Site::session(&uri, &headers) {
        site.farm.sessions.take(Pass::Session, &session);
    }
    Redirect::to("/sign-in")
}

fn is_padding(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}'
}

/// Browsers take `//host` and `/\host` for another site.
fn is_local(path: &str) -> bool {
    let plain = |c: char| c.is_ascii_graphic() && c != '\\';
    path.starts_with('/') && !path.starts_with("//") && path.chars().all(plain)
}
