//! Who gets an answer: holders of a token, and no other site's page.

use std::net::IpAddr;
use std::str::FromStr;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, COOKIE, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use cookie::Cookie;
use proto::Role;

use super::page::{Answer, Problem};
use super::{Site, sign_in};
use crate::Error;

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

/// Where people reach the dashboard, when that is through a proxy or under another name.
#[derive(Clone)]
pub struct PublicUrl(Uri);

impl FromStr for PublicUrl {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let is_origin = |uri: &Uri| {
            matches!(uri.scheme_str(), Some("http" | "https"))
                && uri.path_and_query().is_some_and(|rest| rest == "/")
        };
        let origin = format!("{}/", text.trim_end_matches('/')).parse().ok();
        origin.filter(is_origin).map(Self).ok_or_else(|| {
            Error::Invalid("give a scheme and a host but no path, as in https://farm.lab".into())
        })
    }
}

impl PublicUrl {
    pub fn origin(&self) -> String {
        self.0.to_string().trim_end_matches('/').into()
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// The host and port that the client asked for.
fn authority(uri: &Uri, headers: &HeaderMap) -> Option<Authority> {
    let in_header = || header(headers, HOST.as_str())?.parse().ok();
    uri.authority().cloned().or_else(in_header)
}

impl Site {
    /// With the port, since each coordinator on a host has sessions of its own.
    pub(super) fn cookie_name(uri: &Uri, headers: &HeaderMap) -> String {
        let port = authority(uri, headers).and_then(|asked| asked.port_u16());
        format!("shaderfarm-{}", port.unwrap_or(0))
    }

    pub(super) fn session(uri: &Uri, headers: &HeaderMap) -> Option<String> {
        let name = Self::cookie_name(uri, headers);
        let lines = headers.get_all(COOKIE).iter();
        let lines = lines.filter_map(|line| line.to_str().ok());
        let mut cookies = lines.flat_map(Cookie::split_parse).flatten();
        Some(cookies.find(|cookie| cookie.name() == name)?.value().into())
    }

    pub(super) fn is_https(&self) -> bool {
        let proxy = self.public_url.as_ref().and_then(|url| url.0.scheme_str());
        self.tls || proxy == Some("https")
    }

    pub(super) fn role(&self, uri: &Uri, headers: &HeaderMap) -> Option<Role> {
        match bearer(headers) {
            Some(token) => self.farm.role(token),
            None => (self.farm).role(&self.farm.sessions.token(&Self::session(uri, headers)?)?),
        }
    }

    /// Any site can point a name of its own at loopback. With TLS, the certificate gives that away.
    fn answers_to(&self, host: &str) -> bool {
        let public = self.public_url.as_ref().and_then(|url| url.0.host());
        let mut names = public.into_iter().chain(["localhost"]);
        self.tls
            || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || names.any(|name| name.eq_ignore_ascii_case(host))
    }

    /// Browsers say where a request comes from, and add no bearer token by themselves.
    fn is_own(&self, headers: &HeaderMap, asked: &Authority) -> bool {
        let origin = header(headers, ORIGIN.as_str());
        match (header(headers, "sec-fetch-site"), origin) {
            (Some(site), _) => site == "same-origin",
            (None, Some(origin)) => {
                let scheme = if self.tls { "https" } else { "http" };
                origin == format!("{scheme}://{asked}")
                    || self.public_url.iter().any(|url| url.origin() == origin)
            }
            (None, None) => bearer(headers).is_some(),
        }
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    header(headers, AUTHORIZATION.as_str())?.strip_prefix("Bearer ")
}

pub async fn shield(State(site): State<Site>, request: Request, next: Next) -> Response {
    let refuse = |why| Problem::new(StatusCode::FORBIDDEN, why).into_response();
    let asked = authority(request.uri(), request.headers());
    let mut response = match asked.filter(|asked| site.answers_to(asked.host())) {
        None => refuse(
            "the coordinator does not go by this name; use its address, or start it with `--public-url`",
        ),
        Some(asked) if !request.method().is_safe() && !site.is_own(request.headers(), &asked) => {
            refuse("only the dashboard's own pages may ask for a change")
        }
        Some(_) => next.run(request).await,
    };
    for (name, value) in HEADERS {
        let value = HeaderValue::from_static(value);
        response.headers_mut().insert(name, value);
    }
    response
}

/// Reading takes a viewer, and all else an operator.
pub async fn admit(State(site): State<Site>, mut request: Request, next: Next) -> Answer {
    let reads = request.method().is_safe();
    let Some(role) = site.role(request.uri(), request.headers()) else {
        let wanted = request.uri().path_and_query().filter(|_| reads);
        let problem = (!reads).then_some("You are signed out. Sign in, then try again.");
        return sign_in::ask(wanted.map_or("/", |wanted| wanted.as_str()), problem);
    };
    let needed = if reads { Role::Viewer } else { Role::Operator };
    if !role.allows(needed) {
        let why = format!("this token's role is {role}, and this needs the role {needed}");
        return Err(Problem::new(StatusCode::FORBIDDEN, why));
    }
    request.extensions_mut().insert(role);
    Ok(next.run(request).await)
}
