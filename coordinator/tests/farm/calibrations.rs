//! Tunings and latencies, by device kind.

use proto::task::Work;
use proto::*;

use crate::support::{Farm, device, plan};

#[tokio::test]
async fn a_calibration_outlasts_a_restart_and_its_tuning_goes_to_its_kind_alone() {
    let farm = Farm::new().await;
    let (old, new) = (device("gpu", "1"), device("gpu", "2"));
    let latency = |stride, nanoseconds| Latency {
        words: 4096,
        stride,
        nanoseconds,
    };
    let of_old = |tuning: &str, latencies| Calibration {
        device: Some(old.clone()),
        tuning: tuning.into(),
        latencies,
        ..Default::default()
    };
    let tuning = r#"{"across":{"spin":4}}"#;
    for calibration in [
        of_old(tuning, vec![latency(1, 30.0), latency(7, 90.0)]),
        of_old("", vec![latency(7, 80.0)]),
    ] {
        farm.control().calibrate(calibration).await.unwrap();
    }
    assert!(farm.control().calibrate(of_old("[", vec![])).await.is_err());

    let farm = farm.restart().await;
    let listed = farm.control().list_calibrations(Nothing {}).await.unwrap();
    assert_eq!(
        listed.into_inner().calibrations,
        [of_old(tuning, vec![latency(1, 30.0), latency(7, 80.0)])]
    );
    farm.start(plan(None)).await;
    for (device, expected) in [(&old, tuning), (&new, "")] {
        let task = farm.join(device).await.lease(1, Reduce::Never).await;
        let Some(Work::Search(search)) = task.unwrap().work else {
            panic!("no seeds")
        };
        assert_eq!(search.tuning, expected);
    }
}
