//! The farm in Prometheus's text format. Devices are summed by kind, so that series stay few.

use prometheus::{CounterVec, GaugeVec, Opts, Registry, TextEncoder};
use proto::{Blame, CampaignState, Named, State};

use crate::activity::{Condition, Presence};
use crate::survey::{KindTotals, Survey};

const KIND_LABELS: [&str; 7] = [
    "vendor", "device", "driver", "version", "build", "settings", "backend",
];

type Figure = fn(&KindTotals) -> f64;

#[rustfmt::skip]
const PER_KIND: [(&str, &str, Figure); 9] = [
    ("cases_total", "Cases that ran.", |it| it.progress.cases as f64),
    ("dispatches_total", "Dispatches that ran.", |it| it.progress.dispatches as f64),
    ("skipped_total", "Seeds that need what the kind lacks.", |it| it.progress.skipped as f64),
    ("inconclusive_total", "Cases with no verdict.", |it| it.progress.inconclusive as f64),
    ("errors_total", "Seeds on which the farm itself failed.", |it| it.progress.errors as f64),
    ("hits_total", "Cases that failed.", |it| it.progress.hits as f64),
    ("crashes_total", "Cases that crashed.", |it| it.coverage.crashes as f64),
    ("hangs_total", "Cases that hung.", |it| it.coverage.hangs as f64),
    ("worker_seconds_total", "Time that workers spent on cases.", |it| it.progress.worker_seconds),
];

pub(crate) fn text(survey: &Survey) -> prometheus::Result<String> {
    let registry = Registry::new_custom(Some("shaderfarm".into()), None)?;
    counters(&registry, survey)?;
    gauges(&registry, survey)?;
    TextEncoder::new().encode_to_string(&registry.gather())
}

fn counters(registry: &Registry, survey: &Survey) -> prometheus::Result<()> {
    let counter = |name, help, labels| {
        let family = CounterVec::new(Opts::new(name, help), labels)?;
        registry.register(Box::new(family.clone())).map(|()| family)
    };
    for (name, help, figure) in PER_KIND {
        let family = counter(name, help, &KIND_LABELS)?;
        for kind in &survey.kinds {
            let device = &kind.device;
            let labels = [
                &device.vendor,
                &device.name,
                &device.driver,
                &device.driver_version,
                &device.driver_build,
                &device.settings,
                device.backend().name(),
            ];
            let value = figure(kind).max(0.0);
            family.with_label_values(&labels).inc_by(value);
        }
    }
    let conflicts = survey.campaigns.iter().map(|it| it.reference_conflicts);
    for (name, help, value) in [
        (
            "reference_conflicts_total",
            "Seeds for which two hosts worked out different expected results.",
            conflicts.sum(),
        ),
        (
            "webhook_failures_total",
            "Posts to the webhook that failed.",
            survey.webhook.failures,
        ),
    ] {
        let family = counter(name, help, &[])?;
        family.with_label_values::<&str>(&[]).inc_by(value as f64);
    }
    Ok(())
}

fn gauges(registry: &Registry, survey: &Survey) -> prometheus::Result<()> {
    let gauge = |name: &str, help: &str, labels: &[&str]| {
        let family = GaugeVec::new(Opts::new(name, help), labels)?;
        registry.register(Box::new(family.clone()))?;
        prometheus::Result::Ok(move |labels: &[&str], value: u64| {
            family.with_label_values(labels).set(value as f64);
        })
    };
    let set = gauge("build_info", "The coordinator's version.", &["version"])?;
    set(&[env!("CARGO_PKG_VERSION")], 1);

    let set = gauge("findings", "Findings in the store.", &["state", "blame"])?;
    for &state in State::ALL {
        for &blame in Blame::ALL {
            let count = survey.census.count(|s, b| (s, b) == (state, blame));
            set(&[state.name(), blame.name()], count);
        }
    }
    let help = "When the newest distinct finding was first hit.";
    let set = gauge("newest_finding_timestamp_seconds", help, &[])?;
    if let Some(newest) = survey.census.births.iter().max() {
        set(&[], newest / 1000);
    }

    let set = gauge("campaigns", "Campaigns in the store.", &["state"])?;
    for &state in CampaignState::ALL {
        set(&[state.name()], survey.count_campaigns(state));
    }
    let set = gauge(
        "agents",
        "Agents that are there or fell silent.",
        &["state"],
    )?;
    set(&["connected"], survey.count_agents(Presence::Connected));
    set(&["lost"], survey.count_agents(Presence::Lost));
    let set = gauge("devices", "The agents' devices.", &["state"])?;
    for condition in Condition::ALL {
        set(&[&condition.to_string()], survey.count_devices(condition));
    }

    let set = gauge("backlog", "Work on findings that waits.", &["work"])?;
    set(&["reduction"], survey.census.unreduced);
    set(&["check"], survey.checks);
    let set = gauge("webhook_waiting", "Notices not yet delivered.", &[])?;
    set(&[], survey.webhook.waiting);
    Ok(())
}
