//! Is the farm healthy, what is new, and what goes to whom?

use std::ops::Range;

use askama::Template;
use axum::Extension;
use axum::extract::{Query, State};
use proto::{Campaign, CampaignState, Order, Role, Summary};
use serde::Deserialize;

use super::attention::{self, Alert};
use super::chart::Chart;
use super::findings::Filter;
use super::page::{Answer, Choice, Frame, Section, render};
use super::{Site, words};
use crate::activity::{Condition, Presence};
use crate::findings::Batch;
use crate::survey::Survey;
use crate::{Farm, Result, now};

const HOUR: u64 = 3_600_000;
const DAY: u64 = 24 * HOUR;
const SPANS: [(&str, u64); 5] = [
    ("hour", HOUR),
    ("day", DAY),
    ("week", 7 * DAY),
    ("month", 30 * DAY),
    ("all", u64::MAX),
];
const USUAL_SPAN: (&str, u64) = SPANS[1];
const NEWEST: u32 = 6;
/// Besides those that are running or paused.
const PAST_CAMPAIGNS: usize = 5;

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview {
    frame: Frame,
    headline: &'static str,
    alerts: Vec<Alert>,
    tiles: [Tile; 4],
    spans: Vec<Choice>,
    charts: Option<(Chart, Chart)>,
    newest: Vec<Summary>,
    batches: Vec<Batch>,
    campaigns: Vec<CampaignRow>,
    older_campaigns: u64,
}

struct Tile {
    href: &'static str,
    label: &'static str,
    value: String,
    detail: String,
}

struct CampaignRow {
    record: Campaign,
    name: String,
    families: String,
    hits: u64,
    /// Absent with no budget.
    share: Option<f64>,
    budget: String,
}

#[derive(Deserialize)]
pub struct Wish {
    span: Option<String>,
}

pub async fn page(
    State(site): State<Site>,
    Extension(role): Extension<Role>,
    Query(wish): Query<Wish>,
) -> Answer {
    let span = SPANS
        .into_iter()
        .find(|span| Some(span.0) == wish.span.as_deref());
    let page = site
        .farm
        .off_thread(move |farm| Overview::new(farm, role, span.unwrap_or(USUAL_SPAN)));
    render(&page.await?)
}

impl Overview {
    fn new(farm: &Farm, role: Role, span: (&str, u64)) -> Result<Self> {
        let survey = farm.survey()?;
        let is_running = survey.count_campaigns(CampaignState::Running) > 0;
        let (rates, batches) = {
            let state = farm.state()?;
            let rates = state.activity.series.rates(span.1, is_running.then(now));
            (rates, state.findings.batches(&state.kinds))
        };
        let newest = proto::Query {
            order: Order::Newest.into(),
            limit: NEWEST,
            ..Default::default()
        };
        let growth = growth(&survey.census.births, &rates);
        let alerts = attention::alerts(&survey);
        let tiles = tiles(&survey);
        let (past, live): (Vec<_>, Vec<_>) =
            (survey.campaigns.iter().rev()).partition(|it| it.state().is_over());
        let shown = live.iter().chain(past.iter().take(PAST_CAMPAIGNS));
        let link = |(name, _)| Choice::new(format!("/?span={name}"), name, name == span.0);
        Ok(Self {
            frame: Frame::new(Section::Overview, role),
            headline: match (alerts.is_empty(), is_running) {
                (false, _) => "Needs attention",
                (true, true) => "The farm is fuzzing, and all is well",
                (true, false) => "No campaign is running, and nothing needs attention",
            },
            alerts,
            tiles,
            spans: SPANS.map(link).into(),
            charts: Chart::new("a second", &rates).zip(Chart::new("findings", &growth)),
            newest: farm.list_findings(newest)?.findings,
            batches,
            campaigns: shown.map(|record| CampaignRow::new(record)).collect(),
            older_campaigns: past.len().saturating_sub(PAST_CAMPAIGNS) as u64,
        })
    }

    fn tone(&self) -> &'static str {
        self.alerts.first().map_or("good", |alert| alert.tone)
    }

    fn more(&self, batch: &Batch) -> String {
        Filter::open(batch.blame, &batch.driver).address()
    }
}

/// How many findings there were at the end of each of the rates' periods.
fn growth(births: &[u64], rates: &[(Range<u64>, f64)]) -> Vec<(Range<u64>, f64)> {
    let mut born = vec![0; rates.len() + 1];
    for &birth in births {
        born[rates.partition_point(|(time, _)| time.end <= birth)] += 1;
    }
    let mut total = 0.0;
    let point = |((time, _), born): (&(Range<u64>, f64), i32)| {
        total += f64::from(born);
        (time.clone(), total)
    };
    rates.iter().zip(born).map(point).collect()
}

fn tiles(survey: &Survey) -> [Tile; 4] {
    let (census, births) = (&survey.census, &survey.census.births);
    let in_state = |wanted| census.count(|state, _| state == wanted);
    let yesterday = now().saturating_sub(DAY);
    let cases = survey.kinds.iter().map(|kind| kind.progress.cases).sum();
    let idle = words::number(survey.count_devices(Condition::Idle));
    [
        Tile {
            href: "/fleet#kinds",
            label: "Cases a second",
            value: words::brief(survey.rate()),
            detail: format!("{} in all", words::count(cases, "case")),
        },
        Tile {
            href: "/fleet",
            label: "Devices at work",
            value: words::number(survey.count_devices(Condition::Working)),
            detail: match survey.count_agents(Presence::Connected) {
                0 => "no agent is connected".into(),
                agents => format!("{idle} idle, on {}", words::count(agents, "agent")),
            },
        },
        Tile {
            href: "/findings?sort=newest",
            label: "New in 24 hours",
            value: words::number(births.iter().filter(|&&at| at > yesterday).count() as u64),
            detail: births.iter().max().map_or("no findings yet".into(), |&at| {
                format!("the newest {}", words::since(at))
            }),
        },
        Tile {
            href: "/findings?state=open",
            label: "Open findings",
            value: words::number(in_state(proto::State::Open)),
            detail: [
                proto::State::Reducing,
                proto::State::Reported,
                proto::State::Fixed,
            ]
            .map(|state| format!("{} {state}", words::number(in_state(state))))
            .join(", "),
        },
    ]
}

impl CampaignRow {
    fn new(record: &Campaign) -> Self {
        let plan = record.plan.clone().unwrap_or_default();
        let settings: generator::Settings =
            serde_json::from_str(&plan.settings).unwrap_or_default();
        let families: Vec<_> = settings.families.iter().map(ToString::to_string).collect();
        let budgets = [
            (plan.cases).map(|cases| {
                (
                    record.cases as f64 / cases as f64,
                    words::count(cases, "program"),
                )
            }),
            (plan.seconds).map(|seconds| (record.seconds / seconds, words::span(seconds))),
        ];
        let nearest = budgets
            .into_iter()
            .flatten()
            .max_by(|a, b| a.0.total_cmp(&b.0));
        let nearest = nearest.map(|(share, budget)| (share.min(1.0), budget));
        Self {
            name: plan.name,
            families: match families.is_empty() {
                true => "all families".into(),
                false => families.join(", "),
            },
            hits: record.progress.iter().map(|it| it.hits).sum(),
            share: nearest.as_ref().map(|nearest| nearest.0),
            budget: nearest.map_or("no budget".into(), |(share, budget)| {
                format!("{}% of {budget}", (share * 100.0).floor())
            }),
            record: record.clone(),
        }
    }
}
