//! The findings as a list, and as a grid against device kinds.

use std::collections::BTreeSet;

use askama::Template;
use axum::Extension;
use axum::extract::{Query, State};
use proto::{
    Blame, Device, FailureKind, FindingId, Named, Opinion, Order, Role, Standing, Summary,
};
use serde::{Deserialize, Serialize};

use super::page::{Answer, Choice, Frame, Pager, Problem, Section, named, render};
use super::{Site, words};
use crate::{Farm, Result};

const PER_PAGE: u32 = 50;
/// A shorter search is not taken for the start of an ID.
const MIN_ID_CHARS: usize = 4;

/// The page's address. An empty field lets all through.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    q: String,
    device: String,
    state: String,
    kind: String,
    blame: String,
    sort: String,
    view: String,
    page: Option<u32>,
}

impl Filter {
    pub fn open(blame: Blame, device: &str) -> Self {
        Self {
            state: proto::State::Open.to_string(),
            blame: blame.to_string(),
            device: device.into(),
            ..Self::default()
        }
    }

    pub fn address(&self) -> String {
        let query = serde_urlencoded::to_string(self).unwrap_or_default();
        let given: Vec<_> = query
            .split('&')
            .filter(|pair| !pair.ends_with('='))
            .collect();
        match given.is_empty() {
            true => "/findings".into(),
            false => format!("/findings?{}", given.join("&")),
        }
    }

    fn query(&self) -> Result<proto::Query, Problem> {
        fn only<T: Named + Into<i32>>(what: &str, name: &str) -> Result<Vec<i32>, Problem> {
            let given = Some(name).into_iter().filter(|name| !name.is_empty());
            given
                .map(|name| named::<T>(what, name).map(T::into))
                .collect()
        }
        Ok(proto::Query {
            states: only::<proto::State>("state", &self.state)?,
            failures: only::<FailureKind>("kind", &self.kind)?,
            blames: only::<Blame>("blame", &self.blame)?,
            order: only::<Order>("order", &self.sort)?
                .pop()
                .unwrap_or_default(),
            device: self.device.trim().into(),
            text: self.q.trim().into(),
            offset: self
                .page
                .unwrap_or(1)
                .saturating_sub(1)
                .saturating_mul(PER_PAGE),
            limit: PER_PAGE,
            ..Default::default()
        })
    }

    fn narrows(&self) -> bool {
        let fields = [&self.q, &self.device, &self.state, &self.kind, &self.blame];
        fields.iter().any(|field| !field.trim().is_empty())
    }

    fn is_grid(&self) -> bool {
        self.view == "grid"
    }

    fn cleared(&self) -> String {
        let view = self.view.clone();
        Self {
            view,
            ..Self::default()
        }
        .address()
    }

    fn layouts(&self) -> [Choice; 2] {
        [("", "List"), ("grid", "By device")].map(|(view, label)| {
            let other = Self {
                view: view.into(),
                ..self.clone()
            };
            Choice::new(other.address(), label, other.is_grid() == self.is_grid())
        })
    }

    fn states(&self) -> Vec<Choice> {
        menu::<proto::State>(&self.state)
    }

    fn kinds(&self) -> Vec<Choice> {
        menu::<FailureKind>(&self.kind)
    }

    fn blames(&self) -> Vec<Choice> {
        menu::<Blame>(&self.blame)
    }

    fn orders(&self) -> Vec<Choice> {
        menu::<Order>(&self.sort).split_off(1)
    }
}

fn menu<T: Named>(chosen: &str) -> Vec<Choice> {
    let names = T::ALL.iter().map(|value| value.name());
    let choices = names.map(|name| Choice::new(name, name, name == chosen));
    std::iter::once(Choice::new("", "any", false))
        .chain(choices)
        .collect()
}

struct Row {
    summary: Summary,
    standings: Vec<Standing>,
}

impl Row {
    fn standing(&self, kind: u32) -> Standing {
        let found = self.standings.iter().find(|it| it.kind == kind);
        found.copied().unwrap_or_default()
    }

    /// Of the kinds that ran it.
    fn tally(&self) -> String {
        let count = |opinion| {
            self.standings
                .iter()
                .filter(|it| it.opinion() == opinion)
                .count()
        };
        let fails = count(Opinion::Fails);
        format!("{fails} of {}", fails + count(Opinion::Passes))
    }
}

#[derive(Template)]
#[template(path = "findings.html")]
struct Findings {
    frame: Frame,
    filter: Filter,
    total: u64,
    rows: Vec<Row>,
    /// The kinds that have an opinion on a finding of this page.
    columns: Vec<(u32, Device)>,
    /// Suggestions for the filter.
    devices: BTreeSet<String>,
    pager: Pager,
}

pub async fn page(
    State(site): State<Site>,
    Extension(role): Extension<Role>,
    Query(filter): Query<Filter>,
) -> Answer {
    let query = filter.query()?;
    let page = site
        .farm
        .off_thread(move |farm| Findings::new(farm, role, filter, query));
    render(&page.await?)
}

impl Findings {
    fn new(farm: &Farm, role: Role, filter: Filter, query: proto::Query) -> Result<Self> {
        let mut list = farm.list_findings(query.clone())?;
        if list.findings.is_empty() && list.total > 0 {
            let offset = (list.total - 1) / PER_PAGE * PER_PAGE;
            list = farm.list_findings(proto::Query { offset, ..query })?;
        } else if list.total == 0 && query.text.len() >= MIN_ID_CHARS {
            let by_id = farm.get_finding(FindingId { id: query.text });
            list.findings
                .extend(by_id.ok().and_then(|view| view.summary));
            list.total = list.findings.len() as u32;
        }
        let state = farm.state()?;
        let row = |summary: Summary| Row {
            standings: state.findings.standings(&summary.id),
            summary,
        };
        let rows: Vec<_> = list.findings.into_iter().map(row).collect();
        let standings = rows.iter().flat_map(|row| &row.standings);
        let kinds: BTreeSet<_> = standings.map(|standing| standing.kind).collect();
        let column = |kind| (kind, state.kinds.device(kind).clone());
        let mut columns: Vec<_> = kinds.into_iter().map(column).collect();
        columns.sort_by_cached_key(|(_, device)| device.to_string());
        let address = |page| {
            Filter {
                page: Some(page),
                ..filter.clone()
            }
            .address()
        };
        Ok(Self {
            frame: Frame::new(Section::Findings, role),
            total: list.total.into(),
            rows,
            columns,
            devices: state.kinds.iter().map(|(_, it)| it.to_string()).collect(),
            pager: Pager::new(
                filter.page.unwrap_or(1),
                list.total.into(),
                PER_PAGE,
                address,
            ),
            filter,
        })
    }
}
