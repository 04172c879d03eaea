//! What all pages share.

use std::fmt::Display;

use askama::Template;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use proto::{Named, Role};

use crate::Error;

pub type Answer = Result<Response, Problem>;

pub fn render(page: &impl Template) -> Answer {
    Ok(Html(page.render().map_err(Problem::internal)?).into_response())
}

#[derive(Clone, Copy, PartialEq, Default)]
pub enum Section {
    #[default]
    Overview,
    Findings,
    Fleet,
    Litmus,
}

impl Section {
    pub const ALL: [Self; 4] = [Self::Overview, Self::Findings, Self::Fleet, Self::Litmus];

    pub fn name(self) -> &'static str {
        ["Overview", "Findings", "Fleet", "Litmus"][self as usize]
    }

    pub fn path(self) -> &'static str {
        ["/", "/findings", "/fleet", "/litmus"][self as usize]
    }
}

#[derive(Default)]
pub struct Frame {
    pub section: Section,
    /// Absent on a page without navigation.
    pub role: Option<Role>,
}

impl Frame {
    pub fn new(section: Section, role: Role) -> Self {
        Self {
            section,
            role: Some(role),
        }
    }

    pub fn operates(&self) -> bool {
        self.role == Some(Role::Operator)
    }
}

/// An option of a menu, or one link among several.
pub struct Choice {
    pub value: String,
    pub label: String,
    pub chosen: bool,
}

impl Choice {
    pub fn new(value: impl Display, label: impl Display, chosen: bool) -> Self {
        Self {
            value: value.to_string(),
            label: label.to_string(),
            chosen,
        }
    }
}

/// The enum's value of that name.
pub fn named<T: Named>(what: &str, name: &str) -> Result<T, Problem> {
    let found = T::ALL.iter().find(|value| value.name() == name);
    found.copied().ok_or_else(|| {
        let names: Vec<_> = T::ALL.iter().map(|value| value.name()).collect();
        Error::Invalid(format!("the {what} must be one of {}", names.join(", "))).into()
    })
}

pub struct Pager {
    /// From 1.
    pub page: u64,
    pub last: u64,
    pub links: Vec<Choice>,
}

impl Pager {
    /// A page past the end becomes the last.
    pub fn new(page: u32, items: u64, per_page: u32, address: impl Fn(u32) -> String) -> Self {
        let last = items.div_ceil(per_page.into()).max(1) as u32;
        let page = page.clamp(1, last);
        let links = [
            (page > 2, 1, "First"),
            (page > 1, page - 1, "Previous"),
            (page < last, page + 1, "Next"),
            (page + 1 < last, last, "Last"),
        ];
        let links = links.into_iter().filter(|link| link.0);
        let links = links.map(|(_, to, label)| Choice::new(address(to), label, false));
        Self {
            page: page.into(),
            last: last.into(),
            links: links.collect(),
        }
    }
}

#[derive(Template)]
#[template(path = "problem.html")]
pub struct Problem {
    frame: Frame,
    status: StatusCode,
    title: &'static str,
    message: String,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        let mut message = message.to_string();
        if let Some(first) = message.get_mut(..1) {
            first.make_ascii_uppercase();
        }
        Self {
            frame: Frame::default(),
            status,
            title: match status {
                StatusCode::NOT_FOUND => "Not found",
                StatusCode::BAD_REQUEST => "That did not work",
                _ if status.is_client_error() => "Not allowed",
                _ => "The coordinator failed",
            },
            message: message + ".",
        }
    }

    pub fn internal(error: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, error)
    }

    pub fn no_such_page() -> Self {
        Self::new(StatusCode::NOT_FOUND, "there is no such page")
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(_) => Self::new(StatusCode::BAD_REQUEST, error),
            Error::NotFound(_) => Self::new(StatusCode::NOT_FOUND, error),
            _ => Self::internal(error),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, Html(self.to_string())).into_response()
    }
}
